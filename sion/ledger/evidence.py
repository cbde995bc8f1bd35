"""Proof that a validator signed two headers for one height, which an honest one never does."""

from msgspec import Struct

from sion.crypto.keys import PublicKeys, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.ledger.headers import BadProof, Header
from sion.ledger.transactions import ChainDomains


class Evidence(Struct, frozen=True):
    """It needs no node to check: the keys hash to the validator's id."""

    keys: PublicKeys
    headers: tuple[Header, Header]
    signatures: tuple[bytes, bytes]

    def check(self, verifier: BatchVerifier) -> None:
        first, second = self.headers
        if (first.chain_id, first.height) != (second.chain_id, second.height):
            raise BadProof("the two headers are not for one height of one chain")
        if first == second:
            raise BadProof("the two headers are the same")
        context = ChainDomains(first.chain_id).header
        signed = [
            (self.keys, header.digest, context, signature)
            for header, signature in zip(self.headers, self.signatures, strict=True)
        ]
        if not all(verify_all(verifier, signed)):
            raise BadProof("a signature in the evidence does not verify")
