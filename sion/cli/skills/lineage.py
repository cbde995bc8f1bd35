"""`sion skill lineage`."""

import click

from sion.cli.common import Connected, connected, json_option, print_ascii_json, print_lines
from sion.skills.promotion.lineage import lineage
from sion.skills.supply.registry import find_release


@click.command("lineage")
@click.argument("release")
@json_option
@connected
async def lineage_(on: Connected, release: str, as_json: bool) -> None:
    """Show RELEASE and each version before it, with its bonds, audits and evidence, proven."""
    steps = lineage(on.client, await find_release(on.client, on.wallets, release))
    if as_json:
        print_ascii_json([step.as_json() async for step in steps])
        return
    async for step in steps:
        print_lines(step.lines(on.wallets.name_of))
