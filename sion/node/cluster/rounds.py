"""Where the log is cut into blocks, and at what time. Every validator reads this off it alike.

A round holds the entries since the last block, and ends when a quorum's clocks have been read.
A reading names the last header, so none can be saved up for a later round.
"""

from collections import Counter

from sion.crypto.hashing import Domain
from sion.ledger.validators import ValidatorSet
from sion.node.cluster.entries import Entry

SKEW_MS = 5000
"""How far validators' clocks may be apart."""
ENTRY_SKEW_MS = 2 * SKEW_MS
"""Wider, since one slow reading can hold a block's time back by the first."""
AUTHOR_BYTES_MAX = 48 << 20
ROUND_BYTES_MAX = 256 << 20

_READINGS = Domain("readings")


class Round:
    def __init__(self, validators: ValidatorSet, after: bytes) -> None:
        self._validators, self.after = validators, after
        self._readings: dict[int, tuple[int, bytes]] = {}
        self._seen: set[tuple[int, bytes]] = set()
        self._sizes: Counter[int] = Counter()

    @property
    def is_open(self) -> bool:
        return bool(self._readings or self._seen)

    def add(self, entry: Entry) -> bool:
        """Returns whether it has work that this round takes."""
        author, reading = entry.author, (entry.time_ms, entry.nonce)
        if entry.after == self.after:
            self._readings[author] = max(reading, self._readings.get(author, reading))
        if not (entry.requests or entry.decision) or (author, entry.nonce) in self._seen:
            return False
        size = entry.size
        if self._sizes[author] + size > AUTHOR_BYTES_MAX:
            return False
        if self._sizes.total() + size > ROUND_BYTES_MAX:
            return False
        self._sizes[author] += size
        self._seen.add((author, entry.nonce))
        return True

    @property
    def agreed_ms(self) -> int | None:
        """The latest time that a quorum has reached, once that ends the round.

        A slow clock that answers first would hold the time back in every round. So the round goes
        on while that time is far behind one that an honest validator has surely reached.
        """
        agreed = self._reached_by(self._validators.quorum)
        return agreed if agreed is not None and agreed >= self._earliest_ms else None

    def lacks_reading(self, author: int, now_ms: int) -> bool:
        """Whether the author has given none, or can replace one that has grown too old."""
        given = self._readings.get(author)
        return given is None or given[0] < self._earliest_ms <= now_ms

    def cursor(self, position: int) -> bytes:
        """What the beacon commits to: where the round ended, and each reading's random bytes."""
        nonces = b"".join(nonce for _, (_, nonce) in sorted(self._readings.items()))
        return position.to_bytes(8, "little") + _READINGS.digest(nonces)

    @property
    def _earliest_ms(self) -> int:
        return (self._reached_by(self._validators.surely_honest) or 0) - SKEW_MS

    def _reached_by(self, stake: int) -> int | None:
        return self._validators.reached_by(
            stake, {author: time_ms for author, (time_ms, _) in self._readings.items()}
        )


def is_timely(entry: Entry, agreed_ms: int) -> bool:
    return abs(entry.time_ms - agreed_ms) <= ENTRY_SKEW_MS


def position_in(cursor: bytes) -> int:
    return int.from_bytes(cursor[:8], "little")
