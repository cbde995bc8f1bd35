"""Does to a cluster what a schedule says, and undoes it. A fault's kind names its method."""

import asyncio
import shutil
from contextlib import asynccontextmanager, contextmanager
from itertools import product

from msgspec.structs import replace

from sion import api
from sion.client.errors import NodeUnreachable, OutcomeUnknown
from sion.ledger.devnet import VALIDATOR_STAKE
from sion.ledger.governance import Decision, SignedDecision
from sion.node.cluster.catching_up import NEW_NODE_BLOCKS
from sion.node.cluster.identity import identities
from sion.node.cluster.rounds import SKEW_MS
from tests.node.cluster.faults.checks import pulses_during
from tests.node.cluster.faults.cluster import MEMBERS, VALIDATORS, sion, until
from tests.node.cluster.faults.record import Injected, now_ms


class Damage:
    """What the faults in force have taken away. No stake grows so far that two are a quorum."""

    def __init__(self):
        self._lost = []

    @contextmanager
    def of(self, validators):
        self._lost.append(validators)
        try:
            yield
        finally:
            self._lost.remove(validators)

    @property
    def leaves_quorum(self):
        return len(set().union(*self._lost)) <= 1


class Injector:
    """For one fault."""

    def __init__(self, cluster, traffic, record, damage, fault, episode):
        self._cluster, self._traffic, self._record, self._damage = cluster, traffic, record, damage
        self._fault, self._insists = fault, episode.insists
        self._victims = fault.validators
        self._others = [each for each in VALIDATORS if each not in fault.validators]
        alone = len(episode.faults) == 1
        self.injected = Injected(fault.kind, now_ms(), alone=alone, offset_ms=fault.offset_ms)

    async def run(self):
        self._record.faults.append(self.injected)
        await getattr(self, self._fault.kind)()
        self.injected.ended_ms = now_ms()

    async def _hold(self, shows):
        """Keeps the fault in force. `shows` tells whether it has had its effect."""
        injected, since_ms = self.injected, now_ms()

        async def is_paid():
            return self._traffic.answered_sent_ms > since_ms

        await asyncio.sleep(self._fault.seconds)
        if self._insists:
            injected.took_effect = bool(await until(shows, f"the effect of {self._fault}"))
            if self._damage.leaves_quorum:
                await until(is_paid, f"a payment during {self._fault}")
        else:
            injected.took_effect = bool(await shows())
        injected.paid_during = await is_paid()

    # Validators' processes

    @asynccontextmanager
    async def _killed(self):
        cluster = self._cluster
        with self._damage.of(self._victims):
            cluster.down.update(self._victims)
            for index in self._victims:
                cluster.validators.kill(index)
            yield
            for index in self._victims:
                cluster.validators.start(index)
            cluster.down.difference_update(self._victims)
            await until(self._victims_answer, f"an answer after {self._fault}")

    async def _victims_answer(self):
        return all([await self._cluster.ask(x, "/v1/health", api.Health) for x in self._victims])

    async def _victims_are_dead(self):
        endings = {self._cluster.validators.ending(each) for each in self._victims}
        return endings == {"signal 9 killed it"} and not await self._victims_answer()

    async def kill(self):
        async with self._killed():
            await self._hold(self._victims_are_dead)

    kill_two = kill_all = kill

    async def kill_twice(self):
        """The second time while it catches up."""
        await self.kill()
        await asyncio.sleep(self._fault.seconds / 10)
        async with self._killed():
            pass

    async def pause(self):
        processes = self._cluster.validators

        async def are_stopped():
            pids = processes.pids
            return all(pids[each] and _is_stopped(pids[each]) for each in self._victims)

        with self._damage.of(self._victims):
            for index in self._victims:
                processes.pause(index)
            await self._hold(are_stopped)
            for index in self._victims:
                processes.resume(index)

    pause_two = pause

    async def absence(self):
        """For longer than the log is kept, so it has to take blocks from the others."""
        await (self.kill if self._victims[0] % 2 else self.pause)()

    async def restore(self):
        """From the oldest backup of this validator, which is made now if there is none."""
        (index,) = self._victims
        folder, backup = self._cluster.node_folder(index), self._cluster.folder / f"backup-{index}"
        if not backup.exists():
            await sion("node", "backup", backup, "--data-dir", folder.path)
        await asyncio.sleep(self._fault.seconds)
        async with self._killed():
            restored = await sion("node", "restore", backup, "--data-dir", folder.path)
            await asyncio.to_thread(shutil.rmtree, restored["replaced"])
        self.injected.took_effect = restored["height"] < self._height_seen()

    async def wipe(self):
        (index,) = self._victims

        def joins():
            return sum('"snapshot.joined"' in line for line in self._cluster.log(index))

        async def has_joined():
            return joins() > before

        before = joins()
        await self._until_worth_a_snapshot()
        with self._damage.of(self._victims):
            async with self._killed():
                await asyncio.to_thread(shutil.rmtree, self._cluster.node_folder(index).chain)
                await asyncio.sleep(self._fault.seconds)
            if self._insists:
                await until(has_joined, f"validator {index} to join from a snapshot")
        self.injected.took_effect = await has_joined()

    async def _until_worth_a_snapshot(self):
        """An empty node judges that by the first epoch alone, so that must not end sooner."""

        async def is_long():
            return self._height_seen() > NEW_NODE_BLOCKS

        await until(is_long, "a chain that is worth a snapshot")

    def _height_seen(self):
        return max((each.header.height for each in self._record.sightings), default=0)

    # etcd

    async def kill_etcd_leader(self):
        etcd = self._cluster.etcd
        leader = await asyncio.to_thread(etcd.leader)

        async def is_replaced():
            return etcd.pids[leader] is None and await asyncio.to_thread(etcd.leader) != leader

        etcd.kill(leader)
        await self._hold(is_replaced)
        await asyncio.to_thread(etcd.start, leader)

    async def pause_etcd_leader(self):
        await self._pause_etcd([0])

    async def pause_etcd_follower(self):
        await self._pause_etcd([1])

    async def pause_etcd_majority(self):
        with self._damage.of(VALIDATORS):
            await self._pause_etcd([0, 1])

    async def _pause_etcd(self, steps_from_leader):
        etcd = self._cluster.etcd
        leader = await asyncio.to_thread(etcd.leader)
        members = [(leader + steps) % len(MEMBERS) for steps in steps_from_leader]

        async def are_stopped():
            return all(_is_stopped(etcd.pids[each]) for each in members)

        for member in members:
            etcd.pause(member)
        await self._hold(are_stopped)
        for member in members:
            etcd.resume(member)

    # Links

    async def cut_from_etcd(self):
        await self._cut(self._to_etcd())

    async def cut_from_peers(self):
        await self._cut(self._calls_out() + self._calls_in())

    partition = cut_from_peers

    async def cut_calls_out(self):
        await self._cut(self._calls_out())

    async def cut_calls_in(self):
        await self._cut(self._calls_in(), troubles_victim=False)

    async def isolate(self):
        await self._cut(self._to_etcd() + self._calls_out() + self._calls_in())

    def _to_etcd(self):
        return list(product(self._victims, ["etcd"], MEMBERS))

    def _calls_out(self):
        return list(product(self._victims, ["validator"], self._others))

    def _calls_in(self):
        return list(product(self._others, ["validator"], self._victims))

    async def _cut(self, routes, troubles_victim=True):
        cluster, before = self._cluster, self._cluster.hindered(routes)

        async def is_felt():
            if cluster.hindered(routes) == before:
                return False
            trouble = await cluster.trouble(self._victims[0]) or ""
            return not troubles_victim or "etcd" in trouble or "no quorum" in trouble

        with self._damage.of(self._victims):
            await cluster.cut(routes, self._fault.cut)
            await self._hold(is_felt)
            await cluster.cut(routes, None)

    # Clocks and epochs

    async def skew(self):
        (index,), offset_ms = self._victims, self._fault.offset_ms
        tolerated = abs(offset_ms) < SKEW_MS

        async def is_noticed():
            way = "ahead of" if offset_ms > 0 else "behind"
            return tolerated or f"{way} the others'" in (await self._cluster.trouble(index) or "")

        async def has_beaten():
            return pulses_during(self._record, self.injected) >= 2

        with self._damage.of(() if tolerated else self._victims):
            self._cluster.set_clock(index, offset_ms)
            await self._hold(is_noticed)
            if self.injected.alone:
                await until(has_beaten, f"the Pulse to go on during {self._fault}")
            self._cluster.set_clock(index, 0)

    async def decide(self):
        """Lists the validators in the fault's order, and gives the first a little more stake."""
        await self._until_worth_a_snapshot()
        cluster, deciders = self._cluster, self._cluster.epochs[-1]
        members = [cluster.genesis.validators[each] for each in self._victims]
        members[0] = replace(members[0], stake=VALIDATOR_STAKE * 6 // 5)
        decision = Decision(cluster.genesis.chain_id, deciders.followed_by(members))
        keys = [identities(cluster.node_folder(each))[-1].keys for each in self._victims[1:]]
        signatures = {deciders.position_of(each.public): decision.sign(each) for each in keys}
        cluster.epochs.append(decision.validators)

        async def is_decided():
            try:
                return await client.enact(SignedDecision(decision, signatures))
            except (NodeUnreachable, OutcomeUnknown):
                return None

        async with self._traffic.client(self._victims[0], 10) as client:
            status = await until(is_decided, f"epoch {decision.validators.epoch}")
        self.injected.took_effect = status.epoch == decision.validators.epoch


def _is_stopped(pid):
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(") ")[2].startswith("T")
