"""Commands that run an agent's sessions."""

import getpass
import json
import os
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
import uvloop

from sion.agent import journal
from sion.agent.events import Event, transcript_line
from sion.agent.loop import TURNS_MAX_DEFAULT
from sion.agent.models import open_model
from sion.agent.policy import LEVEL_DEFAULT, Level
from sion.agent.runtime import Answer, Approve, Decline, Runtime, Say, open_runtime
from sion.agent.sessions import SessionRecord, SessionStore, Status
from sion.agent.text import printable, read_text
from sion.cli.base import node_options
from sion.cli.common import Connected, connected, json_option
from sion.errors import SionError

TASK_SHOWN_MAX = 60
TURNS_MAX = 100_000


@click.command(context_settings={"show_default": True})
@click.argument("wallet")
@click.argument("agent")
@click.option("--task", required=True, help="What to do, in words.")
@click.option("--model", "models", required=True, multiple=True, metavar="script:FILE")
@click.option(
    "--autonomy",
    type=click.Choice(Level, case_sensitive=False),
    default=LEVEL_DEFAULT.value,
    metavar="L0..L6",
    help="L0 calls no tools, L1 to L4 never pay, L5 asks before it pays, and L6 does not ask.",
)
@click.option(
    "--max-turns",
    type=click.IntRange(1, TURNS_MAX),
    default=TURNS_MAX_DEFAULT,
    help="The most replies of the model in one run.",
)
@click.option("--system", type=Path, metavar="FILE", help="Instructions for the system prompt.")
@connected
async def run(
    on: Connected,
    wallet: str,
    agent: str,
    task: str,
    models: Sequence[str],
    autonomy: Level,
    max_turns: int,
    system: Path | None,
) -> None:
    """Start a session in which a model works on a task as AGENT. WALLET is the agent's own."""
    if len(models) > 1:
        raise click.UsageError("Give --model once.")
    model = open_model(models[0])
    instructions = read_text(system, "the system prompt") if system else None
    signing, identifier = on.wallets.load(wallet), (await on.agent(agent)).agent.id
    async with open_runtime(on.client, on.wallets) as runtime:
        record = await runtime.start(
            signing,
            identifier,
            task,
            model,
            _print_event,
            level=autonomy,
            turns_max=max_turns,
            instructions=instructions,
        )
        await _finish(runtime, record)


@click.command("continue")
@click.argument("session")
@click.option("--approve", is_flag=True, help="Run the call that waits for approval.")
@click.option("--decline", metavar="WHY", help="Tell the model why that call may not run.")
@click.option("--request", metavar="ID", help="Decide only if this is the request that waits.")
@click.option("--say", metavar="TEXT", help="Write to the model. No waiting call runs.")
@connected
async def continue_(
    on: Connected,
    session: str,
    approve: bool,
    decline: str | None,
    request: str | None,
    say: str | None,
) -> None:
    """Go on with SESSION, given by its id or the start of it.

    With no option, it goes on from its last stored step: after a crash, or out of turns.
    """
    if approve + (decline is not None) + (say is not None) > 1:
        raise click.UsageError("Give only one of --approve, --decline and --say.")
    answer: Answer | None = None
    if approve:
        answer = Approve(_person(), request)
    elif decline is not None:
        answer = Decline(_person(), decline, request)
    elif request is not None:
        raise click.UsageError("--request goes with --approve or --decline.")
    elif say is not None:
        answer = Say(say)
    async with open_runtime(on.client, on.wallets) as runtime:
        await _finish(runtime, await runtime.resume(session, _print_event, answer))


@click.command()
@json_option
@node_options
def sessions(as_json: bool) -> None:
    """List this machine's sessions, newest first."""

    async def read() -> list[SessionRecord]:
        async with SessionStore.open() as store:
            return await store.sessions()

    records = uvloop.run(read())
    if as_json:
        _print_json(records)
        return
    for record in records:
        task = printable(" ".join(record.task.split())[:TASK_SHOWN_MAX].rstrip())
        click.echo(f"{record.id}  {record.wallet}  {record.status}  {task}")


@click.command()
@click.argument("session")
@click.argument("key", required=False)
@click.option(
    "--done", metavar="WHAT", help="It had its effect. The model gets WHAT as its result."
)
@click.option("--not-done", is_flag=True, help="It had none and never will, so it may run again.")
@json_option
@node_options
def settle(session: str, key: str | None, done: str | None, not_done: bool, as_json: bool) -> None:
    """Say what came of SESSION's call whose key starts with KEY.

    Without KEY, list the calls whose outcome is unknown. Your word is not checked, so look a
    payment up with `sion tx` first.
    """
    if (done is not None) + not_done != (key is not None):
        raise click.UsageError("Give KEY with one of --done WHAT and --not-done, or none of them.")

    async def act() -> list[journal.Entry]:
        async with SessionStore.open() as store:
            if key is None:
                return await journal.Journal(store, (await store.find(session)).id).unknown()
            async with store.take(session) as held:
                return [await journal.settle(held, key, done, _person())]

    entries = uvloop.run(act())
    state = "unknown" if key is None else "not done" if not_done else "done"
    if as_json:
        _print_json([_entry_json(entry) | {"state": state} for entry in entries])
        return
    for entry in entries:
        lead = f"  ({entry.lead})" if entry.lead else ""
        click.echo(printable(f"{entry.key}  {state}  {entry.call.text}{lead}"))
    if not entries:
        click.echo("no call's outcome is unknown")


def _entry_json(entry: journal.Entry) -> dict[str, object]:
    call = entry.call
    return {"key": entry.key, "tool": call.tool, "input": call.input, "lead": entry.lead}


def _print_event(event: Event) -> None:
    click.echo(transcript_line(event))


def _print_json(value: object) -> None:
    # All ASCII, so that nothing a model wrote can steer the terminal.
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


async def _finish(runtime: Runtime, record: SessionRecord) -> None:
    if await journal.Journal(runtime.store, record.id).unknown():
        note = f"note: a call's outcome is unknown; see `sion agent settle {record.id}`"
        click.echo(note, err=True)
    if record.status is Status.OUT_OF_TURNS:
        raise SionError(f"the run is out of turns; `sion agent continue {record.id}` gives it more")


def _person() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return f"cli:{os.getuid()}"
