"""Admitting a request by a member's token."""

import asyncio
import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from sion.errors import SionError
from sion.memory.account import Account, Member, load_account

ACCOUNT = web.RequestKey("account", Account)
MEMBER = web.RequestKey("member", Member)

log = logging.getLogger(__name__)


class NoMember(SionError):
    pass


@web.middleware
async def members_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The account is read each time, so that a token stops the moment it is withdrawn."""
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer":
        raise NoMember("send a member's token as `Authorization: Bearer TOKEN`")
    try:
        account = await asyncio.to_thread(load_account)
    except SionError as error:
        log.error("%s", error)  # not for someone who may be a stranger
        raise SionError("tokens cannot be checked now; the server's log says why") from None
    if (member := await asyncio.to_thread(account.holder_of, token.strip())) is None:
        raise NoMember("that is no member's token; `sion account token NAME` makes a new one")
    request[ACCOUNT], request[MEMBER] = account, member
    return await handler(request)
