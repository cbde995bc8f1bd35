"""Checks that tie a header to a certificate, and an object to a header."""

from collections.abc import Sequence

from blake3 import blake3
from msgspec import Struct

from sion._native.state import KEY_BYTES, OBJECT_KEY
from sion._native.tree import DEPTH, NODE_KEY
from sion.crypto import merkle
from sion.ledger.headers import BadProof, Header


class ObjectProof(Struct, frozen=True):
    """A leaf of the state tree and its path.

    A leaf is a key, the next key in order, and a value. So it shows its own object, and also
    that no object has a key between those two.
    """

    leaf: bytes
    slot: int
    path: list[bytes]

    def value(self, key: bytes, state_root: bytes) -> bytes:
        """The proven value of `key`, which is empty if the object is proven absent."""
        if len(self.path) != DEPTH or not 0 <= self.slot < 1 << DEPTH:
            raise BadProof("a state proof has the wrong shape")
        if len(self.leaf) < 2 * KEY_BYTES or any(len(sibling) != 32 for sibling in self.path):
            raise BadProof("a state proof has the wrong shape")
        node = blake3(self.leaf, key=OBJECT_KEY).digest()
        for level, sibling in enumerate(self.path):
            pair = sibling + node if self.slot >> level & 1 else node + sibling
            node = blake3(pair, key=NODE_KEY).digest()
        if node != state_root:
            raise BadProof("a state proof does not lead to the header's state root")
        own_key, next_key = self.leaf[:KEY_BYTES], self.leaf[KEY_BYTES : 2 * KEY_BYTES]
        if key == own_key:
            return self.leaf[2 * KEY_BYTES :]
        if own_key < key < next_key:
            return b""
        raise BadProof("a state proof is about another object")


def is_in_history(header: Header, newest: Header, proof: Sequence[bytes]) -> bool:
    """Whether `header` is `newest` or one of the headers before it."""
    return header == newest or merkle.verify_inclusion(
        header.digest, header.height, newest.height, proof, newest.history_root
    )
