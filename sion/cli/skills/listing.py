"""The commands that list an agent's skills, and that clear a session's mark from one."""

from collections.abc import Sequence
from pathlib import Path

import click

from sion.cli.base import node_options
from sion.cli.common import Connected, connected, json_option, print_ascii_json, print_lines
from sion.profiles.store import Profiles
from sion.skills.sources import own_skills
from sion.skills.use import overview
from sion.skills.use.folders import load
from sion.store.files import expanded


@click.command("list")
@click.argument("agent", required=False)
@click.option(
    "--skills",
    "given",
    multiple=True,
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False),
    help="A folder of skills, or one skill's folder.",
)
@json_option
@node_options
def list_(agent: str | None, given: Sequence[str], as_json: bool) -> None:
    """List skills with where each came from, and every fault and warning.

    AGENT is an agent or a profile. With neither it nor --skills, it is the default profile.
    """
    folders = [expanded(each).absolute() for each in given]
    profiles = Profiles()
    name = agent or (None if given else profiles.default_name())
    if name in profiles.names():
        profile = profiles.load(name)
        folders += [*map(Path, profile.settings.skills), own_skills(profile.agent)]
    elif agent:

        @connected
        async def add_own(on: Connected, /) -> None:
            folders.append(own_skills((await on.agent(agent)).agent.id.hex()))

        add_own()
    elif not given:
        raise click.UsageError("Give an AGENT, or --skills DIR.")
    shown = overview.Overview.of(load(folders))
    if as_json:
        print_ascii_json(shown)
    else:
        print_lines(shown.lines())


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@node_options
def unmark(folder: Path) -> None:
    """Clear the mark from a skill that a tainted or confidential session wrote.

    Read its SKILL.md first: from now on it counts as your own word.
    """
    cleared = overview.clear_mark(folder)
    print_lines([f"{folder} is no longer marked" if cleared else f"{folder} was not marked"])
