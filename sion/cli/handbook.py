"""The command that shows which handbook pages a profile works from."""

import sys

import click

from sion.cli.base import node_options
from sion.cli.common import json_option, print_ascii_json
from sion.memory.handbook import handbook_folder, role_of, role_page
from sion.profiles.store import Profiles
from sion.text import printable


@click.command()
@click.argument("profile")
@json_option
@node_options
def handbook(profile: str, as_json: bool) -> None:
    """List the pages that PROFILE's role page carries. It fails if one cannot be read."""
    loaded = Profiles().load(profile)
    pages, faults = role_of(loaded.name, loaded.settings.workspace)
    if as_json:
        print_ascii_json({"pages": [page._asdict() for page in pages], "faults": faults})
    elif pages or faults:
        for page in pages:
            click.echo(printable(f"{page.name}  {len(page.text.encode())} bytes"))
    else:
        click.echo(f"no role page; write {handbook_folder() / role_page(loaded.name)}")
    for fault in faults:
        click.echo(f"error: {printable(fault)}", err=True)
    if faults:
        sys.exit(1)
