"""Socket Mode. Slack ends each socket after some hours, and says so a little ahead."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import aiohttp
from msgspec import Raw, Struct

from sion.channels import SendFailed
from sion.channels.adapters import Fatal
from sion.channels.feed import Feed
from sion.channels.rest import ANSWER_SECONDS_MAX, well_formed
from sion.channels.slack.api import APP_TOKEN, Api

LINGER_SECONDS = 15
"""A socket is read for so long after its warning, unless Slack closes it first."""


class _Opened(Struct):
    url: str


class _Frame(Struct):
    type: str
    envelope_id: str = ""
    reason: str = ""
    payload: Raw = Raw(b"{}")


async def receive(api: Api, feed: Feed[Raw]) -> None:
    """Until no socket is left. The next is opened at a warning, while the last is still read."""
    async with asyncio.TaskGroup() as tasks:

        def open_next() -> None:
            tasks.create_task(hold())

        async def hold() -> None:
            opened = await api.call("apps.connections.open", _Opened, APP_TOKEN)
            async with api.rest.socket(opened.url) as socket:
                await _read(socket, feed, open_next)

        open_next()


async def _read(
    socket: aiohttp.ClientWebSocketResponse, feed: Feed[Raw], open_next: Callable[[], None]
) -> None:
    is_greeted = is_replaced = False
    with suppress(TimeoutError):
        async with asyncio.timeout(ANSWER_SECONDS_MAX) as deadline:
            async for received in socket:
                is_text = received.type is aiohttp.WSMsgType.TEXT
                match well_formed(received.data, _Frame) if is_text else None:
                    case _Frame(type="hello"):
                        is_greeted = True
                        deadline.reschedule(None)
                        await feed.connected()
                    case _Frame(type="disconnect", reason="link_disabled"):
                        raise Fatal("Socket Mode is off for the Slack app; turn it on there")
                    case _Frame(type="disconnect", reason="warning" | "refresh_requested"):
                        if not is_replaced:
                            is_replaced = True
                            deadline.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
                            open_next()
                    case _Frame(type="disconnect"):
                        break
                    case _Frame(envelope_id=envelope, payload=payload) if envelope:
                        await feed.push(payload, partial(_acknowledge, socket, envelope))
    if not is_greeted:
        raise SendFailed("Slack's socket ended before its greeting")


async def _acknowledge(socket: aiohttp.ClientWebSocketResponse, envelope: str) -> None:
    with suppress(aiohttp.ClientError, OSError):  # it then comes again, and is known
        await socket.send_json({"envelope_id": envelope})
