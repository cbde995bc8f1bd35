from collections.abc import Callable

from sion._native.runs import RunSet

KEY_BYTES: int
SLOT_RECORD_BYTES: int
OBJECT_KEY: bytes

class State:
    """The `size` objects under `root`, whose saved pages `read_pages` gets by their keys.

    A size of zero starts an empty state. One thread uses it at a time. Any method may raise
    `DamagedState` or `DamagedRun`.
    """

    slots: RunSet
    """Must hold the records of every `seal` so far."""

    def __init__(
        self,
        size: int,
        root: bytes,
        slots: RunSet,
        read_pages: Callable[[list[bytes]], list[bytes | None]],
    ) -> None: ...
    @property
    def size(self) -> int: ...
    @property
    def resident_bytes(self) -> int: ...
    def get(self, key: bytes) -> bytes:
        """The value, which is empty for an absent object."""

    def put(self, key: bytes, value: bytes) -> None:
        """An empty value removes the object, though its leaf stays."""

    def seal(self) -> tuple[bytes, bytes, int]:
        """Ends a block: the root, the new keys' records for `slots`, and the money created."""

    # The rest is for between blocks.

    def prove(self, key: bytes) -> tuple[bytes, int, list[bytes]]:
        """The leaf with the greatest key up to this one, its slot, and its path."""

    def next_key(self, key: bytes) -> bytes:
        """The least key above this one that has a leaf, or all ones."""

    def take_unsaved_pages(self) -> list[tuple[bytes, bytes]]:
        """Each page that changed since the last call, with its key."""

    def evict(self) -> None:
        """Frees the pages that did not change since they were taken, which must be stored."""
