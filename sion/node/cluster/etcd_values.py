"""How a log lies in etcd's keys and values.

A value of the log's key is a version byte, a kind byte, and then the entry or its manifest.
"""

import struct
from dataclasses import dataclass

from blake3 import blake3

from sion.node.cluster.log import ENTRY_BYTES_MAX

# etcd refuses a request above 1.5 MiB.
PIECE_BYTES = 1 << 20
WRITER_BYTES_MAX = 255

_VERSION = 1
_WHOLE = bytes([_VERSION, 0])
_PIECED = bytes([_VERSION, 1])
# The kind, the entry's size and its digest. The writer's name follows.
_MANIFEST = struct.Struct("<2sI32s")


def log_key(name: str) -> bytes:
    return f"sion/{name}/log".encode()


def whole_value(entry: bytes) -> bytes:
    return _WHOLE + entry


@dataclass(frozen=True)
class Manifest:
    """Stands in the log for an entry that lies in pieces, under its writer's keys."""

    writer: bytes
    size: int
    digest: bytes

    @classmethod
    def of(cls, writer: str, entry: bytes) -> "Manifest":
        return cls(writer.encode(), len(entry), blake3(entry).digest())

    def value(self) -> bytes:
        return _MANIFEST.pack(_PIECED, self.size, self.digest) + self.writer

    def turn_key(self, name: str) -> bytes:
        """Holds the manifest of the one entry whose pieces the writer may put now."""
        return self._key(name, "turn")

    def pieces(self, name: str) -> list[tuple[bytes, int, int]]:
        """Each piece's key, and where in the entry it starts and ends."""
        return [
            (self._key(name, str(number)), start, min(start + PIECE_BYTES, self.size))
            for number, start in enumerate(range(0, self.size, PIECE_BYTES))
        ]

    def joined(self, pieces: list[bytes]) -> bytes:
        entry = b"".join(pieces)
        return entry if blake3(entry).digest() == self.digest else b""

    def _key(self, name: str, last: str) -> bytes:
        return b"sion/%b/piece/%b/%b" % (name.encode(), self.writer, last.encode())


def decode(value: bytes) -> bytes | Manifest:
    """Anything unreadable is an empty entry, or one dishonest writer could stop every reader."""
    if value.startswith(_WHOLE) and len(value) - len(_WHOLE) <= ENTRY_BYTES_MAX:
        return value[len(_WHOLE) :]
    if value.startswith(_PIECED) and 0 <= len(value) - _MANIFEST.size <= WRITER_BYTES_MAX:
        _, size, digest = _MANIFEST.unpack_from(value)
        if size <= ENTRY_BYTES_MAX:
            return Manifest(value[_MANIFEST.size :], size, digest)
    return b""
