"""What the two ways to a server have in common."""

from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from sion.errors import SionError

MESSAGE_BYTES_MAX = 16 << 20
TOO_LARGE = f"it sent a message of over {MESSAGE_BYTES_MAX >> 20} MiB"


class Unavailable(SionError):
    """A server cannot be used. The message names the cause and the way out, but not the server."""


class Transport(Protocol):
    def open(self) -> AbstractAsyncContextManager[Any]:
        """The SDK's pair of streams."""

    def explain(self, cause: str) -> str:
        """Adds what it knows of the latest failure."""
