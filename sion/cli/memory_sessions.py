"""`sion memory sessions`. What it alone needs loads when it runs."""

from collections.abc import Sequence

import click

from sion.cli.common import (
    Connected,
    connected,
    json_option,
    print_ascii_json,
    print_lines,
)
from sion.errors import SionError
from sion.memory.access import open_memory


@click.command()
@click.argument("log")
@click.argument("words", nargs=-1, required=True)
@json_option
@connected
async def sessions(on: Connected, log: str, words: Sequence[str], as_json: bool) -> None:
    """Search the sessions of LOG's agent, and check each hit against its episode."""
    from sion.agent.sessions import SessionStore
    from sion.memory import transcripts

    async with open_memory(on.client, log) as memory, SessionStore.open() as store:
        head = await memory.head()
        if (agent := head.agent or (await on.client.account(head.writer)).agent) is None:
            raise SionError(f"{memory.name} is no agent's, so it has no sessions")
        hits = await transcripts.search(store, memory, agent.hex(), " ".join(words))
    if as_json:
        print_ascii_json(hits)
        return
    print_lines([line for hit in hits for line in hit.lines()] or ["nothing fits"])
