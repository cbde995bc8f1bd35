from collections.abc import Callable, Mapping, Sequence

from sion._native.block import BlockBuilder
from sion._native.envelope import Envelope
from sion._native.runs import RunSet
from sion._native.state import State

class Validator:
    """A rule in `rules` takes a body, its digest, the signer's policy and the Pulse.

    It returns the outcome's code and detail, and the ids of the accounts that its events name.
    """

    def __init__(
        self,
        state: State,
        *,
        codes: Mapping[str, int],
        rules: Mapping[int, Callable[[bytes, bytes, int, int], tuple[int, bytes, bytes]]],
        treasury: bytes,
        faucet: bytes | None,
        account_key: bytes,
        claim_key: bytes,
        receipt_key: bytes,
        receipt_terms: Mapping[int, bytes],
    ) -> None: ...
    def execute(
        self, envelopes: Sequence[Envelope], height: int, pulse: int, executed: RunSet
    ) -> BlockBuilder:
        """Runs envelopes whose signatures were checked. `executed` has every earlier digest.

        The caller seals the state afterwards. If this raises, the state is of no further use.
        """
