"""Which of a chain's stored blocks are final, and the certificates that have to be kept."""

from pathlib import Path

from msgspec import Struct

from sion.ledger.headers import Certificate, Handover
from sion.store.files import StoreError
from sion.store.versioned import read_record, write_record

SEAL_VERSION = 1

_ADVICE = "restore a backup, or move that chain folder away and let the node join again"


class Seal(Struct, frozen=True):
    """The newest final block. Any after it were never answered, and a start drops them."""

    certificate: Certificate
    """Without signatures where a later certified header proved this one."""
    cursor: bytes = b""
    """Where the validators' log goes on after it, if that is known."""
    proof: Certificate | None = None
    """That later header's. Validators that lack only its signatures may need it from here."""


class Seals:
    """A handover is written before the seal that covers it."""

    def __init__(self, chain_folder: Path) -> None:
        self._seal, self._epochs = chain_folder / "seal", chain_folder / "epochs"

    def latest(self) -> Seal | None:
        return read_record(self._seal, SEAL_VERSION, Seal, _ADVICE)

    def save(self, seal: Seal) -> None:
        write_record(self._seal, SEAL_VERSION, seal)

    def handover(self, epoch: int) -> Handover:
        """The one that ends this epoch."""
        path = self._epochs / str(epoch)
        if (handover := read_record(path, SEAL_VERSION, Handover, _ADVICE)) is None:
            raise StoreError(f"{path} is missing; {_ADVICE}")
        return handover

    def has_handover(self, epoch: int) -> bool:
        return (self._epochs / str(epoch)).exists()

    def save_handover(self, handover: Handover) -> None:
        write_record(self._epochs / str(handover.certificate.header.epoch), SEAL_VERSION, handover)
