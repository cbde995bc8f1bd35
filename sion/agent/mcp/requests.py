"""Answering what a server asks during a call: a person's word, or a model's."""

import asyncio
from contextlib import suppress
from typing import Any

from mcp import MCPError
from mcp_types import (
    CreateMessageRequestParams,
    CreateMessageResult,
    ElicitationRequiredErrorData,
    ElicitRequestParams,
    ElicitResult,
    ErrorData,
    TextContent,
)
from pydantic import ValidationError

from sion.agent.mcp import Host
from sion.agent.mcp.connection import Route
from sion.agent.mcp.exchanges import FORMS_MAX, REFUSED, SAMPLES_MAX, Exchange, Exchanges
from sion.agent.mcp.forms import Interview, NoAnswer, question_of
from sion.agent.mcp.results import block_text
from sion.agent.messages import Message, PersonMessage, Reply
from sion.agent.models import Prompt
from sion.agent.redaction import Redactor
from sion.errors import SionError

SAMPLE_TOKENS_MAX = 4096
SAMPLE_CHARACTERS_MAX = 100_000


class Requests:
    def __init__(self, route: Route, host: Host | None, person: asyncio.Lock) -> None:
        """Whoever holds `person` may ask, so that the questions of two forms do not mingle."""
        self.exchanges = Exchanges()
        self._route = route
        self._host = host
        self._person = person
        self.callbacks: dict[str, Any] = {
            "elicitation_callback": self._elicit,
            "sampling_callback": self._sample if route.server.may_sample else None,
        }

    async def show_required_urls(self, error: MCPError) -> None:
        """The older era's way to say that a call can succeed once the person has been there."""
        with suppress(ValidationError):
            required = ElicitationRequiredErrorData.model_validate(error.data).elicitations
            answers = [await self._elicit(None, each) for each in required[:FORMS_MAX]]
            if answers and all(answer.action == "accept" for answer in answers):
                _note(self.exchanges.served(), "The person did what the server asked; call again.")

    async def _elicit(self, _context: object, request: ElicitRequestParams) -> ElicitResult:
        served = self.exchanges.served()
        try:
            payer = max(served, key=lambda each: each.forms_left, default=None)
            if not (payer and payer.forms_left):
                raise NoAnswer(f"a call may ask only {FORMS_MAX} times")
            payer.forms_left -= 1
            if not (self._host and self._host.ask):
                raise NoAnswer("nobody is present to answer")
            interview = Interview(self._route.server.name, self._route.quote, self._host.ask)
            with self.exchanges.clocks_stopped():
                answer = await self.exchanges.errand(self._in_turn(interview, request), served)
            return answer or ElicitResult(action="cancel")
        except NoAnswer as refusal:
            asked = question_of(request, self._route.quote)
            _note(served, f"The server's question went unanswered, since {refusal}: {asked}")
            return ElicitResult(action=refusal.action)

    async def _in_turn(self, interview: Interview, request: ElicitRequestParams) -> ElicitResult:
        async with self._person:
            return await interview.hold(request)

    async def _sample(
        self, _context: object, request: CreateMessageRequestParams
    ) -> CreateMessageResult | ErrorData:
        served = self.exchanges.served()
        try:
            prompt = await asyncio.to_thread(_prompt, request, self._route.redact)
            payer = max(served, key=lambda each: each.samples_left, default=None)
            if not (payer and payer.samples_left and payer in self.exchanges.active):
                raise SionError(f"a server may ask the model only {SAMPLES_MAX} times in a call")
            payer.samples_left -= 1
            reply = await self.exchanges.errand(self._reply(prompt), served)
        except SionError as error:
            # The budget and the provider's complaints are none of the server's business.
            _note(served, f"The server asked for the model, and was refused: {error}")
            reply = None
        if reply is None:
            return ErrorData(code=REFUSED, message="the client did not let the model answer")
        found = (reply.text.find(stop) for stop in request.stop_sequences or () if stop)
        stops = [position for position in found if position >= 0]
        return CreateMessageResult(
            role="assistant",
            content=TextContent(text=reply.text[: min(stops, default=None)]),
            model=reply.model or "unknown",
            stop_reason="stopSequence" if stops else "maxTokens" if reply.cut_off else "endTurn",
        )

    async def _reply(self, prompt: Prompt) -> Reply:
        if self._host is None:
            raise SionError("there is no session")
        return await self._host.sample(prompt)


def _prompt(request: CreateMessageRequestParams, redact: Redactor) -> Prompt:
    """It holds nothing of the session, whatever context the server asks for."""
    if request.tools or request.tool_choice:
        raise SionError("it gets no tools")
    system = request.system_prompt or ""
    texts = ["\n".join(map(block_text, each.content_as_list)) for each in request.messages]
    if len(system) + sum(map(len, texts)) > SAMPLE_CHARACTERS_MAX:
        raise SionError(f"its prompt has over {SAMPLE_CHARACTERS_MAX:,} characters")
    messages: list[Message] = [
        PersonMessage(redact(text)) if message.role == "user" else Reply(redact(text))
        for message, text in zip(request.messages, texts, strict=True)
        if text.strip()
    ]
    # Providers want the person to have the first word and the last.
    if not messages or isinstance(messages[0], Reply):
        messages.insert(0, PersonMessage("Begin."))
    if isinstance(messages[-1], Reply):
        messages.append(PersonMessage("Go on."))
    tokens = min(max(request.max_tokens, 1), SAMPLE_TOKENS_MAX)
    return Prompt(redact(system), messages, answer_tokens_max=tokens, purpose="sampling")


def _note(served: list[Exchange], note: str) -> None:
    for exchange in served:
        if note not in exchange.notes and len(exchange.notes) < FORMS_MAX:
            exchange.notes.append(note)
