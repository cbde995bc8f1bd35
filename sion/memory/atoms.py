"""One thing remembered."""

import os
import typing
from typing import Literal, Self

import msgspec
from msgspec import Struct

from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.ledger.fields import check_text

NAME_BYTES_MAX = 256
VALUE_BYTES_MAX = 64 << 10

AtomKind = Literal["fact", "episode", "procedure", "preference", "goal", "plan", "reflection"]
KINDS: tuple[AtomKind, ...] = typing.get_args(AtomKind)

_ATOM = Domain("memory atom")


class MemoryAtom(Struct, frozen=True):
    kind: AtomKind
    subject: str
    predicate: str
    value: str
    salt: bytes
    """Proofs on the ledger show hashes of single atoms, which must not confirm a guess."""

    @classmethod
    def new(cls, subject: str, predicate: str, value: str, kind: AtomKind = "fact") -> Self:
        subject, predicate = subject.strip(), predicate.strip()
        if kind not in KINDS:
            raise SionError(f"{kind[:40]!r} is not a kind of atom; use one of {', '.join(KINDS)}")
        for what, text, bytes_max in (
            ("subject", subject, NAME_BYTES_MAX),
            ("predicate", predicate, NAME_BYTES_MAX),
            ("value", value, VALUE_BYTES_MAX),
        ):
            check_text(what, text, bytes_max)
            if not text.strip():
                raise SionError(f"the {what} is empty; an atom needs one")
        return cls(kind, subject, predicate, value, os.urandom(16))

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, encoded: bytes) -> Self:
        return msgspec.msgpack.decode(encoded, type=cls)


def leaf_of(encoded: bytes) -> bytes:
    """An atom's leaf is its digest, so that a proof of the log need not show its text."""
    return _ATOM.digest(encoded)
