"""The command that serves the account's agents over HTTP."""

import asyncio

import click

from sion.cli.account import stored_account
from sion.cli.base import node_options
from sion.cli.common import note
from sion.cli.devnet import parse_address
from sion.cli.members import with_agents
from sion.server.agents import Agents
from sion.server.app import ADDRESS_DEFAULT, serving


@click.command(context_settings={"show_default": True})
@click.option(
    "--listen", default=ADDRESS_DEFAULT, metavar="HOST:PORT", help="Port 0 takes a free one."
)
@node_options
def serve(listen: str) -> None:
    """Serve the agents' memories to the account's members, over plain HTTP."""
    address, account = parse_address(listen), stored_account()

    async def until_stopped(agents: Agents) -> None:
        async with serving(agents, *address) as url:
            click.echo(f"serving {url}/v1/accounts/{account.id}")
            if not account.members:
                note("nobody has a token yet; `sion account add NAME` prints one")
            await asyncio.Event().wait()

    with_agents(until_stopped)
