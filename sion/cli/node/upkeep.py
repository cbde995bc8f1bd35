"""Commands that back up, restore and check a node's folder."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from sion.cli.common import json_option, note, print_fields, print_json
from sion.cli.node.options import PATH
from sion.ledger.money import format_usd
from sion.ops.upkeep import backups, checking, restoring
from sion.ops.upkeep.folders import SEED, default_folder
from sion.ops.upkeep.manifest import Manifest

_DEFAULT = "[default: $SION_HOME/node if it exists, or else $SION_HOME/chain]"


@click.command()
@click.argument("destination", metavar="DEST", type=PATH)
@click.option("--data-dir", type=PATH, help=f"The node's folder.  {_DEFAULT}")
@json_option
def backup(destination: Path, data_dir: Path | None, as_json: bool) -> None:
    """Copy a node's chain to the new or empty folder DEST. The node may be running.

    The copy holds every transaction that was answered before the command began.
    """
    with _tidying_up():
        manifest = backups.back_up(data_dir or default_folder(), destination)
    _show(_fields(manifest) | {"backup": str(destination), "bytes": manifest.size}, as_json)
    if manifest.solo:
        note(f"it holds {SEED}, the secret behind this devnet's validators, so keep it private")
    else:
        note("it holds no keys and not `signed`; keep your own copy of a validator's keys/")


@click.command()
@click.argument("source", metavar="BACKUP", type=PATH)
@click.option(
    "--data-dir",
    type=PATH,
    help="The node's folder.  [default: $SION_HOME/node, or $SION_HOME/chain for a solo devnet's]",
)
@click.option(
    restoring.GO_BACK,
    "go_back",
    is_flag=True,
    help="Take a solo devnet back, losing what it answered after the backup.",
)
@json_option
def restore(source: Path, data_dir: Path | None, go_back: bool, as_json: bool) -> None:
    """Put the chain in BACKUP into a stopped node's folder, or a new one.

    The chain that was there is kept aside. A validator's keys, and its record of what it has
    signed, stay as they are.
    """
    with _tidying_up():
        done = restoring.restore(source, data_dir, go_back=go_back)
    folder, replaced = done.folder, done.replaced and str(done.replaced)
    _show(_fields(done.manifest) | {"folder": str(folder.path), "replaced": replaced}, as_json)
    if replaced:
        note(f"delete {replaced} once the node runs well")
    if folder.solo and (done.went_back or not replaced):
        note("a client that has seen a later block of this chain needs `sion verify --forget`")
    if not (folder.solo or folder.node.keys.exists()):
        note(
            f"a backup has no keys. For a validator, put your own copy back as {folder.node.keys}, "
            "and make sure that it runs nowhere else"
        )


@click.command()
@click.argument("path", metavar="[FOLDER]", type=PATH, required=False)
@click.option("--data-dir", type=PATH, help=f"The same as FOLDER.  {_DEFAULT}")
@click.option("--replay", is_flag=True, help="Also run every block again, from genesis.")
@json_option
def check(path: Path | None, data_dir: Path | None, replay: bool, as_json: bool) -> None:
    """Recompute the roots, indexes and supply of a node's FOLDER, or of a backup.

    The node may be running. It works on a copy, which needs as much room under $TMPDIR, or else
    /var/tmp. It exits with 1 at the first damage.
    """
    if path and data_dir:
        raise click.UsageError("Name the folder once: as FOLDER, or with --data-dir.")
    folder = path or data_dir or default_folder()
    with _tidying_up():
        checked = checking.check(folder, replay=replay)
    if as_json:
        print_json(asdict(checked))
        return
    blocks = f"{checked.blocks:,}, of which {checked.blocks_run:,} were run again"
    if checked.first_height:
        blocks += f"; those before {checked.first_height:,} are only headers, from a snapshot"
    print_fields(
        [
            ("chain", checked.chain_id),
            ("height", checked.height),
            ("header", checked.header),
            ("blocks", blocks),
            ("transactions", f"{checked.transactions:,}"),
            ("certificates", checked.certificates or None),
            ("objects", f"{checked.objects:,}"),
            ("state root", checked.state_root),
            ("supply", f"{format_usd(checked.supply)} USD, as at genesis"),
        ]
    )
    click.echo(f"{folder} is sound")


def _fields(manifest: Manifest) -> dict[str, Any]:
    return {"chain_id": manifest.chain_id, "height": manifest.height, "header": manifest.header}


def _show(fields: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(fields)
    else:
        print_fields((name.removesuffix("_id"), value) for name, value in fields.items())


@contextmanager
def _tidying_up() -> Iterator[None]:
    """Lets SIGTERM and SIGHUP unwind as Ctrl-C does, so that no large copy is left behind."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGTERM, signal.SIGHUP] if is_main else []
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
