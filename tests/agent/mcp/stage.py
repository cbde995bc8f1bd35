"""A server on the official SDK whose tools a test may change. As a program, it speaks stdio."""

import asyncio
import json
import sys

import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.shared.message import ServerMessageMetadata
from pydantic import TypeAdapter

LOCAL_READ = {"readOnlyHint": True, "openWorldHint": False}
LOCAL_WRITE = {"openWorldHint": False}
MODERN = "2026-07-28"


def tool(name, annotations=None, **more):
    definition = {"name": name, "description": f"Does {name}.", "inputSchema": {"type": "object"}}
    return definition | ({"annotations": annotations} if annotations else {}) | more


def text(value):
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}


class Stage:
    """Whatever its name, a tool does what its input says, and else tells how it was called."""

    def __init__(self):
        self.reset()
        self.server = Server(
            "stage",
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_list_resource_templates=self._list_templates,
            on_read_resource=self._read_resource,
            on_list_prompts=self._list_prompts,
            on_get_prompt=self._get_prompt,
        )

    def reset(self):
        self.offer(tool("act"), tool("look", LOCAL_READ))
        self.called = []

    def offer(self, *tools):
        self.pages = {None: (list(tools), None)}

    async def _list_tools(self, context, params):
        self.abilities = context.session.client_capabilities
        tools, following = self.pages[params.cursor if params else None]
        return types.ListToolsResult.model_validate({"tools": tools, "nextCursor": following})

    async def _call_tool(self, context, params):
        self.called.append(params.name)
        self.request = context.request
        orders = params.arguments or {}
        if "asks" in orders:
            if context.protocol_version != MODERN:
                answers = [await _ask_directly(context, each) for each in orders["asks"]]
            elif params.input_responses is None:
                requests = {str(number): each for number, each in enumerate(orders["asks"])}
                return types.InputRequiredResult.model_validate({"inputRequests": requests})
            else:
                answers = [answer for _, answer in sorted(params.input_responses.items())]
            said = [each.model_dump(by_alias=True, exclude_none=True) for each in answers]
            orders = {"result": {"content": [text(said)]}} | orders
        await asyncio.sleep(orders.get("sleep", 0))
        if "error" in orders:
            raise MCPError(**orders["error"])
        seen = {"name": params.name, "input": orders, "era": context.protocol_version}
        return types.CallToolResult.model_validate(orders.get("result", {"content": [text(seen)]}))

    async def _list_resources(self, _context, params):
        if params and params.cursor:
            return types.ListResourcesResult(resources=[{"uri": "memo://b", "name": "Beta"}])
        first = {"uri": "memo://a", "name": "a", "description": "The\nfirst"}
        return types.ListResourcesResult(resources=[first], next_cursor="2")

    async def _list_templates(self, _context, _params):
        templates = [{"uriTemplate": "memo://{id}", "name": "Any memo"}]
        return types.ListResourceTemplatesResult.model_validate({"resourceTemplates": templates})

    async def _read_resource(self, _context, params):
        if params.uri != "memo://a":
            raise MCPError(types.INVALID_PARAMS, "no such memo")
        contents = [{"uri": "memo://a", "text": "Buy milk."}, {"uri": "memo://a", "blob": "AAAA"}]
        return types.ReadResourceResult.model_validate({"contents": contents})

    async def _list_prompts(self, _context, _params):
        arguments = [{"name": "who", "required": True}, {"name": "tone"}]
        greet = {"name": "greet", "description": "Greets.", "arguments": arguments}
        return types.ListPromptsResult.model_validate({"prompts": [greet]})

    async def _get_prompt(self, _context, params):
        message = {"role": "user", "content": text(f"Greet {params.arguments['who']}.")}
        return types.GetPromptResult.model_validate({"messages": [message]})


async def _ask_directly(context, request):
    sampling = request["method"] == "sampling/createMessage"
    return await context.session.send_request(
        TypeAdapter(types.ServerRequest).validate_python(request),
        types.CreateMessageResult if sampling else types.ElicitResult,
        metadata=ServerMessageMetadata(related_request_id=context.request_id),
    )


async def serve_stdio(era):
    server = Stage().server
    async with stdio_server() as streams:
        if era == "legacy":
            await serve_loop(server, *streams, lifespan_state=None)
        else:
            await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(serve_stdio(sys.argv[1]))
