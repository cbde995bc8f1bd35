"""Certifies headers on a solo node, which holds every validator's keys."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from sion.crypto.keys import SigningKeys
from sion.ledger.genesis import Genesis
from sion.ledger.headers import Certificate, Header
from sion.ledger.transactions import ChainDomains
from sion.store.files import StoreError


class SoloCertifier:
    def __init__(self, genesis: Genesis, keys: Sequence[SigningKeys]) -> None:
        if [each.public.encoded for each in keys] != [each.keys for each in genesis.validators]:
            raise StoreError(
                "the validators' keys are not this chain's; restore them from a backup"
            )
        self._context = ChainDomains(genesis.chain_id).header
        # More signatures than a quorum would prove nothing more.
        self._signers: list[SigningKeys] = []
        stake = 0
        while stake < genesis.first_validators.quorum:
            stake += genesis.validators[len(self._signers)].stake
            self._signers.append(keys[len(self._signers)])
        self._pool = ThreadPoolExecutor(min(len(self._signers), 4), "sion-certify")

    def close(self) -> None:
        self._pool.shutdown()

    def start(self, header: Header) -> Callable[[], Certificate]:
        """Signs in the background, and returns what waits for the certificate.

        The caller may use the time to make the block durable, and must do so before it shows the
        certificate to anyone: otherwise a crash could lead to two for one height.
        """
        digest = header.digest
        signing = [self._pool.submit(keys.sign, digest, self._context) for keys in self._signers]
        return lambda: Certificate(header, dict(enumerate(each.result() for each in signing)))
