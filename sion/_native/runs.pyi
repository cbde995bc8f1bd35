from collections.abc import Iterable

from _typeshed import ReadableBuffer

from sion.errors import SionError

class DamagedRun(SionError):
    """Raised on opening a run, or by the first search or merge that depends on the damage."""

    def __init__(self, name: str) -> None: ...

class Run:
    """A run in `image`, which is not copied. Errors call it by `name`."""

    def __init__(self, image: ReadableBuffer, name: str = "a run") -> None: ...
    def __len__(self) -> int: ...

class RunSet:
    """Runs that are searched together, oldest first."""

    runs: tuple[Run, ...]
    def __init__(self, runs: Iterable[Run]) -> None: ...
    def position_of(self, digest: bytes) -> int | None:
        """In filtered runs of (digest, position) records."""

    def positions(self, prefix: bytes, start: int, limit: int) -> list[int]:
        """In runs of (8-byte prefix, position) records: the first from `start` on, once each."""

class Merge:
    """The image of one run with all these runs' records: each `read` in turn, then the `tail`."""

    def __init__(
        self, runs: Iterable[Run], width: int, filtered: bool, checksummed: bool = False
    ) -> None: ...
    def read(self, records_max: int) -> bytes: ...
    def tail(self) -> bytes: ...

def sorted_run(records: bytes, width: int, horizon: int = 0) -> Run:
    """An unfiltered run. `horizon` is the latest Pulse in which any of its records matters."""
