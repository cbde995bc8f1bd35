"""The JSON with which a model answers each pass."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from sion.agent.messages import Reply, json_in
from sion.errors import SionError
from sion.text import clipped

ITEMS_MAX = 128
FAULT_LENGTH_MAX = 200

_Labels = Annotated[tuple[str, ...], Meta(max_length=ITEMS_MAX)]


class Nonsense(SionError):
    pass


class Verdict(Struct, frozen=True):
    reverie: str
    verdict: Literal["keep", "reinforce", "revise", "drop"]
    text: str | None = None
    cites: _Labels | None = None


class Claim(Struct, frozen=True):
    text: str
    section: str
    cites: _Labels | None = None


class Finding(Struct, frozen=True):
    text: str
    page: str | None = None
    cites: _Labels | None = None


class _Answer(Struct, frozen=True, kw_only=True):
    findings: Annotated[tuple[Finding, ...], Meta(max_length=ITEMS_MAX)] | None = None


class Review(_Answer, frozen=True, kw_only=True):
    reviews: Annotated[tuple[Verdict, ...], Meta(max_length=ITEMS_MAX)]


class Writing(_Answer, frozen=True, kw_only=True):
    reveries: Annotated[tuple[Claim, ...], Meta(max_length=ITEMS_MAX)]


A = TypeVar("A", Review, Writing)


def answer_in(reply: Reply, kind: type[A]) -> A:
    which = f"the {'first' if kind is Review else 'second'} pass's answer"
    if reply.cut_off:
        raise Nonsense(f"{which} was cut off")
    if (found := json_in(reply.text)) is None:
        raise Nonsense(f"{which} holds no JSON object")
    try:
        return msgspec.convert(found, kind)
    except msgspec.ValidationError as error:
        fault = clipped(str(error), FAULT_LENGTH_MAX)
        raise Nonsense(f"{which} has the wrong shape: {fault}") from None
