"""Where ids come from, and Merkle logs."""

from sion.crypto.hashing import Domain

_ACCOUNT = Domain("account")
_AGENT = Domain("agent")
_KEYLESS = Domain("keyless account")
_LEAF = Domain("merkle leaf")
_NODE = Domain("merkle node")

TREASURY = Domain("treasury").digest(b"")


def digest(domain: str, *parts: bytes) -> bytes:
    return Domain(domain).digest(b"".join(parts))


def atom_id(atom_class: int, label: str) -> bytes:
    return digest("atom", bytes([atom_class]), label.encode())


def bond_id(owner: bytes, label: str, atom_class: int) -> bytes:
    return atom_id(atom_class, f"bond:{owner.hex()}:{label}")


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
    split = _left_size(len(leaves))
    return _NODE.digest(merkle_root(leaves[:split]) + merkle_root(leaves[split:]))


def root_above(leaf: bytes, index: int, size: int, path: tuple[bytes, ...]) -> bytes | None:
    """The root that an inclusion proof leads to, or None if it has the wrong length."""
    if size == 1 or not path:
        return _LEAF.digest(leaf) if size == 1 and not path else None
    split = _left_size(size)
    if index < split:
        left = root_above(leaf, index, split, path[:-1])
        return left and _NODE.digest(left + path[-1])
    right = root_above(leaf, index - split, size - split, path[:-1])
    return right and _NODE.digest(path[-1] + right)


def extends(old_size: int, old_root: bytes, size: int, root: bytes, proof: tuple) -> bool:
    """Rebuilds both roots from a consistency proof, from the top down."""

    def roots(old: int, new: int, hashes: list[bytes], whole: bool) -> tuple[bytes, bytes]:
        if old == new:
            shared = old_root if whole else hashes.pop()
            return shared, shared
        sibling, split = hashes.pop(), _left_size(new)
        if old <= split:
            before, after = roots(old, split, hashes, whole)
            return before, _NODE.digest(after + sibling)
        before, after = roots(old - split, new - split, hashes, False)
        return _NODE.digest(sibling + before), _NODE.digest(sibling + after)

    if old_size == 0 < size:
        return not proof
    unused = list(proof)
    try:
        return roots(old_size, size, unused, True) == (old_root, root) and not unused
    except IndexError:
        return False


def _left_size(size: int) -> int:
    return 1 << (size - 1).bit_length() - 1
