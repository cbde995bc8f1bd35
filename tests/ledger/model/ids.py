"""Where ids come from."""

from sion.crypto.hashing import Domain

_ACCOUNT = Domain("account")
_AGENT = Domain("agent")
_KEYLESS = Domain("keyless account")
_LEAF = Domain("merkle leaf")
_NODE = Domain("merkle node")

TREASURY = Domain("treasury").digest(b"")


def keys_digest(keys: bytes) -> bytes:
    return _ACCOUNT.digest(keys)


def agent_id(transaction: bytes, position: int) -> bytes:
    return _AGENT.digest(transaction + position.to_bytes(2, "little"))


def keyless_account(agent: bytes) -> bytes:
    return _KEYLESS.digest(agent)


def merkle_root(leaves: list[bytes]) -> bytes:
    """As in RFC 9162: the left subtree takes the largest power of two below the count."""
    if not leaves:
        return Domain("merkle empty").digest(b"")
    if len(leaves) == 1:
        return _LEAF.digest(leaves[0])
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return _NODE.digest(merkle_root(leaves[:split]) + merkle_root(leaves[split:]))
