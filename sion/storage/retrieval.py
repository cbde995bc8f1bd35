"""Asking a provider for a deal's data: the signed request, and the client's side of it."""

import asyncio
import os
import tempfile
from pathlib import Path
from typing import Annotated, TypeVar

import aiohttp
import msgspec
from msgspec import Meta, Struct
from yarl import URL

from sion import api
from sion.addresses import http_url
from sion.client import Client, Found, Signer, Wallet
from sion.crypto.bundle import LEAF_BYTES
from sion.errors import SionError
from sion.ledger.deals import Deal
from sion.ledger.fields import short
from sion.storage.content import PIECE_BYTES, Content, Pieces, WrongData, copy_checked
from sion.storage.locators import download_seconds, failure_text, silence_timeout
from sion.storage.posted import posted_file
from sion.storage.shelf import Shelf
from sion.store.files import sync_file, sync_folder
from sion.text import printable

NONCE_PATH = "/v1/storage/nonce"
DATA_PATH = "/v1/storage/deals/{deal}/data"
RELEASED_PATH = "/v1/storage/deals/{deal}/releases/{release}"
MESSAGE_BYTES_MAX = 64 << 10

T = TypeVar("T")
Nonce = Annotated[bytes, Meta(max_length=128)]


class RetrievalError(SionError):
    pass


class NonceAnswer(Struct):
    nonce: Nonce


class DataRequest(Struct, forbid_unknown_fields=True):
    account: api.Hex
    keys: bytes
    nonce: Nonce
    signature: bytes


def signature_context(chain: bytes) -> bytes:
    return b"sion 1 storage retrieval " + chain


def signed_message(deal: bytes, provider: bytes, account: bytes, nonce: bytes) -> bytes:
    return deal + provider + account + nonce


def sign_request(
    signer: Signer, account: bytes, deal: bytes, provider: bytes, nonce: bytes
) -> DataRequest:
    """`account` is the signer's own, or that of a keyless agent that it signs for."""
    context = signature_context(signer.domains.chain_id)
    signature = signer.keys.sign(signed_message(deal, provider, account, nonce), context)
    return DataRequest(account.hex(), signer.keys.public.encoded, nonce, signature)


def provider_url(text: str) -> URL:
    return http_url(text if "://" in text else f"http://{text.strip()}")


async def copies_here(client: Client, deal: Found[Deal]) -> list[Path]:
    """The file that was posted, and a provider's on this machine. Either may have changed."""
    chain, provider = bytes.fromhex((await client.status()).chain), deal.value.provider

    def files() -> list[Path]:
        shelved = Shelf(chain, provider).data_path(deal.id) if provider else None
        return [file for file in (posted_file(deal.id), shelved) if file and file.is_file()]

    return await asyncio.to_thread(files)


async def fetch(
    client: Client,
    wallet: Wallet,
    deal: Found[Deal],
    url: str,
    output: Path,
    *,
    overwrite: bool = False,
) -> Content:
    """`output` appears only once all the data has come and has the deal's root."""
    terms, provider = deal.value.terms, deal.value.provider
    if provider is None or deal.value.start is None:
        raise RetrievalError(f"no provider has accepted deal {short(deal.id)}")
    _check_output(output, overwrite)
    base = provider_url(url)
    pieces = _download(base, await client.signer(wallet), wallet.account, deal.id, provider)
    with tempfile.TemporaryDirectory(".partial", ".", output.parent) as folder:
        partial = Path(folder) / "data"
        try:
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:  # noqa: ASYNC230
                async with asyncio.timeout(download_seconds(terms.leaves * LEAF_BYTES)):
                    content = await copy_checked(pieces, terms, file)
                await asyncio.to_thread(sync_file, file.fileno())
        except WrongData as error:
            raise WrongData(
                f"{base} sent the wrong data, so nothing was written: {error}"
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RetrievalError(
                f"cannot get the data from {base} ({failure_text(error)}); nothing was written"
            ) from None
        _check_output(output, overwrite)
        (os.replace if overwrite else os.link)(partial, output)
    sync_folder(output.parent)
    return content


def _check_output(output: Path, overwrite: bool) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise RetrievalError(f"cannot write {output}; name a file in a folder that exists")
    if os.path.lexists(output) and not overwrite:
        raise RetrievalError(f"{output} exists; name another file, or add --force")
    if output.exists() and not output.is_file():
        raise RetrievalError(f"{output} is not a regular file; name another")


async def _download(
    base: URL, signer: Signer, account: bytes, deal: bytes, provider: bytes
) -> Pieces:
    async with aiohttp.ClientSession(timeout=silence_timeout(), auto_decompress=False) as session:
        async with session.get(base / NONCE_PATH[1:], allow_redirects=False) as response:
            await _check_status(base, response)
            nonce = (await _read(base, response, NonceAnswer)).nonce
        request = await asyncio.to_thread(sign_request, signer, account, deal, provider, nonce)
        async with session.post(
            base / DATA_PATH.format(deal=deal.hex())[1:],
            data=msgspec.json.encode(request),
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
            allow_redirects=False,
        ) as response:
            await _check_status(base, response)
            async for piece in response.content.iter_chunked(PIECE_BYTES):
                yield piece


async def _check_status(base: URL, response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        reason = printable((await _read(base, response, api.Problem)).error[:300])
        raise RetrievalError(f"{base} refused (HTTP {response.status}): {reason}")


async def _read(base: URL, response: aiohttp.ClientResponse, kind: type[T]) -> T:
    body = b""
    while len(body) < MESSAGE_BYTES_MAX and (more := await response.content.read(1 << 16)):
        body += more
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise RetrievalError(
            f"{base} answered HTTP {response.status}, not as a storage provider; check --from"
        ) from None
