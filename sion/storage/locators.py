"""Getting a deal's data from where its poster, a stranger, says that it is."""

import asyncio
import hmac
import re
from contextlib import aclosing, suppress
from pathlib import Path

import aiohttp
import msgspec

from sion import api
from sion.addresses import Guard, PrivateAddress, UrlRefused
from sion.crypto.bundle import LEAF_BYTES
from sion.errors import SionError
from sion.ledger.deals import LOCATOR_BYTES_MAX, Deal
from sion.ledger.fields import check_text
from sion.storage.content import PIECE_BYTES, Pieces, WrongData, possession_hasher, read_pieces
from sion.text import printable

SILENCE_SECONDS_MAX = 30
DOWNLOAD_SECONDS_BASE = 60
DOWNLOAD_BYTES_PER_SECOND_MIN = 256 << 10

_TAG_BYTES = 16
_LOCAL = re.compile(rf"local:([0-9a-f]{{{2 * _TAG_BYTES}}}):(/[^\0]*)")


class LocatorRefused(SionError):
    """This machine will not follow the locator."""


class Unavailable(SionError):
    """The data did not come. It may on a later try."""


def local_locator(path: Path, possession: bytes) -> str:
    """Names a file on the provider's own machine.

    Roots and locators are public, so anyone could post a deal for a file that they have never
    seen, and read it from the proofs. The tag takes the whole file and the poster's account.
    """
    locator = f"local:{possession[:_TAG_BYTES].hex()}:{path.resolve()}"
    if (over := check_text("file's path", locator) - LOCATOR_BYTES_MAX) > 0:
        raise SionError(f"the file's full path is {over} bytes too long for a locator; move it")
    return locator


def located(deal: Deal, *, allow_local: bool, guard: Guard | None = None) -> Pieces:
    """The pieces are not to be used until the last has come without an error."""
    locator = deal.terms.locator
    if not locator:
        raise LocatorRefused("it has no locator; `sion storage accept` takes its data by --file")
    if not locator.startswith("local:"):
        guard = guard or Guard(allow_private=allow_local)
        return download(locator, deal.terms.leaves * LEAF_BYTES, guard, "--allow-local")
    if not allow_local:
        raise LocatorRefused("its locator names a file on this machine, which needs --allow-local")
    if not (local := _LOCAL.fullmatch(locator)):
        raise LocatorRefused("its local locator is not one that `sion storage post --local` made")
    return _read_local(Path(local[2]), bytes.fromhex(local[1]), deal.client)


def download_seconds(size: int) -> float:
    return DOWNLOAD_SECONDS_BASE + size / DOWNLOAD_BYTES_PER_SECOND_MIN


def silence_timeout() -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=SILENCE_SECONDS_MAX, sock_read=SILENCE_SECONDS_MAX)


def failure_text(error: Exception) -> str:
    """It may quote the other side, so it is cut short and escaped."""
    return "it timed out" if isinstance(error, TimeoutError) else ascii(str(error)[:200])[1:-1]


async def _read_local(path: Path, tag: bytes, poster: bytes) -> Pieces:
    possession = possession_hasher(poster)
    try:
        async with aclosing(read_pieces(path)) as pieces:
            async for piece in pieces:
                await asyncio.to_thread(possession.update, piece)
                yield piece
    except OSError as error:
        raise Unavailable(f"cannot read {str(path)!r}: {error.strerror}") from None
    if not hmac.compare_digest(possession.digest(_TAG_BYTES), tag):
        raise WrongData(f"its locator does not show that its poster has all of {str(path)!r}")


async def download(url: str, size_max: int, guard: Guard, option: str) -> Pieces:
    """`option` is the one that admits a private address. The caller counts the bytes."""
    deadline = asyncio.get_running_loop().time() + download_seconds(size_max)
    try:
        async with aclosing(_body(url, size_max, guard)) as pieces:
            while True:
                # The timeout must not span a `yield`, where it would cancel the caller.
                async with asyncio.timeout_at(deadline):
                    piece = await anext(pieces, None)
                if piece is None:
                    return
                yield piece
    except PrivateAddress as error:
        raise LocatorRefused(f"{error}, so following its locator needs {option}") from None
    except UrlRefused as error:
        raise LocatorRefused(f"its locator cannot be followed: {error}") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Unavailable(f"cannot download its data: {failure_text(error)}") from None


async def _body(url: str, size_max: int, guard: Guard) -> Pieces:
    async with guard.get(url, silence_timeout()) as response:
        if response.status != 200:
            raise Unavailable(f"its locator answered HTTP {response.status}{await _why(response)}")
        if (response.content_length or 0) > size_max:
            raise WrongData(f"the data is longer than {size_max} bytes, the most it can be")
        async for piece in response.content.iter_chunked(PIECE_BYTES):
            yield piece


async def _why(response: aiohttp.ClientResponse) -> str:
    """A provider's reason, if it is a provider that refuses."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        problem = msgspec.json.decode(await response.content.read(1024), type=api.Problem)
        return f" ({printable(problem.error[:200])})"
    return ""
