"""The provider's HTTP server. A deal's data is for its client, until that releases it to all."""

import asyncio
import hmac
import os
import re
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import IO, TypeVar

import msgspec
from aiohttp import web
from blake3 import blake3

from sion import api
from sion.api.routing import json_response
from sion.client import NodeError
from sion.crypto.keys import PublicKeys, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.deals import Deal
from sion.ledger.fields import short
from sion.listening import runner_of, served, with_allow
from sion.storage import retrieval
from sion.storage.content import PIECE_BYTES, TreeHasher
from sion.storage.desk import Desk
from sion.storage.locators import SILENCE_SECONDS_MAX
from sion.storage.shelf import DataLost
from sion.trust.releases import BadRelease, Release

NONCE_SECONDS = 60
TRANSFERS_MAX = 32
TRANSFERS_PER_DEAL_MAX = 4
SHUTDOWN_SECONDS = 2

_STAMP = struct.Struct("<d16s")

T = TypeVar("T")


class _Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class Nonces:
    """Each is good once, and only in this process, so a restart lets none be used again.

    They carry their own expiry under a secret key, so handing one to a stranger costs no memory.
    """

    def __init__(self) -> None:
        self._key, self._began = os.urandom(32), time.monotonic()
        self._used: dict[bytes, float] = {}

    def issue(self) -> bytes:
        return self._sealed(_STAMP.pack(self._age() + NONCE_SECONDS, os.urandom(16)))

    def check(self, nonce: bytes) -> None:
        stamp = nonce[: _STAMP.size]
        genuine = hmac.compare_digest(nonce, self._sealed(stamp))
        if not genuine or _STAMP.unpack(stamp)[0] <= self._age():
            raise _Refused(403, "the nonce has expired or is not this provider's; get a new one")
        if nonce in self._used:
            raise _Refused(403, "this request has been used; sign one with a new nonce")

    def use(self, nonce: bytes) -> None:
        now = self._age()
        self.check(nonce)
        while self._used and self._used[oldest := next(iter(self._used))] <= now:
            del self._used[oldest]
        self._used[nonce] = _STAMP.unpack_from(nonce)[0]

    def _age(self) -> float:
        return time.monotonic() - self._began

    def _sealed(self, stamp: bytes) -> bytes:
        return stamp + blake3(stamp, key=self._key).digest(16)


class _Handlers:
    def __init__(self, desk: Desk, chain: bytes, verifier: BatchVerifier) -> None:
        self._desk, self._verifier = desk, verifier
        self._context = retrieval.signature_context(chain)
        self._nonces = Nonces()
        self._transfers: list[bytes] = []

    async def nonce(self, _: web.Request) -> web.Response:
        return _json(retrieval.NonceAnswer(self._nonces.issue()))

    async def data(self, request: web.Request) -> web.StreamResponse:
        identifier = _named(request, "deal")
        deal = await self._authorise(identifier, await _signed_request(request))
        return await self._transfer(
            request, identifier, deal, TRANSFERS_MAX, TRANSFERS_PER_DEAL_MAX
        )

    async def released(self, request: web.Request) -> web.StreamResponse:
        identifier, release = _named(request, "deal"), _named(request, "release")
        deal = (await _asked(self._desk.client.deal(identifier), "deal")).value
        info = (await _asked(self._desk.client.claim(release), "release")).value
        try:
            root = Release.of(info).root
        except BadRelease as error:
            raise _Refused(403, str(error)) from None
        if (info.claim.issuer, root, info.status) != (deal.client, deal.terms.root, "Active"):
            raise _Refused(403, "that is no Active release of this data by the deal's client")
        self._check_kept(deal)
        # Strangers leave room for those who paid.
        limits = TRANSFERS_MAX * 3 // 4, TRANSFERS_PER_DEAL_MAX - 1
        return await self._transfer(request, identifier, deal, *limits)

    async def _transfer(
        self, request: web.Request, identifier: bytes, deal: Deal, all_max: int, deal_max: int
    ) -> web.StreamResponse:
        transfers = self._transfers
        if len(transfers) >= all_max or transfers.count(identifier) >= deal_max:
            raise _Refused(429, "too many transfers are running; try again later")
        transfers.append(identifier)
        try:
            with self._desk.shelf.open_data(identifier, deal.terms) as file:
                return await self._stream(request, file, identifier, deal)
        except DataLost as error:
            self._desk.warn(str(error))
            raise _Refused(410, "this provider has lost the deal's data") from None
        finally:
            transfers.remove(identifier)

    async def _authorise(self, identifier: bytes, asked: retrieval.DataRequest) -> Deal:
        desk, account = self._desk, bytes.fromhex(asked.account)
        self._nonces.check(asked.nonce)
        try:
            keys = PublicKeys(asked.keys)
        except ValueError:
            raise _Refused(400, "`keys` are not an account's public keys") from None
        message = retrieval.signed_message(identifier, desk.wallet.account, account, asked.nonce)
        signed = keys, message, self._context, asked.signature
        if not (await asyncio.to_thread(verify_all, self._verifier, [signed]))[0]:
            raise _Refused(403, "the signature is not one for this deal, provider and chain")
        deal = (await _asked(desk.client.deal(identifier), "deal")).value
        current_keys = (await _asked(desk.client.account(account), "account")).signing_keys
        if account not in (deal.client, deal.refund_to):
            raise _Refused(403, "only a deal's client, or the backer who paid, gets its data")
        if keys.digest != current_keys:
            raise _Refused(403, "these are not the account's current keys")
        self._check_kept(deal)
        self._nonces.use(asked.nonce)
        return deal

    def _check_kept(self, deal: Deal) -> None:
        if deal.status == "Closed":
            raise _Refused(410, "the deal is closed, and its data is no longer kept")
        if not self._desk.provides(deal):
            raise _Refused(404, "this provider has not accepted that deal")

    async def _stream(
        self, request: web.Request, file: IO[bytes], identifier: bytes, deal: Deal
    ) -> web.StreamResponse:
        response, tree = web.StreamResponse(), TreeHasher()
        response.content_type = "application/octet-stream"
        response.content_length = os.fstat(file.fileno()).st_size

        def read() -> bytes:
            tree.update(piece := file.read(PIECE_BYTES))
            return piece

        try:
            await response.prepare(request)
            while piece := await asyncio.to_thread(read):
                async with asyncio.timeout(SILENCE_SECONDS_MAX):
                    await response.write(piece)
        except OSError as error:
            self._desk.warn(f"sending deal {short(identifier)} broke off: {error or 'no reader'}")
            if request.transport:
                request.transport.abort()
            return response
        if tree.finish().root == deal.terms.root:
            self._desk.say(f"sent the {tree.size} bytes of deal {short(identifier)}")
        else:
            path = self._desk.shelf.data_path(identifier)
            self._desk.warn(f"deal {short(identifier)} is damaged: {path} no longer has its root")
        return response


@asynccontextmanager
async def serve_data(desk: Desk, host: str, port: int) -> AsyncIterator[str]:
    """Yields its URL. Port 0 takes any free port."""
    chain = bytes.fromhex((await desk.client.status()).chain)
    with BatchVerifier() as verifier:
        handlers = _Handlers(desk, chain, verifier)
        application = web.Application(
            middlewares=[_refusals], client_max_size=retrieval.MESSAGE_BYTES_MAX
        )
        application.router.add_get(retrieval.NONCE_PATH, handlers.nonce)
        application.router.add_post(retrieval.DATA_PATH, handlers.data)
        application.router.add_get(retrieval.RELEASED_PATH, handlers.released, allow_head=False)
        async with served(runner_of(application, SHUTDOWN_SECONDS), host, port) as url:
            yield url


def _named(request: web.Request, noun: str) -> bytes:
    if not re.fullmatch("[0-9a-f]{64}", request.match_info[noun]):
        raise _Refused(400, f"name the {noun} by all its 64 hex digits")
    return bytes.fromhex(request.match_info[noun])


async def _asked(lookup: Awaitable[T], noun: str) -> T:
    try:
        return await lookup
    except SionError as error:
        if isinstance(error, NodeError) and error.status == 404:
            raise _Refused(404, f"there is no such {noun} on this provider's chain") from None
        raise _Refused(503, "this provider cannot reach its node; try again later") from None


async def _signed_request(request: web.Request) -> retrieval.DataRequest:
    try:
        async with asyncio.timeout(SILENCE_SECONDS_MAX):
            return msgspec.json.decode(await request.read(), type=retrieval.DataRequest)
    except (ValueError, RecursionError, OSError, msgspec.DecodeError, web.RequestPayloadError):
        raise _Refused(400, "this is not a signed request; use `sion storage fetch`") from None


@web.middleware
async def _refusals(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    try:
        return await handler(request)
    except _Refused as refused:
        return _json(api.Problem(refused.reason), refused.status)
    except web.HTTPClientError as error:
        reason = f"{error.reason.lower()}; this storage provider answers `sion storage fetch`"
        return with_allow(_json(api.Problem(reason), error.status), error)


def _json(message: msgspec.Struct, status: int = 200) -> web.Response:
    response = json_response(message, status)
    response.headers["Cache-Control"] = "no-store"
    return response
