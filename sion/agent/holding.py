"""Which sessions a process holds now. The kernel lets go of them if it dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sion.store.files import InUse

# An offset that every file system takes, and that two running sessions all but never share.
_OFFSET_DIGITS = 10


class Holds:
    """Each session is a byte's lock in one empty file, which can be tested without taking it.

    Such locks belong to the process, so it opens the file once and keeps its own in a set.
    """

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        self._own: set[str] = set()

    def close(self) -> None:
        os.close(self._descriptor)

    def __contains__(self, session_id: str) -> bool:
        return session_id in self._own or not self._lock(session_id, os.F_TEST)

    @contextmanager
    def holding(self, session_id: str) -> Iterator[None]:
        if session_id in self._own or not self._lock(session_id, os.F_TLOCK):
            raise InUse(f"session {session_id} is running; wait until that run ends")
        self._own.add(session_id)
        try:
            yield
        finally:
            self._own.remove(session_id)
            self._lock(session_id, os.F_ULOCK)

    def _lock(self, session_id: str, command: int) -> bool:
        """Never waits. False if another process has the lock."""
        os.lseek(self._descriptor, int(session_id[:_OFFSET_DIGITS], 16), os.SEEK_SET)
        try:
            os.lockf(self._descriptor, command, 1)
        except (BlockingIOError, PermissionError):
            return False
        return True
