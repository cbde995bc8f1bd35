"""Kills a node with SIGKILL at seeded moments, under load and while it starts.

Whenever it is up again, every answered transaction must be there once with its outcome, those in
doubt are sent again, and the budget must add up. At the end `sion node check` must pass.
"""

import asyncio
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import astuple
from pathlib import Path
from secrets import randbelow

import click
import uvloop

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from sion.client import Client
from sion.errors import SionError
from sion.ledger.chain import Limits
from tests.commands import SION, devnet_process
from tests.node.kill_rig import PAYMENTS_A_BATCH, Payer
from tools import kills_node

SMALL = [Limits(20_000, 3, 30_000), Limits(200_000, 20, 300_000)]
AIMS = {"load": 7, "checkpoint": 4, "merge": 4, "opening": 2, "replay": 3}
"""What a kill waits for, and how often. One whose moment never comes falls under load."""
AIM_SECONDS = 3


class Run:
    def __init__(self, folder, seed):
        self.chain, self.flags = folder / "chain", folder / "activities"
        self.chance, self.payer = random.Random(seed), Payer(seed)
        self.hits = Counter()

    def program(self, limits):
        self.flags.write_bytes(bytes(len(kills_node.ACTIVITIES)))
        return [sys.executable, kills_node.__file__, self.flags, *map(str, astuple(limits))]

    def activities(self):
        flags = zip(kills_node.ACTIVITIES, self.flags.read_bytes(), strict=True)
        return [name for name, flag in flags if flag]

    def wait_for(self, activity, delay_seconds, given_up):
        while activity not in self.activities() and not given_up():
            time.sleep(0.0002)
        time.sleep(delay_seconds)

    async def kill_once(self):
        chance = self.chance
        (aim,) = chance.choices(list(AIMS), list(AIMS.values()))
        is_small = aim in ("checkpoint", "merge") or chance.random() < 0.3
        program = self.program(chance.choice(SMALL) if is_small else Limits())
        seconds, delay_seconds = chance.uniform(0.05, 0.6), chance.expovariate(1000)
        if aim in ("opening", "replay"):
            self.kill_while_starting(program, aim, 5 * delay_seconds)
            self.hits.update(["start-up", *set(self.activities()) - {"opening"}])
        else:
            await self.kill_under_load(program, aim, seconds, delay_seconds)
            self.hits.update(["load", *self.activities()])

    def kill_while_starting(self, program, aim, delay_seconds):
        command = [*program, "devnet", "--data-dir", self.chain, "--api", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as node:

            def has_ended():
                return node.poll() is not None

            self.wait_for("opening", 0, has_ended)
            self.wait_for(aim, delay_seconds, lambda: "opening" not in self.activities())
            node.kill()
        assert node.returncode == -signal.SIGKILL, f"the node ended itself with {node.returncode}"

    async def kill_under_load(self, program, aim, seconds, delay_seconds):
        def aim_and_kill():
            time.sleep(seconds)
            end = time.monotonic() + AIM_SECONDS * (aim != "load")
            self.wait_for(aim, delay_seconds, lambda: time.monotonic() >= end)
            return node.stop(signal.SIGKILL)

        with devnet_process(self.chain, program=program) as node:
            async with Client(node.url, patience_seconds=0) as client:
                await self.payer.check_exactly_once(client)
                ending, _ = await asyncio.gather(
                    asyncio.to_thread(aim_and_kill), self.payer.pay_until_it_stops(client, 8)
                )
        assert ending == (-signal.SIGKILL, ""), f"the node ended with {ending}"

    async def run(self, kills):
        with devnet_process(self.chain, "--manual-clock") as node:
            async with Client(node.url) as client:
                await self.payer.register(client)
        for number in range(1, kills + 1):
            await self.kill_once()
            if number % 20 == 0:
                click.echo(f"{number} kills")
        with devnet_process(self.chain) as node:
            async with Client(node.url) as client:
                await self.payer.check_exactly_once(client, everything=True)
            assert node.stop() == (0, ""), "the node did not stop cleanly"

    def check_folder(self):
        command = [*SION, "node", "check", self.chain, "--replay"]
        checked = subprocess.run(command, capture_output=True, text=True)
        assert checked.returncode == 0, f"`sion node check` says {checked.stdout}{checked.stderr}"

    def summary(self):
        hits, payer = self.hits, self.payer
        return (
            f"{hits['load']} kills under load and {hits['start-up']} during start-up; of them "
            f"{hits['replay']} in a replay, {hits['checkpoint']} in a checkpoint and "
            f"{hits['merge']} in a merge\n"
            f"{len(payer.answered) * (PAYMENTS_A_BATCH + 1):,} transactions answered; "
            f"{payer.doubts} batches in doubt, of which {payer.doubts_that_had_run} had run"
        )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", type=int, help="Decides the moments.  [default: a new one]")
@click.option("--kills", type=click.IntRange(1), default=200)
def main(seed, kills):
    seed = randbelow(1_000_000) if seed is None else seed
    folder = Path(tempfile.mkdtemp(prefix=f"sion-kills-{seed}-"))
    run = Run(folder, seed)
    try:
        uvloop.run(run.run(kills))
        run.check_folder()
    except (AssertionError, SionError) as error:
        click.echo(f"{run.summary()}\nVIOLATION: {error}\nseed {seed}: the chain is in {folder}")
        sys.exit(1)
    shutil.rmtree(folder)
    click.echo(f"{run.summary()}\nseed {seed}: no violations")


if __name__ == "__main__":
    main()
