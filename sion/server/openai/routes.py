"""The routes of OpenAI's API."""

import asyncio
import secrets
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from sion.agent.messages import PersonMessage, Usage
from sion.agent.models import Prompt
from sion.agent.redaction import Redactor
from sion.api import parameters
from sion.api.routing import Route, json_response
from sion.chat.commands import command_of
from sion.chat.exchange import Outcome, Speaker, Words
from sion.profiles.asking import asking
from sion.profiles.store import Profile, Profiles
from sion.server.access import CALLER, Access, Caller
from sion.server.groups import Group
from sion.server.messages import linked
from sion.server.openai.histories import Head, Histories, digest_of
from sion.server.openai.reading import Reading, parse_request, read
from sion.server.openai.shapes import ChatRequest, Completion, Model, ModelList, OpenAiProblem
from sion.server.openai.writing import Writer
from sion.server.refusals import Refused
from sion.server.requests import body_of
from sion.server.streams import EventStream
from sion.server.turns import Turns
from sion.text import printable

COMPLETION_BYTES_MAX = 16 << 20
"""An app sends all of a chat's pictures each time."""

_CHAT_HEADER = "X-OpenWebUI-Chat-Id"
_RETRIES_HEADER = "X-Stainless-Retry-Count"
_REMEMBERED_REQUESTS = 4096
_CHORE_SYSTEM = "Do the task that follows, and answer in exactly the form that it asks for."
_MODEL = parameters.text("model", "A profile's name.")
_ROUTES = (
    Route("GET", "/v1/models", "list_models", "The profiles that the token reaches", ModelList),
    Route("GET", "/v1/models/{model}", "show_model", "One of them", Model, (_MODEL,)),
    Route(
        "POST",
        "/v1/chat/completions",
        "complete_chat",
        "A profile's answer to the last message of a chat",
        Completion,
        body=ChatRequest,
        events="With `stream`: objects of the kind chat.completion.chunk, and last [DONE].",
    ),
)


class OpenAiRoutes:
    def __init__(self, turns: Turns, histories: Histories) -> None:
        self._turns, self._histories = turns, histories
        self._begun = deque[bytes](maxlen=_REMEMBERED_REQUESTS)

    def group(self, access: Access) -> Group:
        routes = [(replace(x, problem=OpenAiProblem), getattr(self, x.name)) for x in _ROUTES]
        return Group(routes, access.talkers, OpenAiProblem.of)

    async def list_models(self, request: web.Request) -> web.Response:
        return json_response(ModelList(await asyncio.to_thread(list, _models(request[CALLER]))))

    async def show_model(self, request: web.Request) -> web.Response:
        profile = await request[CALLER].load(_MODEL.required(request))
        return json_response(await asyncio.to_thread(_model, profile.name))

    async def complete_chat(self, request: web.Request) -> web.StreamResponse:
        caller, body = request[CALLER], await body_of(request, COMPLETION_BYTES_MAX)
        asked = await asyncio.to_thread(parse_request, body)
        profile = await caller.load(asked.model)
        reading = await asyncio.to_thread(read, asked.messages)
        chat = request.headers.get(_CHAT_HEADER, "")
        scope = profile.name, profile.agent, caller.speaker.by, asked.user, printable(chat)
        whole = await asyncio.to_thread(digest_of, scope, reading.lines_with(""))
        # OpenAI's clients repeat a request after a time-out, and the agent would act twice.
        if request.headers.get(_RETRIES_HEADER, "0") != "0" and whole in self._begun:
            raise Refused(503, "this request was taken already, and a retry would run it twice")
        stream = EventStream() if asked.stream else None
        writer = Writer(asked, profile.name, stream, lambda: self._begun.append(whole))
        if reading.is_chore:
            work = self._do_chore(profile, reading, writer)
        else:
            work = self._converse(profile, caller.speaker, scope, reading, writer)
        if stream is None:
            return json_response(await self._turns.detached(work))
        return await self._turns.streamed(
            request, stream, work, lambda refused: stream.send(OpenAiProblem.of(refused))
        )

    async def _converse(
        self, profile: Profile, speaker: Speaker, scope: object, reading: Reading, writer: Writer
    ) -> Completion:
        before = await asyncio.to_thread(digest_of, scope, reading.history)
        taken = await self._histories.take(before) if reading.history else None
        head = taken or Head(f"openai:{secrets.token_hex(16)}")
        recap = "" if taken else await asyncio.to_thread(reading.recap)
        words, head = _words(speaker, reading, head, recap)
        try:
            outcome = await self._turns.turn(
                profile.name, head.conversation, words, writer.follower
            )
        except Exception:
            if taken and not writer.has_begun:
                await self._histories.give_back(before)
            raise
        answer = writer.conclude(outcome, await asyncio.to_thread(_files_of, outcome))
        # A command passes no recap on, so the next message must bring it.
        if not (recap and command_of(words.text)):
            after = await asyncio.to_thread(digest_of, scope, reading.lines_with(answer))
            await self._histories.add(after, head)
        return writer.finish(outcome)

    async def _do_chore(self, profile: Profile, reading: Reading, writer: Writer) -> Completion:
        """The model alone answers: an agent would take a chat's old requests for new ones."""
        with self._turns.slot(profile.name):
            runtime = await self._turns.chats.runtimes.of(profile)
            text = await asyncio.to_thread(lambda: Redactor.load()(reading.text))
            ask = asking(runtime, profile, "chat app", profile.settings.models, lambda _: None)
            reply = await ask(Prompt(_CHORE_SYSTEM, [PersonMessage(text)], purpose="chore"))
        usage = reply.usage or Usage()
        outcome = Outcome(
            None, reply.text, tokens_in=usage.total - usage.output, tokens_out=usage.output
        )
        writer.conclude(outcome)
        return writer.finish(outcome)


def _words(speaker: Speaker, reading: Reading, head: Head, recap: str) -> tuple[Words, Head]:
    """System messages are told when they change. They add to the profile's own instructions."""
    text = reading.text
    if command := command_of(text):
        return Words(speaker, text), Head(head.conversation) if command.name == "new" else head
    told = digest_of(None, [("system", reading.instructions)])
    if reading.instructions and told != head.instructions:
        text += f"\n\nThe app's instructions for this chat:\n{reading.instructions}"
    context = f"{recap}\n\n{reading.retrieved}".strip()
    return Words(speaker, text.strip(), context, reading.uploads), Head(head.conversation, told)


def _files_of(outcome: Outcome) -> str:
    return "\n".join(f"File: `{linked(outcome.session or '', x).url}`" for x in outcome.files)


def _models(caller: Caller) -> Iterator[Model]:
    for name in filter(caller.reaches, Profiles().names()):
        with suppress(FileNotFoundError):
            yield _model(name)


def _model(name: str) -> Model:
    return Model(name, int(Profiles().folder_of(name).stat().st_mtime), "sion")
