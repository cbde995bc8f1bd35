"""Atoms' texts, end to end in a file of their own.

LMDB leaves a deleted value in its free pages. Here it can be overwritten where it lies.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from sion.store.files import sync_file, sync_folder


class Texts:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        if not self.size:
            sync_folder(path.parent)

    def close(self) -> None:
        os.close(self._descriptor)

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, offset: int, length: int) -> bytes:
        """Nothing if the file does not hold it all. A damaged place can be any number."""
        return os.pread(self._descriptor, length, offset) if offset + length <= self.size else b""

    def end_with(self, offset: int, content: bytes | bytearray) -> None:
        """What a write that was never committed left behind `offset` goes."""
        self._write(offset, content)
        if self.size > offset + len(content):
            os.ftruncate(self._descriptor, offset + len(content))
        sync_file(self._descriptor)

    def destroy(self, places: Iterable[tuple[int, int]]) -> None:
        for offset, length in places:
            if (held := min(length, self.size - offset)) > 0:
                self._write(offset, bytes(held))
        sync_file(self._descriptor)

    def _write(self, offset: int, content: bytes | bytearray) -> None:
        view, done = memoryview(content), 0
        while done < len(view):
            done += os.pwrite(self._descriptor, view[done:], offset + done)
