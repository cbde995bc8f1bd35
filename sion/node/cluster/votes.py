"""Validators' signatures on recent headers, until they make a certificate or evidence."""

from collections.abc import Callable

from msgspec import Struct

from sion.crypto.keys import PublicKeys
from sion.crypto.verifier import BatchVerifier
from sion.ledger.evidence import Evidence
from sion.ledger.headers import Certificate, Header
from sion.ledger.transactions import ChainDomains
from sion.ledger.validators import ValidatorSet

HEIGHTS_KEPT = 32
"""For each validator, so that none can push out another's."""


class Vote(Struct, frozen=True, array_like=True):
    signer: int
    header: Header
    signature: bytes


class Tally:
    def __init__(
        self,
        validators: ValidatorSet,
        domains: ChainDomains,
        verifier: BatchVerifier,
        on_evidence: Callable[[Evidence], None],
    ) -> None:
        self._validators, self._domains, self._verifier = validators, domains, verifier
        self._on_evidence = on_evidence
        # Two for a height prove all that more could.
        self._votes: list[dict[int, list[Vote]]] = [{} for _ in validators.members]
        self.certificates: list[Certificate] = []
        """Completed by votes, for the caller to take."""

    def add(self, vote: Vote) -> bool:
        """Returns whether it is new and valid."""
        signature, context = {vote.signer: vote.signature}, self._domains.header
        if not (
            self._is_new(vote)
            and self._validators.signed(signature, vote.header.digest, context, self._verifier)
        ):
            return False
        self.add_verified(vote)
        return True

    def add_verified(self, vote: Vote) -> None:
        if not self._is_new(vote):
            return
        self._keep(vote)
        header = vote.header
        signatures = {
            each.signer: each.signature
            for votes in self._votes
            for each in votes.get(header.height, ())
            if each.header == header
        }
        stake, quorum = self._validators.stake_of(signatures), self._validators.quorum
        if stake >= quorum > stake - self._validators.members[vote.signer].stake:
            self.certificates.append(Certificate(header, signatures))

    def compare(self, certificate: Certificate) -> None:
        """Holds a checked certificate's signatures against the votes."""
        for signer, signature in certificate.signatures.items():
            if self._is_new(vote := Vote(signer, certificate.header, signature)):
                self._keep(vote)

    def newest_of(self, signer: int) -> Vote | None:
        votes = self._votes[signer] if 0 <= signer < len(self._votes) else {}
        return votes[max(votes)][0] if votes else None

    def against(self, header: Header) -> list[Vote]:
        """The votes for another header at this one's height."""
        at_height = (vote for votes in self._votes for vote in votes.get(header.height, ()))
        return [vote for vote in at_height if vote.header != header]

    def _is_new(self, vote: Vote) -> bool:
        header = vote.header
        if (header.chain_id, header.epoch) != (self._domains.chain_id, self._validators.epoch):
            return False
        if not 0 <= vote.signer < len(self._votes):
            return False
        votes = self._votes[vote.signer]
        if len(votes) == HEIGHTS_KEPT and header.height < min(votes):
            return False
        earlier = votes.get(header.height, ())
        return len(earlier) < 2 and all(each.header != header for each in earlier)

    def _keep(self, vote: Vote) -> None:
        votes = self._votes[vote.signer]
        first, *more = votes[vote.header.height] = [*votes.get(vote.header.height, ()), vote]
        if len(votes) > HEIGHTS_KEPT:
            del votes[min(votes)]
        if more:
            keys = PublicKeys(self._validators.members[vote.signer].keys)
            headers, signatures = (first.header, vote.header), (first.signature, vote.signature)
            self._on_evidence(Evidence(keys, headers, signatures))
