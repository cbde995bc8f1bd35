"""An MCP server that keeps notes in notes.txt, in the folder where it runs."""

from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

NOTES = Path("notes.txt")

server = MCPServer("notes")


@server.tool(annotations=ToolAnnotations(open_world_hint=False))
def add(text: str) -> str:
    """Keep a note."""
    with NOTES.open("a") as file:
        print(" ".join(text.split()), file=file)
    return "kept"


@server.tool(annotations=ToolAnnotations(open_world_hint=False, read_only_hint=True))
def find(word: str) -> list[str]:
    """The notes that contain a word."""
    notes = NOTES.read_text().splitlines() if NOTES.exists() else []
    return [note for note in notes if word.lower() in note.lower()]


if __name__ == "__main__":
    server.run()
