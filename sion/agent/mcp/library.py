"""Three tools for the resources and prompts of all servers."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any

from mcp import Client, MCPError
from mcp_types import METHOD_NOT_FOUND, Prompt

from sion.agent.mcp.calls import perform
from sion.agent.mcp.link import Link
from sion.agent.mcp.listing import read_pages
from sion.agent.mcp.results import prompt_text, resource_text
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed, Output, Tool, object_schema
from sion.text import clipped

NAMES = LIST, READ, PROMPT = "mcp_list", "mcp_read", "mcp_prompt"
ABOUT_CHARACTERS_MAX = 300

_TEXT = {"type": "string"}

Links = dict[str, Link]


def library_tools(with_resources: Links, with_prompts: Links) -> list[Tool]:
    """Listing sends nothing of the model's. A URI or an argument can carry anything out."""
    with_either = with_resources | with_prompts
    arguments = {"type": "object", "additionalProperties": _TEXT}
    tools = [
        Tool(
            LIST,
            "List an MCP server's resources and prompts, or those containing some text.",
            object_schema({"containing": _TEXT}, server=_one_of(with_either)),
            Effect.READ,
            partial(_on_server, with_either, _list),
            journaled=False,
        ),
        Tool(
            READ,
            "Read an MCP resource.",
            object_schema(server=_one_of(with_resources), uri=_TEXT),
            Effect.EXTERNAL,
            partial(_on_server, with_resources, _read),
            journaled=False,
        ),
        Tool(
            PROMPT,
            "Get an MCP prompt.",
            object_schema({"arguments": arguments}, server=_one_of(with_prompts), name=_TEXT),
            Effect.EXTERNAL,
            partial(_on_server, with_prompts, _get),
            journaled=False,
        ),
    ]
    return [tool for tool in tools if tool.schema["properties"]["server"]["enum"]]


def _one_of(links: Links) -> dict[str, Any]:
    return {"type": "string", "enum": list(links)}


async def _on_server(links: Links, run: Callable[..., Awaitable[Output]], call: Call) -> Output:
    input = dict(call.input)
    if (link := links.get(input.pop("server"))) is None:
        raise CallFailed(f"no such server; name one of {', '.join(links)}")
    return await run(link, **input)


async def _read(link: Link, uri: str) -> Output:
    return await perform(link, lambda client, _: client.read_resource(uri), resource_text)


async def _get(link: Link, name: str, arguments: dict[str, str] | None = None) -> Output:
    return await perform(link, lambda client, _: client.get_prompt(name, arguments), prompt_text)


async def _list(link: Link, containing: str = "") -> Output:
    def matching(lines: list[str]) -> str:
        return "\n".join(line for line in lines if containing.lower() in line.lower())

    return await perform(link, lambda client, _: _catalog(client), matching)


async def _catalog(client: Client) -> list[str]:
    lines: list[str] = []

    async def add(kind: str, fetch: Any, lines_of: Callable[[Any], Iterable[str]]) -> None:
        try:
            listing = await read_pages(fetch, lambda page: list(lines_of(page)))
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return
        lines.extend(f"{kind} {line}" for line in dict.fromkeys(listing.items))
        if listing.cut_short:
            lines.append(f"(the list of {kind}s ends early, since {listing.cut_short})")

    if client.server_capabilities.resources:
        await add(
            "resource",
            client.list_resources,
            lambda page: (
                _line(each.uri, each.description or each.name) for each in page.resources
            ),
        )
        await add(
            "template",
            client.list_resource_templates,
            lambda page: (
                _line(each.uri_template, each.description or each.name)
                for each in page.resource_templates
            ),
        )
    if client.server_capabilities.prompts:
        await add("prompt", client.list_prompts, lambda page: map(_prompt_line, page.prompts))
    return lines


def _prompt_line(prompt: Prompt) -> str:
    arguments = (each.name + ("" if each.required else "?") for each in prompt.arguments or ())
    return _line(f"{prompt.name}({', '.join(arguments)})", prompt.description)


def _line(name: str, about: str | None) -> str:
    return f"{name}: {clipped(about, ABOUT_CHARACTERS_MAX)}" if about else name
