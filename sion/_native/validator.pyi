from collections.abc import Mapping, Sequence
from typing import Protocol

from sion._native.block import BlockBuilder
from sion._native.envelope import Envelope
from sion._native.runs import RunSet
from sion._native.state import State

class _Rules(Protocol):
    def apply(self, body: bytes, digest: bytes, policy: int) -> tuple[int, bytes, bytes, bytes]:
        """Runs any operation but a transfer or a payment, once its fee is paid.

        Returns the outcome's code and detail, the ids that its events are listed under, and the
        id of any claim that it issued.
        """

    def check_evidence(self, payload: bytes) -> tuple[int, bytes]:
        """The code and up to two figures for a payment above its charter's threshold."""

class Validator:
    def __init__(
        self,
        state: State,
        *,
        codes: Mapping[str, int],
        treasury: bytes,
        faucet: bytes | None,
        account_key: bytes,
        claim_key: bytes,
        receipt_key: bytes,
        receipt_terms: Mapping[int, bytes],
    ) -> None: ...
    def execute(
        self,
        envelopes: Sequence[Envelope],
        height: int,
        pulse: int,
        executed: RunSet,
        rules: _Rules,
    ) -> BlockBuilder:
        """Runs envelopes whose signatures were checked. `executed` has every earlier digest.

        The caller seals the state afterwards. If this raises, the state is of no further use.
        """

    def check_spending(
        self, agent: bytes, sender: bytes, payee: bytes | None, amount: int
    ) -> tuple[int, bytes]:
        """For a rule: the code and detail that such a payment would get, evidence aside."""
