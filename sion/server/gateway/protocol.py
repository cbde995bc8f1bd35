"""What a gateway and a host say to each other."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from yarl import URL

from sion.errors import SionError
from sion.server.messages import MessageAnswer, MessageBody

CHALLENGES = "/v1/hosts/challenges"
PROOFS = "/v1/hosts/proofs"
POLLS = "/v1/hosts/polls"
REPORTS = "/v1/hosts/messages/{number}"

POLL_SECONDS = 50
TRANSFER_BYTES_MAX = 32 << 20
QUEUE_MAX = 64
HELD_MAX = 2 * QUEUE_MAX
"""With those such as `/stop`, which pass a full queue."""

# The OpenAPI description shows these, so they must mean the same in Python and in ECMAScript.
_END = r"$(?!\n)"
NAME_PATTERN = r"^[a-z0-9][a-z0-9._-]{0,252}" + _END

Hex = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}" + _END)]
ProfileName = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9_-]{0,59}" + _END)]
Number = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Wish(Struct):
    agent: Hex
    profile: ProfileName


class Challenge(Struct):
    gateway: Annotated[str, Meta(pattern=NAME_PATTERN)]
    chain: Hex
    nonce: Annotated[str, Meta(max_length=200)]


class Statement(Struct, frozen=True):
    """`url` is where the host took the gateway to be, so that no other can pass the proof on."""

    gateway: str
    url: str
    agent: Hex
    profile: ProfileName
    machine: Hex
    nonce: str

    def encode(self) -> bytes:
        return msgspec.json.encode(msgspec.structs.astuple(self))


class Proof(Struct):
    statement: Statement
    keys: bytes
    signature: bytes


class Grant(Struct):
    """Messages are numbered up from `first_number`, which differs with each start."""

    token: Hex
    first_number: Number


class Poll(Struct):
    """A message is given again until it is held or answered, so a broken poll loses none."""

    holding: Annotated[frozenset[Number], Meta(max_length=HELD_MAX)] = frozenset()


class Delivery(Struct):
    number: Number
    message: MessageBody
    age_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 0
    """So that an early `/approve` does not count for a request that came after it."""


class Deliveries(Struct):
    messages: Annotated[list[Delivery], Meta(max_length=HELD_MAX)]


class Failure(Struct):
    error: str
    status: Annotated[int, Meta(ge=400, le=599)]


Happening = tuple[Literal["session", "delta", "tool", "notice"], dict[str, Any]]


class Report(Struct, omit_defaults=True):
    """`start` counts this `attempt`'s earlier events, so a report can be sent again."""

    attempt: Annotated[str, Meta(max_length=64)]
    start: Number
    events: list[Happening]
    answer: MessageAnswer | None = None
    failure: Failure | None = None


class Taken(Struct):
    pass


def signing_context(chain: str) -> bytes:
    """No transaction, consent or header is signed in it."""
    return b"sion 1 gateway route " + bytes.fromhex(chain)


def gateway_url(text: str) -> str:
    """In the one form that both sides compare."""
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port and "@" not in text:
            return str(url.origin().with_path(url.path)).rstrip("/")
    except ValueError:
        pass
    raise SionError("a gateway's URL is such as http://127.0.0.1:8793, without a user or password")
