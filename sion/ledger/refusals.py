"""Every way the ledger says no. A code keeps its number and its meaning for good.

This one table gives the Python rules their codes, the native validator its constants and the
reference page its rows.
"""

import re
import struct
from enum import IntEnum
from typing import Self

from sion.ledger.money import format_usd

FIRST_FAILURE = 100
"""Codes below this reject a transaction, which leaves no trace. The others cost its fee."""

_CAVEAT = "charter caveat violated: "
_FIGURE = re.compile(r"\{(usd|n|id)\}")


class Refusal(IntEnum):
    sentence: str

    def __new__(cls, code: int, sentence: str = "") -> Self:
        member = int.__new__(cls, code)
        member._value_ = code
        member.sentence = sentence
        return member

    MALFORMED = 1, "the bytes are truncated or not canonical, near byte {n}"
    TOO_LARGE = 2, "{n} bytes is above the limit of {n}"
    UNKNOWN_VERSION = 3, "envelope version {n} is not known to this node"
    UNKNOWN_OPERATION = 4, "operation {n} is not known to this node"
    UNKNOWN_KEYS = 5, "the keys {id} are not on the ledger, so the transaction must carry them"
    BAD_SIGNATURE = 6, "a signature does not verify for this chain"
    EXPIRED = 7, "it was valid until Pulse {n}, and this is Pulse {n}"
    VALID_TOO_LONG = 8, "it is valid until Pulse {n}, and the latest allowed now is {n}"
    WRONG_KEYS = 9, "the keys that signed it do not sign for account {id}"
    WRONG_CONSENT = 10, "the keys that consented do not sign for account {id}"
    FEE_TOO_LOW = 11, "it offers a fee of {usd} USD, and the fee is {usd}"
    FEE_UNAFFORDABLE = 12, "the fee is {usd} USD, and the sender's own balance is {usd}"

    INSUFFICIENT_BALANCE = 100, "{usd} USD is more than the balance of {usd}"
    OWN_BALANCE_RESTRICTED = (
        101,
        "an agent's own balance goes only to fees, its subagents and its backer {id}",
    )
    KEYLESS_ACCOUNT = 102, "a keyless account has no keys to rotate"
    BOND_NEEDS_DUAL_KEYS = 103, "a lattice-only key cannot post a bond"

    UNKNOWN_AGENT = 110, "there is no agent {id}"
    NOT_THE_AGENT = 111, "only agent {id}'s own account may do that"
    CHARTER_REVOKED = 112, "charter revoked: agent {id}, at Pulse {n}"
    CHARTER_SUSPENDED = 113, "charter suspended: agent {id}, by {id}"
    BUDGET_EXCEEDED = 114, "{usd} USD is more than the remaining budget of {usd}"
    CHARTER_EXPIRED = 115, _CAVEAT + "expired after Pulse {n}"
    PAYEE_NOT_ALLOWED = 116, _CAVEAT + "payee not allowed"
    ABOVE_PAYMENT_LIMIT = 117, _CAVEAT + "payment {usd} above per-payment limit {usd}"
    BUCKET_TOO_LOW = 118, _CAVEAT + "bucket too low: {usd} wanted, {usd} there"

    CONSENT_REQUIRED = 130, "account {id} has not signed its consent"
    ALREADY_CHARTERED = 131, "account {id} already has the live charter {id}"
    BACKS_ITSELF = 132, "account {id} cannot be an agent that it backs itself"
    EXPIRY_NOT_AHEAD = 133, "the charter would end at Pulse {n}, which is not after Pulse {n}"
    MAY_NOT_DELEGATE = 134, _CAVEAT + "agent {id} may not spawn subagents"
    TOO_DEEP = 135, "subagents go at most {n} levels deep"
    WIDER_PAYEES = 136, "a subagent's payees must be among its parent's {n}"
    WIDER_PAYMENT_LIMIT = 137, "a subagent's per-payment limit {usd} is above its parent's {usd}"
    WIDER_EXPIRY = 138, "a subagent's last Pulse {n} is after its parent's {n}"
    RECEIPTS_REQUIRED = 139, "a subagent must issue receipts, as its parent does"
    BURST_EXHAUSTED = 140, "burst exhausted: {usd} wanted, {usd} left"
    RATE_EXHAUSTED = 141, "rate exhausted: {usd} a Pulse wanted, {usd} left"

    NOT_AN_OVERSEER = 150, "the sender is not agent {id}'s backer or an ancestor in good standing"
    NOT_SUSPENDED = 151, "agent {id} is not suspended"
    NOT_THE_SUSPENDER = 152, "only the backer, or the suspender {id} in good standing, may resume"
    ONLY_BACKER_LOOSENS = 153, "only the backer {id} may loosen or lift a narrowing"
    NOT_PRINCIPAL_OR_BACKER = 154, "only agent {id}'s principal or backer may reclaim it"
    STILL_LIVE = 155, "agent {id} is not revoked and lasts until Pulse {n}; revoke it first"
    ALREADY_RECLAIMED = 156, "agent {id} has nothing left to reclaim"

    @property
    def label(self) -> str:
        return self.name.lower()

    def explain(self, detail: bytes) -> str:
        """The sentence, with the figures from an outcome's detail in it."""
        figures = (detail[start : start + 8] for start in range(0, len(detail), 8))

        def fill(placeholder: re.Match[str]) -> str:
            figure = next(figures, b"")
            if placeholder[1] == "id":
                return figure[:4].hex()
            number = int.from_bytes(figure, "little")
            return format_usd(number) if placeholder[1] == "usd" else str(number)

        return _FIGURE.sub(fill, self.sentence)


def pack_figures(*figures: int | bytes) -> bytes:
    """Eight bytes for each figure of a sentence: a number, or the start of an id."""
    return b"".join(
        figure[:8] if isinstance(figure, bytes) else struct.pack("<Q", figure) for figure in figures
    )


class Refused(Exception):
    """Raised by a rule. The validator then keeps the fee and nothing else."""

    def __init__(self, refusal: Refusal, *figures: int | bytes) -> None:
        self.refusal = refusal
        self.detail = pack_figures(*figures)
        super().__init__(refusal.explain(self.detail))
