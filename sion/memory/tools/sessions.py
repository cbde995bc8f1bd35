"""The tool that searches past sessions."""

from sion.agent.tools import Output, Tool, object_schema
from sion.memory import transcripts
from sion.memory.tools import TEXT, Desk, Given, answer


def session_search_tool(desk: Desk) -> Tool:
    async def search(given: Given) -> Output:
        store, own = desk.conversation.runtime.store, desk.conversation.record
        hits = await transcripts.search(store, desk.memory, own.agent, given["query"], [own.id])
        return answer((line, hit.origin) for hit in hits for line in hit.lines())

    description = "Search what was said and done in your past sessions."
    return desk.reading("session_search", description, object_schema(query=TEXT), search)
