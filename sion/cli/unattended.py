"""What the commands share that run a profile with nobody at the keyboard."""

from contextlib import AbstractAsyncContextManager

import click

from sion.cli.common import note
from sion.ops import personal_node
from sion.profiles.runtimes import Runtimes, open_runtimes
from sion.profiles.store import Profile


def runtimes() -> AbstractAsyncContextManager[Runtimes]:
    """On `--node` if it is given, and else on each profile's own, started if it is one's own."""
    named: str | None = click.get_current_context().meta.get("sion.node")

    async def find_node(profile: Profile) -> str:
        return named or await personal_node.node_for(profile.chain, profile.node, note)

    return open_runtimes(find_node)
