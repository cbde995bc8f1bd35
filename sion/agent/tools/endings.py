"""The tools with which a model ends its run: to ask a person, or to give up."""

from sion.agent.approval import NeedsPerson
from sion.agent.journal import call_key
from sion.agent.messages import ASK_PERSON, Call
from sion.agent.policy import Effect
from sion.agent.record import Status, Waiting
from sion.agent.tools import Tool, object_schema

_WORDS = {"type": "string", "pattern": r"\S", "maxLength": 4000}


class GaveUp(Exception):
    """Ends the run. Its message is the model's reason."""


def ask_person_tool(session_id: str) -> Tool:
    async def ask(call: Call) -> str:
        choices = call.input.get("choices")
        question = call.input["question"].strip() + (f" ({' / '.join(choices)})" if choices else "")
        raise NeedsPerson(Status.ASKS, Waiting(call_key(session_id, call), call, question))

    choices = {"type": "array", "items": {"type": "string", "maxLength": 200}, "maxItems": 12}
    return Tool(
        ASK_PERSON,
        "Ask the person what you cannot find out or decide yourself. Their answer is the result.",
        object_schema({"choices": choices}, question=_WORDS),
        Effect.READ,
        ask,
    )


def cannot_complete_tool() -> Tool:
    async def give_up(call: Call) -> str:
        raise GaveUp(call.input["why"].strip())

    return Tool(
        "cannot_complete",
        "End the run if the task cannot honestly pass its check. Never get around the check.",
        object_schema(why=_WORDS),
        Effect.READ,
        give_up,
    )
