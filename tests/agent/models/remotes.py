"""A real provider's model, opened against the stand-in."""

import os
from contextlib import asynccontextmanager
from unittest.mock import patch

import msgspec

from sion.agent.messages import CallResult, Message, PersonMessage
from sion.agent.models import Prompt, open_model
from sion.agent.models.providers import PROVIDERS
from sion.agent.policy import Effect
from sion.agent.tools import Tool, object_schema
from tests.model_servers import KEY, in_turn, model_server

APIS = ("anthropic:claude-opus-5-5", "openai-chat:gpt-5.5", "openai-responses:gpt-5.5")
ANTHROPIC, CHAT, RESPONSES = APIS
TASK = PersonMessage("Pay bob.")


def tool(name, schema=None, description="Does it."):
    return Tool(name, description, object_schema() if schema is None else schema, Effect.READ, None)


TOOLS = (tool("read", object_schema(p={"type": "string"})), tool("balance"))


def prompt(*later, **changes):
    return Prompt(**{"system": "Be exact.", "messages": [TASK, *later], "tools": TOOLS} | changes)


def results(reply):
    return [CallResult(call.id, "ok", f"result of {call.id}") for call in reply.calls]


def reloaded(message):
    return msgspec.json.decode(msgspec.json.encode(message), type=Message)


@asynccontextmanager
async def opened(spec, environment, resolver=None):
    with patch.dict(os.environ, environment):
        model = open_model(spec, resolver=resolver)
    try:
        yield model
    finally:
        await model.close()


@asynccontextmanager
async def served(spec, *answers, key=KEY, **environment):
    """The answers come in turn, unless the only one is a function of the request."""
    provider = PROVIDERS[spec.partition(":")[0]]
    answer = answers[0] if callable(answers[0]) else in_turn(*answers)
    async with model_server(answer, key=key) as server:
        url = server.root if provider.api == "messages" else server.url
        reach = {provider.url_variable: url, provider.key_variable: key or ""}
        async with opened(spec, reach | environment) as model:
            yield model, server
