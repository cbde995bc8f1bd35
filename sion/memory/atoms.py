"""One thing remembered: its text, which can be destroyed, and the stub that stands for it."""

import os
import typing
import unicodedata
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.ledger.fields import check_text

NAME_BYTES_MAX = 256
VALUE_BYTES_MAX = 64 << 10
CERTAIN = 1000

AtomKind = Literal["fact", "episode", "procedure", "preference", "goal", "plan", "reflection"]
KINDS: tuple[AtomKind, ...] = typing.get_args(AtomKind)
"""Those that can be remembered and forgotten by hand. The log has others of its own."""
CORE_KINDS = ("preference", "goal", "procedure")

# Labels, under which a log lists the atoms that are in force.
CORE = "core"
SEARCHED = "searched"

_SALT_BYTES = 16
_LABEL_BYTES = 16
_STUB, _TEXT = Domain("memory atom"), Domain("memory text")
_TOPIC, _REVISIONS = Domain("memory topic"), Domain("memory revisions")
_LABEL = Domain("memory label")


class Origin(Struct, frozen=True, omit_defaults=True):
    """Who wrote an atom and when, and what they had read."""

    by: str
    """Such as `agent`, `dream`, `member:dana` or `cli:ann`."""
    at_seconds: float
    session: str | None = None
    outside: str | None = None
    """A source, if a stranger may have shaped it. To read it taints a session."""
    confidential: str | None = None

    @property
    def is_unmarked(self) -> bool:
        return self.outside is None and self.confidential is None


class Atom(Struct, frozen=True, omit_defaults=True):
    kind: str
    subject: str
    relation: str
    value: str
    origin: Origin
    confidence_permille: int = CERTAIN
    sources: tuple[int, ...] = ()
    """The atoms that it was derived from."""
    details: dict[str, Any] = {}
    """What its kind has besides."""

    def check(self) -> None:
        for what, text, bytes_max in (
            ("subject", self.subject, NAME_BYTES_MAX),
            ("relation", self.relation, NAME_BYTES_MAX),
            ("value", self.value, VALUE_BYTES_MAX),
        ):
            check_text(what, text, bytes_max)
            if not text.strip():
                raise SionError(f"the {what} is empty; an atom needs one")
        if not 0 <= self.confidence_permille <= CERTAIN:
            raise SionError(f"a confidence is 0 to {CERTAIN} permille")

    def salted(self) -> bytes:
        """The salt goes when the text does, so that its digest then confirms no guess."""
        return os.urandom(_SALT_BYTES) + msgspec.json.encode(self)


class Stub(Struct, frozen=True, array_like=True):
    """All of an atom that outlives its erasure. The tree and every index follow from these."""

    text: bytes
    """A digest."""
    topic: bytes
    labels: tuple[bytes, ...]
    revises: tuple[int, ...]
    """Earlier atoms, which are no longer in force."""
    erases: tuple[int, ...]
    """Those among them whose text is destroyed."""

    @property
    def keys(self) -> list[bytes]:
        """Those under which the proved index lists it."""
        return [self.topic, *map(revisions_key, self.revises)]


_atom_decoder = msgspec.json.Decoder(Atom)


def unsalted(text: bytes) -> Atom:
    return _atom_decoder.decode(text[_SALT_BYTES:])


def text_digest(text: bytes) -> bytes:
    return _TEXT.digest(text)


def leaf_of(encoded_stub: bytes) -> bytes:
    return _STUB.digest(encoded_stub)


def folded(name: str) -> str:
    """Names that differ in case, width or spacing are the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def topic_key(subject: str, relation: str) -> bytes:
    return _TOPIC.digest(f"{folded(subject)}\n{folded(relation)}".encode(errors="replace"))


def revisions_key(number: int) -> bytes:
    return _REVISIONS.digest(number.to_bytes(8, "big"))


def label_key(label: str) -> bytes:
    return _LABEL.digest(folded(label).encode(errors="replace"))[:_LABEL_BYTES]


def of_kind(kind: str) -> str:
    return f"kind:{kind}"


def of_subject(subject: str) -> str:
    return f"subject:{subject.strip()}"
