"""Two tools that stand in for a set which is too large to show to the model."""

import asyncio
import dataclasses
from collections.abc import Sequence
from functools import cache

from sion.agent.messages import TOOLS_CALL, Call, compact_json
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed, Tool, object_schema
from sion.search import Index

__all__ = ["TOOLS_CALL", "TOOLS_SEARCH", "searchable"]

TOOLS_SEARCH = "tools_search"

HITS_MAX = 8
ANSWER_CHARACTERS_MAX = 24_000

_NAME_WEIGHT = 3
_GROUPS_SHOWN = 20


def searchable(tools: Sequence[Tool]) -> list[Tool]:
    """The loop turns a `tools_call` into the named tool's own call, under that tool's rules."""
    by_name = {tool.name: tool for tool in tools}
    groups = ", ".join(list(dict.fromkeys(name.split("_")[0] for name in by_name))[:_GROUPS_SHOWN])

    @cache
    def index() -> Index:
        made = Index()
        made.add_many((tool.name, _words(tool)) for tool in tools)
        return made

    def best(query: str) -> list[str]:
        named = [name] if (name := query.strip()) in by_name else []
        hits = (hit.id for hit in index().search(query, HITS_MAX))
        return list(dict.fromkeys([*named, *hits]))[:HITS_MAX]

    async def search(call: Call) -> str:
        names = await asyncio.to_thread(best, call.input["query"])
        if not names:
            return f"No tool matches. Try other words, or one of: {groups}."
        lines: list[str] = []
        for name in names:
            line = _entry(by_name[name])
            if lines and sum(map(len, lines)) + len(line) > ANSWER_CHARACTERS_MAX:
                line = f"{name} matches too; search for that name to see it."
            lines.append(line)
        return "\n".join(lines)

    async def refuse(_: Call) -> str:
        """Only a `tools_call` of `tools_call` gets here."""
        raise CallFailed(f"name a tool that {TOOLS_SEARCH} found")

    return [
        *(dataclasses.replace(tool, listed=False) for tool in tools),
        Tool(
            TOOLS_SEARCH,
            f"Find tools by keywords among {len(tools)} more ({groups}). Gives their schemas.",
            object_schema(query={"type": "string"}),
            Effect.READ,
            search,
        ),
        Tool(
            TOOLS_CALL,
            f"Call a tool that {TOOLS_SEARCH} found.",
            object_schema(name={"type": "string"}, input={"type": "object"}),
            Effect.READ,
            refuse,
        ),
    ]


def _words(tool: Tool) -> str:
    """The index itself takes names in snake and camel case apart."""
    words = [tool.name] * _NAME_WEIGHT + [tool.description]
    for name, schema in tool.schema.get("properties", {}).items():
        words += [name, str(schema.get("description", "")) if isinstance(schema, dict) else ""]
    return " ".join(words)


def _entry(tool: Tool) -> str:
    about = " ".join(tool.description.split())
    return f"{tool.name} ({tool.effect}): {about}\n  input: {compact_json(tool.schema)}"
