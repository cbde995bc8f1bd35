"""Getting a log's archive from a file, a deal or a provider."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from sion.client import Client, Deal, Found, Wallet, Wallets
from sion.errors import SionError
from sion.ledger.fields import short
from sion.storage import retrieval
from sion.storage.content import copy_checked, read_pieces
from sion.storage.locators import located
from sion.store.files import expanded

_DEAL = re.compile(r"[0-9a-fA-F]{4,64}")
_ADDRESS = re.compile(r"\w+://.*|[^\s/]+:[0-9]+/?")


async def retrieve(
    client: Client,
    wallets: Wallets,
    wallet: Wallet,
    source: str,
    output: Path,
    *,
    manifest: bytes | None,
    deal: str | None = None,
) -> Path:
    """Returns the file: `source` itself, or `output` with the root of a deal.

    That is `deal`, or else any of the wallet's whose root is the manifest.
    """
    text, url, provider = source.strip(), None, None
    with suppress(OSError, ValueError):
        if (file := expanded(source)).is_file():
            return file
    if _ADDRESS.fullmatch(text):
        url = text
    elif text in wallets:
        provider = wallets.account(text)
    elif _DEAL.fullmatch(text):
        deal = text
    else:
        raise SionError(
            f"there is no file {text[:200]!r}; --from takes an archive's file, a provider's URL, "
            "or a deal or a provider's wallet whose data is on this machine"
        )
    faults = []
    for found in await _deals(client, wallet, manifest, deal, provider):
        try:
            if url:
                await retrieval.fetch(client, wallet, found, url, output, overwrite=True)
            else:
                await _copy_without_provider(client, wallet, found, output)
            return output
        except SionError as error:
            faults.append(f"deal {short(found.id)}: {error}")
    raise SionError(f"cannot get the archive; {'; '.join(faults)}")


async def _deals(
    client: Client, wallet: Wallet, manifest: bytes | None, deal: str | None, provider: bytes | None
) -> list[Found[Deal]]:
    if deal:
        return [await client.deal(deal, proven=True)]
    named = [
        found
        async for found in client.deals(wallet.account)
        if found.value.terms.root == manifest
        and found.value.client == wallet.account
        and provider in (None, found.value.provider)
    ]
    if not named:
        raise SionError(
            f"{wallet.name} has no deal{' with that provider' * bool(provider)} for the head's "
            f"manifest; `sion storage deals --account {wallet.name}` lists those for --deal"
        )
    return sorted(named, key=lambda found: found.value.status != "Active")


async def _copy_without_provider(
    client: Client, wallet: Wallet, found: Found[Deal], output: Path
) -> None:
    """From the file that was posted, a provider's shelf on this machine, or the locator."""
    deal = found.value
    places = list(map(read_pieces, await retrieval.copies_here(client, found)))
    if deal.client == wallet.account and deal.terms.locator.startswith("http"):
        places.append(located(deal, allow_local=True))
    why = "no copy of its data is on this machine"
    for pieces in places:
        try:
            with await asyncio.to_thread(output.open, "wb") as file:
                await copy_checked(pieces, deal.terms, file)
            return
        except SionError as error:
            why = str(error)
    raise SionError(f"{why}, so give --from the URL at which its provider listens")
