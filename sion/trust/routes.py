"""The trust routes, which any HTTP application can mount. They need no token and change nothing."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache, partial

from aiohttp import web
from msgspec import Struct
from msgspec.structs import asdict

from sion import api
from sion.api import parameters as p
from sion.api.routing import Route, json_response
from sion.ledger import devnet
from sion.trust import listings
from sion.trust.answers import (
    AgentRecord,
    ListingAnswer,
    OffersPage,
    ReleasesPage,
    TrustIndex,
    TrustReceipt,
)
from sion.trust.offers import OFFERS_PAGE_MAX, QUERY_BYTES_MAX, check_query
from sion.trust.reader import Reader, Unanswered
from sion.trust.records import FORMULA, WINDOW_PULSES

Names = Callable[[str], bytes | None]
"""Gives the account that a name stands for. It may block."""

OFFERS_PAGE_DEFAULT = 20

_ID = re.compile("[0-9a-f]{64}")
_ID_OR_NAME = re.compile("[a-z0-9][a-z0-9_-]{0,63}")

_ACCOUNT: p.Parameter[str] = p.Parameter(
    "account",
    "An account's id, an agent's id, or on a devnet a name.",
    {"type": "string"},
    "64 hex digits, or a name on a devnet",
    lambda text: text if _ID_OR_NAME.fullmatch(text) else None,
)
_OWNER = replace(_ACCOUNT, name="owner")
_NAME = p.Parameter(
    "name",
    "The listing's name.",
    {"type": "string"},
    f"up to {listings.NAME_LENGTH_MAX} letters, digits, dots, hyphens and underscores",
    listings.listing_name,
)
_WORDS = p.Parameter(
    "q",
    "What is to be done, in words.",
    {"type": "string"},
    f"words, in 1 to {QUERY_BYTES_MAX} bytes",
    check_query,
    keep_case=True,
)
_FROM_PULSE = p.number("from_pulse", f"Count from here, not over the last {WINDOW_PULSES} Pulses.")
_RANK = p.number("from", "The `next` of the page before.")
_LIMIT = p.number(
    "limit", f"How many to list; {OFFERS_PAGE_DEFAULT} by default.", 1, OFFERS_PAGE_MAX
)
_LISTINGS = p.flag("listings", "Leave out agents' cards.")

TRUST_ROUTES = [
    Route("GET", "/v1/trust", "trust_index", "What the trust routes serve", TrustIndex),
    Route(
        "GET",
        "/v1/trust/agents/{account}",
        "trust_record",
        "An account's record of tasks, and a number to trust it by",
        AgentRecord,
        (_ACCOUNT, _FROM_PULSE),
    ),
    Route(
        "GET",
        "/v1/trust/receipts/{digest}",
        "trust_receipt",
        "A transaction's outcome, its proof, and how to check that",
        TrustReceipt,
        (p.DIGEST, p.SINCE),
    ),
    Route(
        "GET",
        "/v1/trust/listings/{owner}/{name}",
        "trust_listing",
        "An agent for rent, with a proof, and whether its enclave checks out",
        ListingAnswer,
        (_OWNER, _NAME, p.SINCE, p.CURRENT),
    ),
    Route(
        "GET",
        "/v1/trust/offers",
        "trust_offers",
        "A page of the live listings and cards that fit some words, best first",
        OffersPage,
        (_WORDS, _RANK, _LIMIT, _LISTINGS),
    ),
    Route(
        "GET",
        "/v1/trust/releases",
        "trust_releases",
        "A page of the live releases of skills that fit some words, best first",
        ReleasesPage,
        (_WORDS, _RANK, _LIMIT),
    ),
]


class TrustApi:
    """On a devnet, accounts also go by their well-known names, and by those that `names` knows."""

    def __init__(self, reader: Reader, names: Names | None = None) -> None:
        self._reader, self._names = reader, names

    def mount(self, application: web.Application) -> None:
        for route in TRUST_ROUTES:
            handler = partial(_respond, getattr(self, route.name))
            application.router.add_route(route.method, route.path, handler)

    async def trust_index(self, _: web.Request) -> TrustIndex:
        return TrustIndex(
            (await self._reader.genesis()).chain_id.hex(),
            {f"{route.method} {route.path}": route.summary for route in TRUST_ROUTES},
            WINDOW_PULSES,
            FORMULA,
            "each answer's proof, or else what its own rests_on says",
        )

    async def trust_record(self, request: web.Request) -> AgentRecord:
        start = _FROM_PULSE.optional(request) if request.query_string else None
        return await self._reader.record(await self._account(_ACCOUNT.required(request)), start)

    async def trust_receipt(self, request: web.Request) -> TrustReceipt:
        digest = p.DIGEST.required(request)
        answer = await self._reader.receipt(digest, p.SINCE.optional(request))
        chain = (await self._reader.genesis()).chain_id.hex()
        steps = [
            "Get the chain id from someone you trust, and the genesis that hashes to it.",
            "Start with its validators, those of epoch 0. Up to the epoch of "
            "anchor.certified_header, take each handover from a node's /v1/epochs: check that over "
            "2/3 of the stake so far signed its header, and that the header's next_validators is "
            "the digest of its successors, who are the next epoch's validators.",
            "Check that anchor.signatures are those of validators with over 2/3 of that epoch's "
            "stake, on anchor.certified_header, and that you know of no earlier end of the epoch.",
            "Check that anchor.header is that header, or leads by anchor.header_proof to its "
            "history root.",
            "Check that transaction.body hashes to the digest, and that its outcome leads by "
            "proof to anchor.header's receipts root.",
            f"`sion receipt {digest.hex()} --chain ID` does all of this.",
        ]
        return TrustReceipt(**asdict(answer), chain=chain, verify=steps)

    async def trust_listing(self, request: web.Request) -> ListingAnswer:
        owner, name = await self._account(_OWNER.required(request)), _NAME.required(request)
        since, current = p.SINCE.optional(request), bool(p.CURRENT.optional(request))
        return await self._reader.listing(owner, name, since, current)

    async def trust_offers(self, request: web.Request) -> OffersPage:
        return await self._reader.offers(
            _WORDS.read(request.query.get(_WORDS.name, "")),
            _RANK.optional(request) or 0,
            _LIMIT.optional(request) or OFFERS_PAGE_DEFAULT,
            bool(_LISTINGS.optional(request)),
        )

    async def trust_releases(self, request: web.Request) -> ReleasesPage:
        return await self._reader.releases(
            _WORDS.read(request.query.get(_WORDS.name, "")),
            _RANK.optional(request) or 0,
            _LIMIT.optional(request) or OFFERS_PAGE_DEFAULT,
        )

    async def _account(self, text: str) -> bytes:
        if _ID.fullmatch(text):
            return bytes.fromhex(text)
        if (await self._reader.genesis()).faucet is not None:
            for names in filter(None, (self._names, _well_known)):
                if account := await asyncio.to_thread(names, text):
                    return account
        raise Unanswered(f"no account is named {text} here; give its 64 hex digits", 404)


async def _respond(
    handler: Callable[[web.Request], Awaitable[Struct]], request: web.Request
) -> web.Response:
    try:
        return json_response(await handler(request))
    except p.BadRequest as error:
        return json_response(api.Problem(str(error)), 400)
    except Unanswered as error:
        response = json_response(api.Problem(str(error)), error.status)
        if error.status in (429, 503):
            response.headers["Retry-After"] = "1"
        return response


def _well_known(name: str) -> bytes | None:
    return _well_known_account(name) if name in (*devnet.PEOPLE, devnet.FAUCET) else None


@cache
def _well_known_account(name: str) -> bytes:
    return devnet.well_known_keys(name).public.digest
