"""A client's nodes: their addresses, their one chain, and the one that is asked first."""

import os
import re
from collections.abc import Sequence

from yarl import URL

from sion import api
from sion.client.endpoint import Endpoint
from sion.client.errors import Miss, NodeError, WrongChain
from sion.client.own_node import recorded_address
from sion.ledger.genesis import Genesis

NODES_MAX = 100
TIMEOUT_SECONDS = 60
TIMEOUT_AMONG_SEVERAL_SECONDS = 20


class Nodes:
    def __init__(self, given: str | Sequence[str] | None, chain: str | None) -> None:
        urls = _node_urls(given or os.environ.get("SION_NODE", ""))
        self.several = len(urls) > 1
        timeout = TIMEOUT_AMONG_SEVERAL_SECONDS if self.several else TIMEOUT_SECONDS
        self.all = [Endpoint(url, timeout) for url in urls]
        self.current = self.all[0]
        self.pinned = _chain_id(chain or os.environ.get("SION_CHAIN", ""))
        self.genesis: Genesis | None = None
        self.chain_id = self.pinned or b""
        """Unless it is pinned, it is empty until a node has answered."""

    @property
    def height(self) -> int:
        """The highest that any has told of. No read may be older."""
        return max(node.height for node in self.all)

    def in_turn(self) -> list[Endpoint]:
        first = self.all.index(self.current)
        return self.all[first:] + self.all[:first]

    def move_on_from(self, node: Endpoint) -> None:
        if node is self.current:
            self.current = self.in_turn()[1 % len(self.all)]

    async def check(self, node: Endpoint) -> None:
        """Its genesis must hash to the pinned id, or else be the first that was seen."""
        answer = await node.get("/v1/genesis", api.GenesisAnswer)
        try:
            genesis = Genesis.decode(answer.genesis)
        except ValueError as error:
            raise Miss(NodeError(f"cannot read the genesis of {node.url}: {error}")) from None
        self.chain_id = self.chain_id or genesis.chain_id
        node.checked = genesis.chain_id == self.chain_id
        if not node.checked:
            which = "the pinned" if self.pinned else "the one first seen,"
            brief = f"serves chain {genesis.chain_id.hex()}, not {which} {self.chain_id.hex()}"
            message = f"the node at {node.url} {brief}; check --node, and --chain or SION_CHAIN"
            raise Miss(WrongChain(message), brief=f"it {brief}")
        self.genesis = self.genesis or genesis


def _node_urls(given: str | Sequence[str]) -> list[str]:
    text = (given if isinstance(given, str) else ",".join(given)).strip()
    if not text:
        text = own.url if (own := recorded_address()) else f"127.0.0.1:{api.DEFAULT_PORT}"
    # Before the split, since a password may hold a comma.
    if re.search(r"(^|,|://)[^/]*@", text):
        raise NodeError("a node's URL takes no user name or password; leave them out")
    items = [item.strip() for item in text.split(",") if item.strip()] or [text]
    urls = list(dict.fromkeys(map(_node_url, items)))
    if len(urls) > NODES_MAX:
        raise NodeError(f"{len(urls)} nodes are named, and the most is {NODES_MAX}; name fewer")
    return urls


def _node_url(text: str) -> str:
    try:
        url = URL(text if "://" in text else f"http://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or re.search(r"[\s,]", text):
        raise NodeError(
            f"{text[:200]!r} is not a node's URL; write it like http://127.0.0.1:8730, and "
            "several with commas between them"
        )
    return str(url.with_query(None).with_fragment(None)).rstrip("/")


def _chain_id(text: str) -> bytes | None:
    text = text.strip()
    if text and not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise WrongChain(f"{text[:80]!r} is not a chain id; give all of its 64 hex digits")
    return bytes.fromhex(text) or None
