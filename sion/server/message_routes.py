"""The route that takes a message to a profile."""

import asyncio

from aiohttp import web

from sion.api import parameters
from sion.api.routing import Route, json_response
from sion.chat.exchange import Follower
from sion.server import messages
from sion.server.access import CALLER, Access
from sion.server.groups import Group
from sion.server.messages import MessageAnswer, MessageBody
from sion.server.requests import body_of
from sion.server.streams import EventStream
from sion.server.turns import Turns

PROFILE = parameters.text("profile", "A profile's name.")
MESSAGES_ROUTE = Route(
    "POST",
    "/v1/profiles/{profile}/messages",
    "send_message",
    "Say something in a conversation, and get the answer",
    MessageAnswer,
    (PROFILE,),
    MessageBody,
    events=messages.EVENTS,
)


def message_routes(turns: Turns, access: Access) -> Group:
    async def send(request: web.Request) -> web.StreamResponse:
        caller = request[CALLER]
        profile = await caller.load(PROFILE.required(request))
        body = await body_of(request, messages.MESSAGE_BYTES_MAX)
        message = await asyncio.to_thread(messages.parse_message, body)
        name, words = message.conversation, message.words(caller.speaker)

        async def answer(follower: Follower) -> MessageAnswer:
            outcome = await turns.turn(profile.name, f"http:{name}", words, follower)
            return await asyncio.to_thread(messages.answer_of, name, outcome)

        if not message.stream:
            return json_response(await turns.detached(answer(Follower())))
        stream = EventStream()

        async def streaming() -> None:
            stream.send(await answer(messages.follower_of(name, stream.send)), "done")

        return await turns.streamed(
            request,
            stream,
            streaming(),
            lambda why: stream.send(messages.error_event(why), "error"),
        )

    return Group([(MESSAGES_ROUTE, send)], access.talkers)
