"""An append-only file of checksummed records, where a commit is one write and one fsync."""

import mmap
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from blake3 import blake3

from sion.store.files import StoreError, check_version, sync_file, write_file

LOG_VERSION = 1

_FILE_MAGIC = b"sion log"
_FILE_HEADER = struct.Struct("<8sI32s")
_FRAME_MAGIC = b"\xb1\x0c\x5e\xa1"
_FRAME = struct.Struct("<4sI16s")

FIRST_RECORD = _FILE_HEADER.size
FRAME_BYTES = _FRAME.size


class AppendLog:
    """Call `recover` before appending. Any thread may read while one appends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.end = FIRST_RECORD
        if not path.exists():
            # A secret key for the checksums, so a record's content cannot pose as a record.
            write_file(path, _FILE_HEADER.pack(_FILE_MAGIC, LOG_VERSION, os.urandom(32)))
        with path.open("rb") as file:
            start = file.read(FIRST_RECORD)
        if len(start) < FIRST_RECORD or not start.startswith(_FILE_MAGIC):
            raise StoreError(f"{path} is not a sion log; restore it from a backup")
        _, version, self._key = _FILE_HEADER.unpack(start)
        check_version(path, version, LOG_VERSION)
        self._descriptor = os.open(path, os.O_RDWR)

    def close(self) -> None:
        os.close(self._descriptor)

    def recover(self, start: int) -> Iterator[bytes]:
        """The durable records from `start` on. Cuts off a last one that a crash left unfinished.

        A record must begin at `start`, or the rest of the last one would pass for such a one.
        """
        size = os.fstat(self._descriptor).st_size
        if start > size:
            raise StoreError(f"{self.path} has lost its end; restore it from a backup")
        if start > FIRST_RECORD:
            self.check(FIRST_RECORD)  # under a damaged key, whole records would look unfinished
        # A killed process may have written records that it never synced.
        sync_file(self._descriptor)
        self.end = start
        while (record := self._record_at(self.end, size)) is not None:
            self.end += FRAME_BYTES + len(record)
            yield record
        if self.end < size:
            # Each append is synced before the next starts, so only the last can be unfinished.
            if self._has_record_after(self.end, size):
                raise StoreError(
                    f"{self.path} is damaged at byte {self.end}, with records after it; "
                    "it is untouched, so restore it from a backup"
                )
            self.cut(self.end)

    def cut(self, offset: int) -> None:
        """Drops the records from this one on."""
        os.ftruncate(self._descriptor, offset)
        sync_file(self._descriptor)
        self.end = offset

    def check(self, offset: int) -> bytes:
        """The record at `offset`, which must be whole. `read` checks nothing."""
        if (record := self._record_at(offset, os.fstat(self._descriptor).st_size)) is None:
            raise StoreError(f"{self.path} is damaged at byte {offset}; restore it from a backup")
        return record

    def append(self, parts: Sequence[bytes]) -> None:
        """Returns once the record made of these parts is durable."""
        self._write([self._frame(parts), *parts])

    def append_many(self, records: Sequence[bytes]) -> None:
        """With one sync. Only for a log that is thrown away if a crash interrupts this."""
        self._write([b"".join(part for each in records for part in (self._frame([each]), each))])

    def end_of(self, offset: int) -> int:
        """Where the record at `offset` says that it ends."""
        length: int = _FRAME.unpack(self.read(offset, FRAME_BYTES))[1]
        return offset + FRAME_BYTES + length

    def first_record(self) -> bytes | None:
        """None unless there is one, and it is whole."""
        return self._record_at(FIRST_RECORD, os.fstat(self._descriptor).st_size)

    def read(self, offset: int, count: int) -> bytes:
        data = os.pread(self._descriptor, count, offset)
        if len(data) != count:
            raise StoreError(f"{self.path} is damaged near byte {offset}; restore a backup")
        return data

    def _frame(self, parts: Sequence[bytes]) -> bytes:
        return _FRAME.pack(_FRAME_MAGIC, sum(map(len, parts)), self._checksum(parts))

    def _write(self, parts: Sequence[bytes]) -> None:
        at = self.end
        try:
            for part in parts:
                left = memoryview(part)
                while left:
                    written = os.pwrite(self._descriptor, left, at)
                    left, at = left[written:], at + written
            sync_file(self._descriptor)
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.end)
            raise StoreError(f"cannot write {self.path}: {error.strerror}") from error
        self.end = at

    def _checksum(self, parts: Sequence[bytes]) -> bytes:
        hasher = blake3(key=self._key)
        for part in parts:
            hasher.update(part)
        return hasher.digest(16)

    def _record_at(self, offset: int, size: int) -> bytes | None:
        if offset + FRAME_BYTES > size:
            return None
        magic, length, checksum = _FRAME.unpack(self.read(offset, FRAME_BYTES))
        if magic != _FRAME_MAGIC or offset + FRAME_BYTES + length > size:
            return None
        record = self.read(offset + FRAME_BYTES, length)
        return record if self._checksum([record]) == checksum else None

    def _has_record_after(self, offset: int, size: int) -> bool:
        with mmap.mmap(self._descriptor, size, access=mmap.ACCESS_READ) as content:
            if offset + FRAME_BYTES <= size:
                # Needs no checksum, and so holds even if the key is what is damaged.
                magic, length, _ = _FRAME.unpack_from(content, offset)
                after = offset + FRAME_BYTES + length
                if magic == content[after : after + len(magic)] == _FRAME_MAGIC:
                    return True
            while (offset := content.find(_FRAME_MAGIC, offset + 1)) >= 0:
                if self._record_at(offset, size) is not None:
                    return True
        return False
