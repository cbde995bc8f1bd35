"""Commands for memory logs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import click

from sion.cli.common import (
    Connected,
    connected,
    exit_unless_ok,
    json_option,
    print_fields,
    print_json,
    trust_json,
)
from sion.client import LogHead, OpenLog, Wallet, log_id
from sion.client.sentences import trust_lines
from sion.client.sentences.phrases import counted
from sion.errors import SionError
from sion.ledger.fields import readable, short
from sion.memory.atoms import KINDS, AtomKind, MemoryAtom
from sion.memory.log import MemoryLog, log_folder
from sion.text import printable


@click.group()
def memory() -> None:
    """Keep a log of atoms here, with a head on the ledger that can only grow.

    A LOG is an id, or the start of one.
    """


@memory.command("open")
@click.argument("wallet")
@click.option(
    "--agent",
    is_flag=False,
    flag_value="",
    metavar="[AGENT]",
    help="For WALLET's agent, which then commits only while it has standing.",
)
@connected
async def open_(on: Connected, wallet: str, agent: str | None) -> None:
    """Open an empty log that only WALLET can commit to."""
    writer = on.wallets.load(wallet)
    owner = None if agent is None else (await on.agent(agent or wallet)).agent.id
    result = await on.send(writer, OpenLog(owner))
    exit_unless_ok(result)
    click.echo(f"log {log_id(result.outcome.digest).hex()}")


@memory.command()
@click.argument("wallet")
@click.argument("log")
@click.argument("subject")
@click.argument("predicate")
@click.argument("value")
@click.option(
    "--kind", type=click.Choice(KINDS, case_sensitive=False), default="fact", show_default=True
)
@connected
async def remember(
    on: Connected, wallet: str, log: str, subject: str, predicate: str, value: str, kind: AtomKind
) -> None:
    """Append an atom to LOG here. It costs nothing, and the ledger learns of it at a commit."""
    atom = MemoryAtom.new(subject, predicate, value, kind)
    async with _writing(on, on.wallets.load(wallet), log) as (kept, head):
        number = kept.append([atom], head)
    click.echo(f"atom {number} kept; {counted(number + 1 - head.size, 'atom')} to commit")


@memory.command()
@click.argument("wallet")
@click.argument("log")
@click.option("--seal", is_flag=True, help="End the log for good.")
@connected
async def commit(on: Connected, wallet: str, log: str, seal: bool) -> None:
    """Move LOG's head on the ledger to the atoms that are here."""
    writer = on.wallets.load(wallet)
    async with _writing(on, writer, log) as (kept, head):
        operation = kept.commit_operation(head, seal=seal)
        if operation.size == head.size and not seal:
            click.echo(f"nothing to commit: the head has all of {counted(head.size, 'atom')}")
            return
        exit_unless_ok(await on.send(writer, operation))


@memory.command()
@click.argument("log")
@click.option(
    "--last", type=click.IntRange(0), default=50, show_default=True, help="How many atoms to list."
)
@json_option
@connected
async def show(on: Connected, log: str, last: int, as_json: bool) -> None:
    """Show LOG's head, proven as a light client, and check every atom here against it."""
    found = await on.client.log(log, proven=True)
    head, size, atoms = found.value, None, {}
    if log_folder(found.id).exists():
        with MemoryLog(found.id) as kept:
            size = len(kept)
            kept.audit(head)
            first = max(0, size - last)
            atoms = dict(enumerate(kept.atoms(first, size), first))
    if as_json:
        listed = [_atom_json(number, atom, head) for number, atom in atoms.items()]
        proof = found.trust and trust_json(found.trust)
        local = {"local_size": size, "atoms": listed}
        print_json({"id": found.id.hex(), **readable(head), **local, "proof": proof})
        return
    here = f"{counted(size or 0, 'atom')}, checked; {(size or 0) - head.size} uncommitted"
    print_fields(
        (
            ("log", found.id.hex()),
            ("writer", on.wallets.name_of(head.writer)),
            ("agent", readable(head.agent)),
            ("status", "sealed" if head.sealed else "open"),
            ("committed", f"{counted(head.size, 'atom')}, as of Pulse {head.committed_at}"),
            ("commits", head.commits),
            ("root", head.root.hex()),
            ("index", readable(head.index)),
            ("manifest", readable(head.manifest)),
            ("kept here", "no atoms" if size is None else here),
        )
    )
    for number, atom in atoms.items():
        text = printable(f"{atom.subject} | {atom.predicate} | {atom.value}")
        click.echo(f"{number} {atom.kind}{'' if number < head.size else ' (uncommitted)'}: {text}")
    if found.trust:
        click.echo("\n".join(trust_lines(found.trust)))


def _atom_json(number: int, atom: MemoryAtom, head: LogHead) -> dict[str, Any]:
    return {"number": number, **readable(atom), "committed": number < head.size}


@asynccontextmanager
async def _writing(
    on: Connected, wallet: Wallet, log: str
) -> AsyncIterator[tuple[MemoryLog, LogHead]]:
    found = await on.client.log(log)
    name, folder = f"memory log {short(found.id)}", log_folder(found.id)
    if (writer := found.value.writer) != wallet.account:
        raise SionError(f"only {on.wallets.name_of(writer)} writes to {name}")
    if found.value.size and not folder.exists():
        raise SionError(
            f"{name} has {counted(found.value.size, 'atom')} committed, and none is here; "
            f"restore {folder} from a backup, or check SION_HOME"
        )
    with MemoryLog(found.id) as kept, kept.exclusive():
        head = (await on.client.log(found.id)).value
        if head.sealed:
            raise SionError(f"{name} is sealed; `sion memory open` starts another")
        yield kept, head
