"""What is stored between runs. Times are whole seconds by GitHub's clock."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from sion.channels import ChannelError

T = TypeVar("T")

OVERLAP_SECONDS = 10
"""Read again, since times are in whole seconds and a new item may be listed a little late."""

_VERSION = 1


class Mark(Struct, frozen=True, array_like=True, gc=False):
    """How far one list was read."""

    since: int
    """In its URL. It seldom moves, so that the ETag holds."""
    read: int
    etag: str = ""


class Checked(Struct, frozen=True, array_like=True, gc=False):
    sha: str
    etag: str = ""


class Cursor(Struct, omit_defaults=True):
    start: int
    marks: dict[str, Mark] = {}
    unsettled: tuple[str, ...] = ()
    """Lists to read again even with no sign of a change in the list of issues."""
    active: int = 0
    swept: int = 0
    pulls_etag: str = ""
    heads: dict[int, Checked] = {}
    """By open pull request."""
    followed: tuple[int, ...] = ()
    """Pull requests on which the agent wrote, the latest last."""
    unswept: tuple[int, ...] = ()
    """The pull requests that a sweep has yet to reach."""
    failing: tuple[str, ...] | None = None
    """The heads that GraphQL last showed with a failed check."""
    failures: int = 0
    """Readings that failed in a row."""
    retry_at: int = 0
    checks_trouble: str | None = None

    def mark(self, name: str) -> Mark:
        return self.marks.get(name) or Mark(self.start, self.start)

    def floor(self, name: str) -> int:
        """All in the list that is older has been given."""
        return max(self.start, self.mark(name).read - OVERLAP_SECONDS)


def encoded(value: object) -> bytes:
    return bytes([_VERSION]) + msgspec.msgpack.encode(value)


def decoded(stored: bytes, kind: type[T]) -> T:
    if stored and stored[0] > _VERSION:
        raise ChannelError("a newer sion stored how far this was read; upgrade sion")
    try:
        return msgspec.msgpack.decode(stored[1:], type=kind)
    except ValueError:
        raise ChannelError(
            "the record of how far this was read is damaged; remove the watch and add it again"
        ) from None
