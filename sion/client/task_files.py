"""What this machine keeps of tasks: their specs, checks and outputs."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sion.crypto.bundle import bundle_root, decode_bundle, encode_bundle
from sion.crypto.hashing import DIGEST_BYTES, Domain
from sion.ledger.claims import Claim
from sion.ledger.fields import check_text
from sion.store.files import StoreError, sion_home, write_file

DESCRIPTION_BYTES_MAX = 1 << 20
CHECK_SCRIPT = "check.sh"

_SPEC = Domain("task spec")


class Spec(Struct, frozen=True, array_like=True):
    """What a task asks for. `check` is the root of files that its verifiers run."""

    description: str
    check: bytes | None = None

    def encode(self) -> bytes:
        check_text("task's description", self.description, DESCRIPTION_BYTES_MAX)
        return msgspec.msgpack.encode(self)

    @property
    def digest(self) -> bytes:
        return _SPEC.digest(self.encode())


class TaskFiles:
    """The ledger has only digests. Each file here is named by its own, and checked against it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or sion_home() / "tasks"

    def keep_spec(self, description: str, check: Mapping[str, bytes] | None = None) -> Spec:
        root = self._keep("checks", encode_bundle(check)) if check else None
        spec = Spec(description, root)
        _write(self.folder / "specs" / spec.digest.hex(), spec.encode())
        return spec

    def spec(self, digest: bytes) -> Spec | None:
        content = _read(self.folder / "specs" / digest.hex())
        if content is not None and _SPEC.digest(content) == digest:
            return msgspec.msgpack.decode(content, type=Spec)
        return None

    def check(self, root: bytes) -> dict[str, bytes] | None:
        bundle = self._kept("checks", root)
        return None if bundle is None else decode_bundle(bundle)

    def keep_output(self, content: bytes) -> bytes:
        """Returns its digest, which is its bundle root."""
        return self._keep("outputs", content)

    def output(self, digest: bytes) -> bytes | None:
        return self._kept("outputs", digest)

    def note_result(self, claim: Claim) -> None:
        _write(self._result_note(claim), claim.id)

    def earlier_result(self, claim: Claim) -> bytes | None:
        """The id of the same result as it was last drafted here, perhaps at another Pulse."""
        noted = _read(self._result_note(claim)) or b""
        return noted if len(noted) == DIGEST_BYTES else None

    def _result_note(self, claim: Claim) -> Path:
        return self.folder / "results" / replace(claim, valid_for=1).id.hex()

    def _kept(self, kind: str, root: bytes) -> bytes | None:
        content = _read(self.folder / kind / root.hex())
        return content if content is not None and bundle_root(content) == root else None

    def _keep(self, kind: str, content: bytes) -> bytes:
        root = bundle_root(content)
        _write(self.folder / kind / root.hex(), content)
        return root


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None


def _write(path: Path, content: bytes) -> None:
    try:
        write_file(path, content)
    except OSError as error:
        raise StoreError(f"cannot write in {path.parent}: {error.strerror}") from None
