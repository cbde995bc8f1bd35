"""Challenges: saying, on a deposit, that a bond backs a false claim."""

from typing import Literal

from sion.crypto.hashing import Domain
from sion.ledger.events import Event
from sion.ledger.fields import Amount, Id, Pulse
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation

LAPSE_PULSES = 100_000

_CHALLENGE = Domain("challenge")

ChallengeStatus = Literal["Open", "Upheld", "Rejected", "Lapsed"]


def challenge_id(claim: bytes, atom: bytes, challenger: bytes, evidence: bytes) -> bytes:
    """Includes the challenger and the evidence, so that a sham challenge cannot bar a real one."""
    return _CHALLENGE.digest(claim + atom + challenger + evidence)


class Challenge(Record, frozen=True):
    kind = Kind.CHALLENGE
    claim: Id
    atom: Id
    challenger: Id
    evidence: Id
    deposit: Amount
    adjudicator: Id
    lapses_at: Pulse
    status: ChallengeStatus = "Open"

    @property
    def money(self) -> int:
        return self.deposit if self.status == "Open" else 0


class OpenChallenge(Operation, frozen=True):
    """`evidence` is a digest. What it stands for goes to the adjudicator off the ledger."""

    code = 18
    claim: Id
    atom: Id
    evidence: Id
    deposit: Amount


class Rule(Operation, frozen=True):
    """Decides a challenge, once. The owner of the claim's adjudicator bond signs it."""

    code = 19
    challenge: Id
    upheld: bool


class ChallengeEvent(Event, frozen=True):
    challenge: Id
    claim: Id
    atom: Id
    challenger: Id
    owner: Id
    """Of the challenged bond."""
    deposit: Amount

    def accounts(self) -> tuple[bytes, ...]:
        return self.challenger, self.owner


class ChallengeOpened(ChallengeEvent, frozen=True, tag="challenge.opened"):
    adjudicator: Id
    """The account that may rule."""

    def accounts(self) -> tuple[bytes, ...]:
        return self.challenger, self.owner, self.adjudicator


class ChallengeClosed(ChallengeEvent, frozen=True, tag="challenge.closed"):
    status: ChallengeStatus
