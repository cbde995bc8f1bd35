"""Where a validator or a follower keeps what."""

from dataclasses import dataclass
from pathlib import Path

from sion.errors import SionError
from sion.ledger.genesis import Genesis
from sion.ledger.storage import read_genesis


@dataclass(frozen=True)
class NodeFolder:
    """A snapshot or a backup replaces `chain`, and nothing else."""

    path: Path

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def keys(self) -> Path:
        return self.path / "keys"

    @property
    def signed(self) -> Path:
        """The last header that the validator signed."""
        return self.path / "signed"

    @property
    def evidence(self) -> Path:
        return self.path / "evidence"

    @property
    def chain(self) -> Path:
        return self.path / "chain"

    def genesis(self) -> Genesis:
        if (genesis := read_genesis(self.path)) is None:
            raise SionError(f"{self.path} has no genesis; name its file with --genesis")
        return genesis
