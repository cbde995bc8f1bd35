"""The command that shows and clears what a workspace remembers as outside content."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import click
import uvloop

from sion.agent.tools import CallFailed
from sion.agent.workspace import Workspace
from sion.cli.base import node_options
from sion.cli.common import json_option, print_ascii_json
from sion.errors import SionError
from sion.text import printable


@click.command()
@click.argument("workspace", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--clear",
    multiple=True,
    metavar="PATH",
    help="Vouch for this file or folder of the workspace, or with '.' for all.",
)
@json_option
@node_options
def marks(workspace: Path, clear: Sequence[str], as_json: bool) -> None:
    """List the files in WORKSPACE that taint a session because of who or what wrote them.

    Those in downloads/, inbox/ and --outside always do, and are not listed.
    """
    opened = Workspace(workspace)

    async def forget() -> None:
        async with opened.memory.turn():
            await asyncio.to_thread(opened.memory.forget, list(map(opened.tree.locate, clear)))

    if clear:
        try:
            uvloop.run(forget())
        except CallFailed as failure:
            raise SionError(str(failure)) from None
    paths = sorted(opened.memory.load().outside)
    if as_json:
        print_ascii_json(paths)
    else:
        click.echo("\n".join(map(printable, paths)) or "no file is remembered as outside content")
