"""What the commands share that run a profile with nobody at the keyboard."""

import math
from contextlib import AbstractAsyncContextManager

import click

from sion.cli.common import note
from sion.ops import personal_node
from sion.profiles.runtimes import FindNode, Runtimes, open_runtimes
from sion.profiles.store import Profile


class PollSeconds(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(1, 86_400)

    def convert(
        self, value: float, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail("it is not a number.", param, ctx)  # and so lies outside no range
        return seconds


def runtimes() -> AbstractAsyncContextManager[Runtimes]:
    return open_runtimes(node_finder())


def node_finder() -> FindNode:
    """Gives `--node` if it is given, and else each profile's own, started if it is one's own."""
    named: str | None = click.get_current_context().meta.get("sion.node")

    async def find_node(profile: Profile) -> str:
        return named or await personal_node.node_for(profile.chain, profile.node, note)

    return find_node
