"""When a validator stops waiting for the log and the votes, and asks a peer for blocks."""

import time

from sion.node.cluster.copy import Copy
from sion.node.cluster.peers import Peer, Peers

LAG_SECONDS = 1.0
LAG_BLOCKS = 8


class Lag:
    """A validator that keeps up verifies every signature itself, so it is slow to ask."""

    def __init__(self, copy: Copy, peers: Peers) -> None:
        self._copy, self._peers = copy, peers
        self._awaited: dict[int, tuple[int, float]] = {}
        """For each peer, a height that it had first, and since when this node has lacked it."""
        self._head, self._moved_at = copy.head, time.monotonic()

    def ahead(self, *, patient: bool) -> list[int]:
        """The peers to ask. One that is not patient cannot go on by itself."""
        copy, now = self._copy, time.monotonic()
        heights = {at: self._height_of(x) for at, x in self._peers.others.items() if x.reachable}
        if not patient:
            # One at its own height may have the certificate or the cursor that it lacks.
            sealed = bool(copy.cursor or copy.starts_epoch)
            return [at for at, height in heights.items() if height >= copy.final.height + sealed]
        if copy.head != self._head:
            self._head, self._moved_at = copy.head, now
        surely_reached = copy.validators.reached_by(copy.validators.surely_honest, heights) or 0
        far_behind = surely_reached >= copy.head.height + LAG_BLOCKS
        ahead = [at for at, height in heights.items() if height > copy.final.height]
        return [at for at in ahead if self._is_overdue(at, heights[at], now) or far_behind]

    def _height_of(self, peer: Peer) -> int:
        proven = peer.report.proven if peer.report else 0
        return max(peer.height, proven) if proven <= self._copy.head.height else peer.height

    def _is_overdue(self, position: int, height: int, now: float) -> bool:
        copy = self._copy
        if self._awaited.get(position, (0, now))[0] <= copy.final.height:
            self._awaited[position] = height, now
        awaited, since = self._awaited[position]
        if awaited > copy.head.height:
            since = now if copy.advancing.locked() else max(since, self._moved_at)
        return now - since > LAG_SECONDS
