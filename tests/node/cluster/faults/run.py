"""A fault run: a cluster under load goes through a schedule's episodes, and is then judged."""

import asyncio
import time
from collections import Counter

from sion.cancelling import first_of
from sion.errors import SionError
from sion.ledger.transactions import VALIDITY_PULSES_MAX
from tests.node.cluster.faults import checks
from tests.node.cluster.faults.cluster import VALIDATORS, Cluster, Stuck, until
from tests.node.cluster.faults.ending import read_ending
from tests.node.cluster.faults.injecting import Damage, Injector
from tests.node.cluster.faults.record import Record, now_ms
from tests.node.cluster.faults.traffic import Traffic

STALL_MS = 8000
"""A longer stall is told of. It is no violation, since the machine may just be busy."""


class FaultRun:
    """A seed fixes the faults. The machine's timing still differs from run to run."""

    def __init__(self, folder, seed, rate, tell):
        self._folder, self._seed, self._rate, self._tell = folder, seed, rate, tell
        self.record, self.ending = Record(), None
        self._damage = Damage()

    async def run(self, episodes, seconds=None):
        """No episode begins after `seconds`. Returns the violations."""
        # The agents' charters last for as many Pulses as a transaction can.
        pulse_ms = max(1000, round(2000 * (seconds or 0) / VALIDITY_PULSES_MAX))
        found = self.record.violations
        async with Cluster.running(self._folder, pulse_ms) as self._cluster:
            self._traffic = Traffic(self._cluster, self.record, self._seed, self._rate)
            try:
                async with self._traffic.flowing():
                    await first_of(self._go_through(episodes, seconds), self._watch())
                self._note_crashes()
                self.ending = await read_ending(self._cluster, self._traffic)
                found += checks.violations(self.record, self.ending)
            except* (Stuck, SionError) as errors:
                found += map(str, _leaves(errors))
                found += checks.bad_lines(map(self._cluster.log, VALIDATORS))
        return found

    def summary(self):
        record, payments = self.record, self.record.payments
        answered = [each.answers[0] for each in payments.values() if each.answers]
        doubted = {digest for digest, x in payments.items() if not (x.answers or x.untaken)}
        blocks = self.ending.blocks if self.ending else []
        ran = sum(each.outcome.digest in doubted for block in blocks for each in block.results)
        kinds = sorted(Counter(each.kind for each in record.faults).items())
        shown, failed = sum(x.took_effect for x in record.faults), sum(not x.ok for x in answered)
        return [
            f"faults: {len(record.faults)}, of which {shown} were seen to take effect "
            f"({', '.join(f'{count} {kind}' for kind, count in kinds)})",
            f"payments: {len(answered)} acknowledged ({failed} as failed), "
            f"{len(doubted)} in doubt ({ran} of them ran), "
            f"{sum(each.untaken for each in payments.values())} not taken",
            f"blocks: {len(blocks)}; certificates sampled: {len(record.sightings)}; "
            f"proven reads: {record.proven_reads}",
            f"longest stall with a quorum: {max(record.stalls_ms, default=0) / 1000:.1f} s",
        ]

    async def _go_through(self, episodes, seconds):
        started = time.monotonic()
        await self._until_paid()
        for episode in episodes:
            if episode.settles:
                await self._settle()
            if seconds and time.monotonic() - started > seconds:
                return
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._inject(x, episode)) for x in episode.faults]
            await self._until_paid()
            for task in tasks:
                task.result().paid_after = True

    async def _settle(self):
        since_ms = now_ms()
        await self._cluster.until_ready()
        if (took_ms := now_ms() - since_ms) > STALL_MS:
            self._tell(f"SLOW: all four were ready only after {took_ms / 1000:.1f} s")

    async def _inject(self, fault, episode):
        await asyncio.sleep(fault.delay_seconds)
        injector = Injector(self._cluster, self._traffic, self.record, self._damage, fault, episode)
        self._tell(f"{fault}")
        await injector.run()
        self._tell(f"  over: {fault}")
        return injector.injected

    async def _until_paid(self):
        since_ms = now_ms()

        async def is_paid():
            return self._traffic.answered_sent_ms > since_ms

        await until(is_paid, "a payment with no fault in force")

    async def _watch(self):
        since_ms, stalls = now_ms(), self.record.stalls_ms
        stalls.append(0)
        while True:
            await asyncio.sleep(0.1)
            self._note_crashes()
            if not self._damage.leaves_quorum or self._traffic.answered_ms > since_ms:
                since_ms = now_ms()
                if stalls[-1] > STALL_MS:
                    self._tell(f"the stall ended after {stalls[-1] / 1000:.1f} s")
                if stalls[-1]:
                    stalls.append(0)
                continue
            before, stalls[-1] = stalls[-1], now_ms() - since_ms
            if before <= STALL_MS < stalls[-1]:
                self._tell(f"STALL: {await self._cluster.troubles()}")

    def _note_crashes(self):
        processes = self._cluster.validators
        for index, pid in enumerate(processes.pids):
            if pid is None and index not in self._cluster.down:
                raise Stuck(f"validator {index} ended by itself: {processes.ending(index)}")


def _leaves(error):
    if isinstance(error, ExceptionGroup):
        return [leaf for each in error.exceptions for leaf in _leaves(each)]
    return [error]
