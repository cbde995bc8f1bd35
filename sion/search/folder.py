"""An index on disk: a file for each segment, and a manifest that says which of them count.

A commit writes its new segments and then replaces the manifest, so a crash leaves the old index or
the new one, and perhaps files that no manifest names.
"""

import mmap
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from sion._native.bm25_segment import DamagedIndex, Segment
from sion.store.files import StoreError, check_version, locked, write_file

# It also covers what a word is, since terms are stored.
FORMAT_VERSION = 1
_MAGIC = b"sionbm25"
_HEADER = struct.Struct("<8sII")  # the magic, the version, and a CRC-32 of the rest
_OWN_FILE = re.compile(r"[0-9a-f]{16}\.segment|\..*\.partial")


class _Listed(msgspec.Struct, array_like=True):
    seed: int
    removed: bytes
    removed_length: int


class Folder:
    """Holds the folder's lock until it is closed. `segments` are those of the last commit."""

    def __init__(self, path: Path) -> None:
        self._path, self._manifest = path, path / "manifest"
        with ExitStack() as stack, self._reporting("open"):
            # Taking the lock writes, and a folder in a newer format must stay untouched.
            if self._manifest.exists():
                self._read_manifest()
            stack.enter_context(locked(path / "lock", wait=False))
            if not self._manifest.exists() and not any(path.glob("*.segment")):
                self._write_manifest([])
            self.segments = tuple(map(self._map, self._read_manifest()))
            self._delete_unlisted()
            self._lock = stack.pop_all()

    def save(self, segments: Iterable[Segment]) -> None:
        saved = []
        with self._reporting("write"):
            for segment in segments:
                if isinstance(segment.content, bytes):
                    write_file(self._file(segment.seed), segment.content)
                    segment = self._map(_listed(segment))
                saved.append(segment)
            self._write_manifest(list(map(_listed, saved)))
        self.segments = tuple(saved)
        self._delete_unlisted()

    def close(self) -> None:
        self.segments = ()
        self._lock.close()

    def _file(self, seed: int) -> Path:
        return self._path / f"{seed:016x}.segment"

    def _map(self, listed: _Listed) -> Segment:
        path = self._file(listed.seed)
        try:
            with path.open("rb") as file:
                image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            segment = Segment(image, str(path), listed.removed, listed.removed_length)
        except (FileNotFoundError, ValueError, OverflowError):  # an empty file cannot be mapped
            raise DamagedIndex(path) from None
        if segment.seed != listed.seed:
            raise DamagedIndex(path)
        return segment

    def _read_manifest(self) -> list[_Listed]:
        try:
            content = self._manifest.read_bytes()
            magic, version, crc = _HEADER.unpack_from(content)
            if magic == _MAGIC:
                check_version(self._path, version, FORMAT_VERSION)
                if zlib.crc32(body := content[_HEADER.size :]) == crc:
                    return msgspec.msgpack.decode(body, type=list[_Listed])
        except (FileNotFoundError, struct.error, msgspec.DecodeError):
            pass
        raise DamagedIndex(self._manifest)

    def _write_manifest(self, listed: list[_Listed]) -> None:
        body = msgspec.msgpack.encode(listed)
        write_file(self._manifest, _HEADER.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body)

    def _delete_unlisted(self) -> None:
        listed = {self._file(segment.seed).name for segment in self.segments}
        # The commit stands all the same, and the next one tries again.
        with suppress(OSError):
            for path in self._path.iterdir():
                if path.name not in listed and _OWN_FILE.fullmatch(path.name):
                    path.unlink()

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"cannot {action} the index in {self._path}: {error.strerror}"
            ) from error


def _listed(segment: Segment) -> _Listed:
    return _Listed(segment.seed, segment.removed, segment.removed_length)
