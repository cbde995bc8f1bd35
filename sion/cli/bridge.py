"""Commands that have a profile answer on messengers."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from sion.agent.vault import credential
from sion.channels import MESSENGERS, messenger
from sion.channels.adapters import Ability, Messenger
from sion.chat.bridge.options import DEBOUNCE_MS_DEFAULT, PARALLEL_DEFAULT, Busy, Options
from sion.cli.base import node_options
from sion.cli.common import json_option, note, print_json, print_line, run_stoppable, split_lists
from sion.cli.unattended import runtimes
from sion.errors import SionError
from sion.profiles.store import Profiles
from sion.text import printable

_SHARED = (
    click.option("--allow", multiple=True, metavar="CHAT", help="A chat to answer in. Repeat it."),
    click.option(
        "--approvers",
        multiple=True,
        metavar="HANDLE",
        help="Who may decide on calls. Without it, anyone in a chat that is answered.",
    ),
    click.option("--pairing", is_flag=True, help="Give strangers who write directly a code."),
    click.option("--require-mention", is_flag=True, help="In groups, answer only when addressed."),
    click.option(
        "--busy",
        type=click.Choice([each.value for each in Busy], case_sensitive=False),
        default=Busy.STEER.value,
        help="What becomes of a message that comes during a run.",
    ),
    click.option(
        "--debounce",
        default=DEBOUNCE_MS_DEFAULT,
        type=click.IntRange(0, 60_000),
        metavar="MS",
        help="Messages that come closer together than this are one turn.",
    ),
    click.option(
        "--parallel",
        default=PARALLEL_DEFAULT,
        type=click.IntRange(1, 1000),
        help="How many conversations run at once on a messenger.",
    ),
    click.option("--work", is_flag=True, help="Also run the profile's work, on the same accounts."),
    click.option("--once", is_flag=True, help="Answer what is waiting, and stop."),
)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED):
        command = option(command)
    return command


@click.command(context_settings={"show_default": True})
@click.argument("profile", required=False)
@click.option(
    "--via",
    multiple=True,
    metavar="MESSENGER",
    help=f"One of {', '.join(MESSENGERS)}. With several, write MESSENGER:CHAT and "
    "MESSENGER:HANDLE.",
)
@_shared_options
@click.option("--list", "lists", is_flag=True, help="Show each messenger and its settings.")
@json_option
@node_options
def bridge(
    profile: str | None, via: Sequence[str], lists: bool, as_json: bool, **chosen: Any
) -> None:
    """Have PROFILE answer people on messengers."""
    if lists and not (profile or via):
        _list(as_json)
    elif lists or as_json or not (profile and via):
        raise click.UsageError("Give PROFILE and --via MESSENGER, or else --list [--json].")
    else:
        _run(profile, split_lists(via, "--via"), **chosen)


@click.command(context_settings={"show_default": True})
@click.argument("profile")
@_shared_options
@node_options
def telegram(profile: str, **chosen: Any) -> None:
    """Have PROFILE answer people on Telegram. It is `bridge --via telegram`."""
    _run(profile, ["telegram"], **chosen)


def _run(
    profile: str,
    via: Sequence[str],
    *,
    allow: Sequence[str],
    approvers: Sequence[str],
    pairing: bool,
    require_mention: bool,
    busy: str,
    debounce: int,
    parallel: int,
    work: bool,
    once: bool,
) -> None:
    from sion.ops.bridges import Voice, run_bridges

    messengers = {each.name: each for each in map(messenger, via)}
    chats = _by_messenger(allow, list(messengers), "--allow")
    handles = _by_messenger(approvers, list(messengers), "--approvers")
    bridges = {}
    for name, declared in messengers.items():
        if not (chats[name] or pairing):
            raise SionError(
                f"nobody would be answered on {declared.title}; give --pairing, or --allow "
                f"{name}:CHAT with {declared.chat_form}"
            )
        bridges[name] = Options(
            allow=frozenset(map(declared.parse_chat, chats[name])),
            approvers=frozenset(handles[name]) if approvers else None,
            pairing=pairing,
            require_mention=require_mention,
            busy=Busy(busy),
            debounce_seconds=debounce / 1000,
            parallel=parallel,
        )
    loaded = Profiles().load(profile)
    voice = Voice(print_line, note, lambda why: click.echo(f"error: {printable(why)}", err=True))

    async def serve() -> bool:
        async with runtimes() as opened:
            return await run_bridges(opened, loaded, bridges, voice, with_runner=work, once=once)

    if not run_stoppable(serve()):
        sys.exit(1)


def _by_messenger(lists: Sequence[str], names: Sequence[str], option: str) -> dict[str, list[str]]:
    """One name may be two people on two messengers, so with several each item says its own."""
    found: dict[str, list[str]] = {name: [] for name in names}
    for item in split_lists(lists, option) if lists else ():
        name, colon, rest = item.partition(":")
        if colon and (name := name.lower()) in MESSENGERS:
            if name not in found:
                raise SionError(f"{option} names something on {name}; add --via {name}")
            if not rest:
                raise SionError(f"{option} has nothing after `{name}:`; write it with no space")
            found[name].append(rest)
        elif len(names) == 1:
            found[names[0]].append(item)
        else:
            raise SionError(
                f"with several messengers, start each item of {option} with its own: {names[0]}:…"
            )
    return found


def _list(as_json: bool) -> None:
    described = [_described(messenger(name)) for name in MESSENGERS]
    if as_json:
        print_json(described)
        return
    for each in described:
        click.echo(f"{each['name']} ({each['title']})")
        for variable in each["variables"]:
            state = "set" if variable["set"] else "not set" if variable["required"] else "optional"
            click.echo(f"  {variable['name']} [{state}]: {variable['about']}")
        click.echo(f"  a chat: {each['chat']}")
        click.echo(f"  can: {', '.join(each['abilities']) or 'only text'}")
        click.echo(f"  tested against: {each['tested_against']}")


def _described(declared: Messenger) -> dict[str, Any]:
    variables = [
        {
            "name": each.name,
            "about": each.about,
            "required": each.default is None,
            "set": bool((credential(each.name) or "").strip()),
        }
        for each in declared.variables
    ]
    abilities = (name for name, each in Ability.__members__.items() if each & declared.abilities)
    return {
        "name": declared.name,
        "title": declared.title,
        "variables": variables,
        "chat": declared.chat_form,
        "abilities": [name.lower().replace("_", " ") for name in abilities],
        "tested_against": declared.tested_against,
    }
