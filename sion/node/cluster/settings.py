"""How a validator or a follower is run."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field

from sion.ledger import chain
from sion.ledger.governance import SignedDecision
from sion.node.clock import Clock
from sion.node.cluster.etcd_settings import EtcdSettings

PEER_PORT = 8731

Address = tuple[str, int]


@dataclass(frozen=True)
class Settings:
    """A node validates in each epoch that lists its keys, given `etcd`. Otherwise it follows."""

    etcd: EtcdSettings | None = None
    api: Address = ("127.0.0.1", 0)
    api_tls: ssl.SSLContext | None = None
    url: str | None = None
    """What it tells others its API is. By default, what the chain lists."""
    listen: Address | None = None
    """Where it answers other validators. By default, what the chain lists."""
    peers: Mapping[str, str] = field(default_factory=dict)
    """A HOST:PORT in place of the listed one, by the first hex digits of a validator's id."""
    follow: tuple[str, ...] = ()
    """Nodes to take blocks from, before the validators' listed URLs."""
    restart: SignedDecision | None = None
    snapshot_after: int | None = 10_000
    """Further behind than this many blocks, it takes a snapshot. With None it never does."""
    verifier: str = "native"
    cross_check: bool = False
    chain_limits: chain.Limits = field(default_factory=chain.Limits)
    clock: Clock = field(default_factory=Clock)
