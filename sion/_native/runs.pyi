from collections.abc import Iterable

from _typeshed import ReadableBuffer

class Run:
    """A run in `image`, which is not copied. Raises ValueError if that is not a whole run."""

    def __init__(self, image: ReadableBuffer) -> None: ...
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

    def __init__(self, runs: Iterable[Run], width: int, filtered: bool) -> None: ...
    def read(self, records_max: int) -> bytes: ...
    def tail(self) -> bytes: ...

def sorted_run(records: bytes, width: int, horizon: int = 0) -> Run:
    """An unfiltered run. `horizon` is the latest Pulse in which any of its records matters."""
