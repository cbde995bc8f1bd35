"""Getting a release's bundle. Its root decides, so it may come from anywhere."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from sion.addresses import Guard, host_port, http_url
from sion.client import Client
from sion.crypto.bundle import BundleError, bundle_root
from sion.errors import SionError
from sion.ledger.fields import short
from sion.skills.bundles import BUNDLE_BYTES_MAX, Bundle
from sion.skills.supply.locators import Locator
from sion.skills.supply.registry import Published
from sion.storage.announcing import announced
from sion.storage.content import Pieces, read_pieces
from sion.storage.locators import download
from sion.storage.retrieval import RELEASED_PATH, copies_here, provider_url
from sion.text import printable
from sion.trust.releases import BadRelease


async def obtain_bundle(
    client: Client,
    published: Published,
    given: Path | None,
    *,
    provider: str | None = None,
    allow_private: Sequence[str] = (),
) -> Bundle:
    """From `given`, a copy kept here, or its locator. It writes nothing.

    The operator names `provider`, a URL, and `allow_private`, so those may be private addresses.
    """
    release = published.release
    if given:
        bundle = await asyncio.to_thread(bundle_with_root, given, release.root)
    elif kept := await asyncio.to_thread(Bundle.kept, release.root):
        bundle = kept
    else:
        try:
            data = await _located(client, published, provider, allow_private)
        except SionError as error:
            raise SionError(
                f"cannot get the bundle of {published}: {printable(str(error))}. "
                "--bundle takes any copy of it"
            ) from None
        bundle = await asyncio.to_thread(Bundle.decode, data)
    for part in ("name", "description", "permissions"):
        if getattr(bundle.skill, part) != getattr(release, part):
            raise BadRelease(f"{published} misstates its bundle's {part}; do not use it")
    return bundle


def bundle_with_root(path: Path, root: bytes) -> Bundle:
    if (bundle := Bundle.read(path)).root != root:
        raise BundleError(
            f"{path} has the root {short(bundle.root)}, not {short(root)}; get the very files"
        )
    return bundle


async def _located(
    client: Client, published: Published, provider: str | None, allow_private: Sequence[str]
) -> bytes:
    root = published.release.root
    if published.release.locator is None:
        raise SionError("it has no locator")
    locator = Locator.parse(published.release.locator)
    url = locator.url
    if locator.deal:
        found = await client.deal(locator.deal, proven=True)
        deal, name = found.value, f"deal {short(found.id)}"
        if deal.terms.root != root:
            raise SionError(f"its {name} is for other data")
        for file in await copies_here(client, found):
            try:
                return await _gathered(read_pieces(file), root)
            except (SionError, OSError):
                continue  # a posted file may have changed since
        if deal.status != "Active" or deal.provider is None:
            raise SionError(
                f"its {name} is {'closed' if deal.status == 'Closed' else 'unaccepted'}"
            )
        if provider:
            named = provider_url(provider)
            url = str(named)
            allow_private = [*allow_private, host_port(named.raw_host or "", named.port or 0)]
        if not (url := url or await announced(client, deal.provider)):
            raise SionError(f"the provider of {name} has announced no URL; give it with --from")
        path = RELEASED_PATH.format(deal=found.id.hex(), release=published.id.hex())
        url = str(http_url(url) / path[1:])
    guard = Guard(private_hosts=allow_private)
    pieces = download(url or "", BUNDLE_BYTES_MAX, guard, "--allow-private HOST:PORT")
    return await _gathered(pieces, root)


async def _gathered(pieces: Pieces, root: bytes) -> bytes:
    data = bytearray()
    async with aclosing(pieces):
        async for piece in pieces:
            data += piece
            if len(data) > BUNDLE_BYTES_MAX:
                raise BundleError(f"the data is longer than {BUNDLE_BYTES_MAX} bytes")
    if (found := bundle_root(data)) != root:
        raise BundleError(f"the data has the root {short(found)}, not {short(root)}")
    return bytes(data)
