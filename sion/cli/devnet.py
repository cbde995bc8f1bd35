"""Commands that run a devnet and move its clock."""

import asyncio
import ctypes
import platform
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
import uvloop

from sion import api
from sion.addresses import is_loopback
from sion.cli.common import Connected, connected
from sion.client.own_node import chain_folder
from sion.client.units import parse_duration_ms, parse_pulses
from sion.client.wallets import WalletError, Wallets
from sion.errors import SionError
from sion.ledger.devnet import PEOPLE, PERSON_BALANCE
from sion.ledger.money import format_usd
from sion.ledger.validators import VALIDATORS_MAX
from sion.ops import personal_node
from sion.store.files import expanded

if TYPE_CHECKING:
    from sion.node.devnet import Settings

_EXPOSE = "--expose-open-faucet-and-keys"
_M_ARENA_MAX = -8
_PULSE_MS_MAX = 86_400_000


@click.command()
@click.option("--validators", type=click.IntRange(1, VALIDATORS_MAX), help="[default: 4]")
@click.option("--pulse", metavar="TIME", help="The length of a Pulse.  [default: 10s]")
@click.option("--manual-clock", is_flag=True, help="Let time pass only with `sion advance`.")
@click.option("--data-dir", type=click.Path(path_type=Path), help="[default: $SION_HOME/chain]")
@click.option(
    "--api",
    "address",
    default=f"127.0.0.1:{api.DEFAULT_PORT}",
    metavar="HOST:PORT",
    show_default=True,
    help="Where to listen. Port 0 takes any free one.",
)
@click.option(
    _EXPOSE,
    "exposed",
    is_flag=True,
    help="Allow --api beyond loopback, where anyone can take money and fill the disk.",
)
@click.option(
    "--verifier",
    type=click.Choice(["native", "liboqs"], case_sensitive=False),
    default="native",
    show_default=True,
    help="Whose code verifies signatures.",
)
@click.option("--cross-check", is_flag=True, help="Verify with both, and stop if they disagree.")
@click.option("--stop", is_flag=True, help="Stop the chain's node, as one in the background.")
def devnet(
    validators: int | None,
    pulse: str | None,
    manual_clock: bool,
    data_dir: Path | None,
    address: str,
    exposed: bool,
    verifier: str,
    cross_check: bool,
    stop: bool,
) -> None:
    """Run a chain in one process, with an open faucet and the accounts alice, bob and carol.

    The chain is kept across restarts, with the validators, Pulse and clock that it began with.
    """
    folder = expanded(data_dir or chain_folder())
    if stop:
        process = personal_node.stop(folder)
        click.echo(f"stopped the node, process {process}" if process else f"no node has {folder}")
        return
    from sion.node.devnet import Settings

    host, port = parse_address(address)
    if not (exposed or is_loopback(host)):
        raise SionError(
            f"{host} is beyond loopback, and anyone who reaches a devnet can use its faucet and "
            f"its well-known keys; if that is meant, add {_EXPOSE}"
        )
    pulse_ms = None if pulse is None else parse_duration_ms(pulse)
    if pulse_ms and pulse_ms > _PULSE_MS_MAX:
        raise SionError(f"a Pulse of {pulse} is too long; the most is a day")
    settings = Settings(validators, pulse_ms, manual_clock or None, verifier, cross_check)
    # The stages' threads need the GIL briefly and often, and by default wait 5 ms for it.
    sys.setswitchinterval(0.0005)
    if platform.libc_ver()[0] == "glibc":
        # With a heap for each thread, what one stage frees is of no use to the next.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    uvloop.run(_serve(folder, settings, host, port))


async def _serve(folder: Path, settings: "Settings", host: str, port: int) -> None:
    from sion.node.devnet import serve_devnet

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # What this machine calls its accounts is told to nobody beyond it.
    names = _wallet_account if is_loopback(host) else None
    async with (
        serve_devnet(folder, settings, host, port, names) as node,
        personal_node.serving(folder, node.url),
    ):
        chain = node.engine.chain
        click.echo(f"chain {chain.domains.chain_id.hex()}")
        click.echo(f"kept in {folder}, at height {chain.head.height} and Pulse {node.engine.pulse}")
        click.echo(f"{', '.join(PEOPLE)} began with {format_usd(PERSON_BALANCE)} USD each")
        click.echo(f"listening on {node.url}")
        await node.run_until(stop)
    click.echo(f"stopped at height {chain.head.height}")


@click.command()
@click.argument("pulses")
@connected
async def advance(on: Connected, pulses: str) -> None:
    """Move a manual clock on by PULSES, or by a time such as 2h."""
    count = parse_pulses(pulses, (await on.client.status()).pulse_ms)
    if not 1 <= count <= api.ADVANCE_PULSES_MAX:
        raise SionError(f"advance by 1 to {api.ADVANCE_PULSES_MAX} Pulses, not {count}")
    click.echo(f"Pulse {(await on.client.advance(count)).pulse}")


def _wallet_account(name: str) -> bytes | None:
    try:
        return Wallets(devnet=True).account(name)
    except WalletError:
        return None


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.strip().removeprefix("http://").rstrip("/").rpartition(":")
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise SionError(f"{text!r} is not an address; write it like 127.0.0.1:{api.DEFAULT_PORT}")
    return host.strip("[]") or "127.0.0.1", int(port)
