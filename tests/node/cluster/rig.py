"""Validators in this process, over real TLS, and ordered by a log in memory or by a real etcd."""

import asyncio
import socket
import time
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field

from sion.client import USD, Client, Transfer, Wallet
from sion.ledger.devnet import PERSON_BALANCE, VALIDATOR_STAKE, devnet_genesis
from sion.ledger.governance import Decision, SignedDecision
from sion.ledger.storage import write_genesis
from sion.ledger.transactions import ChainDomains
from sion.node.clock import Clock
from sion.node.cluster.entries import Entry
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.identity import create_identity
from sion.node.cluster.log import Compacted
from sion.node.cluster.service import Service
from sion.node.cluster.settings import Settings
from tests.node.cluster.etcd_rig import until


class MemoryLog:
    """An etcd that a test can make lie, by giving validators different ones."""

    trouble = None

    def __init__(self, entries=()):
        self.entries = list(entries)
        """Each is a log's name and an entry, and its position is one more than its index."""
        self.compacted = 0
        self._grown = asyncio.Event()

    def put(self, name, entry):
        self.entries.append((name, entry))
        self._grown.set()
        self._grown = asyncio.Event()

    async def append(self, name, writer, entry):
        self.put(name, entry)

    async def read(self, name, after):
        while True:
            while after < len(self.entries):
                log, entry = self.entries[after]
                after += 1
                if log == name and after <= self.compacted:
                    raise Compacted("the entries are gone")
                if log == name:
                    yield after, entry
            await self._grown.wait()

    async def compact(self, position):
        self.compacted = max(self.compacted, position)

    async def close(self):
        pass


class SkewedClock(Clock):
    ahead_ms = 0

    def now_ms(self):
        return super().now_ms() + self.ahead_ms


@dataclass
class Member:
    folder: NodeFolder
    api_port: int
    peer_port: int
    clock: SkewedClock = field(default_factory=SkewedClock)

    def __post_init__(self):
        self.url = f"http://127.0.0.1:{self.api_port}"
        self.task = None
        self.make_keys()

    def make_keys(self):
        self.identity = create_identity(self.folder)
        peer = f"127.0.0.1:{self.peer_port}"
        self.validator = self.identity.as_validator(VALIDATOR_STAKE, self.url, peer)

    @property
    def replica(self):
        return self.service.replica

    @property
    def final(self):
        return self.replica.copy.final

    @property
    def is_ready(self):
        if self.task.done():
            self.task.result()
        return self.replica.trouble() is None

    async def start(self, log, **settings):
        listening, self._stop = asyncio.Event(), asyncio.Event()
        settings = Settings(api=("127.0.0.1", self.api_port), clock=self.clock, **settings)
        self.service = Service(self.folder, settings, log)
        self.task = asyncio.create_task(self.service.run(self._stop, lambda _: listening.set()))
        await until(lambda: listening.is_set() or self.task.done())
        if self.task.done():
            await self.stop()

    async def stop(self):
        """Raises the error that stopped it, if one did."""
        if task := self.task:
            self.task = None
            self._stop.set()
            await task

    async def failure(self):
        await until(self.task.done)
        task, self.task = self.task, None
        return task.exception()


class Cluster:
    def __init__(self, folder, count, pulse_ms, log, settings):
        self.folder, self.log, self.settings = folder, log, settings
        self.ports = ExitStack()
        self.members = []
        for _ in range(count):
            self._new_member()
        validators = [member.validator for member in self.members]
        self.genesis = devnet_genesis(validators, time.time_ns() // 10**6, pulse_ms)
        for member in self.members:
            write_genesis(member.folder.path, self.genesis)

    def __getitem__(self, index):
        return self.members[index]

    @property
    def urls(self):
        return [member.url for member in self.members]

    @property
    def log_name(self):
        return f"{self.genesis.chain_id.hex()}/{self.validators.epoch}"

    @property
    def validators(self):
        sets = (each.replica.copy.validators for each in self.members if each.task)
        return max(sets, key=lambda each: each.epoch)

    def add(self):
        """A node with keys of its own that the chain does not list. It is not started."""
        member = self._new_member()
        write_genesis(member.folder.path, self.genesis)
        return member

    def client(self, *indexes, **options):
        urls = ",".join(self.urls[index] for index in indexes or (0,))
        return Client(urls, **{"remember": False} | options)

    async def start(self, *indexes, **settings):
        log = settings.pop("log", self.log)
        await asyncio.gather(*(self[at].start(log, **self.settings | settings) for at in indexes))

    async def stop(self, *indexes):
        await asyncio.gather(*(self[index].stop() for index in indexes))

    async def level(self):
        """Waits until every running node is ready, and all have one final header. Returns it."""
        running = [member for member in self.members if member.task]
        await until(
            lambda: {x.is_ready for x in running} == {True} and len({x.final for x in running}) == 1
        )
        return running[0].final

    def decision(self, members=None, signers=(0, 1, 2), restart=None, deciders=None):
        deciders = deciders or self.validators
        successors = deciders.followed_by(members or deciders.members)
        decision = Decision(self.genesis.chain_id, successors, restart)
        keys = [self[index].identity.keys for index in signers]
        return SignedDecision(
            decision, {deciders.position_of(each.public): decision.sign(each) for each in keys}
        )

    def _new_member(self):
        folder = NodeFolder(self.folder / f"node-{len(self.members)}")
        self.members.append(Member(folder, self._port(), self._port()))
        return self.members[-1]

    def _port(self):
        """Held without listening, so that no other test gets it and a node can still bind it."""
        held = self.ports.enter_context(socket.socket())
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


@asynccontextmanager
async def running_cluster(folder, count=4, *, pulse_ms=10_000, log=None, **settings):
    """With `etcd=EtcdSettings(…)` the validators use that, and otherwise a `MemoryLog`."""
    log = log or (None if "etcd" in settings else MemoryLog())
    cluster = Cluster(folder, count, pulse_ms, log, settings)
    with cluster.ports:
        try:
            await cluster.start(*range(count))
            await cluster.level()
            yield cluster
        finally:
            await cluster.stop(*range(len(cluster.members)))


ALICE, BOB = Wallet.well_known("alice"), Wallet.well_known("bob")


async def pay(cluster, *indexes):
    """One dollar from alice to bob, through these nodes. Returns its outcome."""
    async with cluster.client(*indexes) as client:
        result = await client.send(ALICE, Transfer(BOB.account, USD))
    assert result.ok, result.outcome.reason
    return result.outcome


async def paid(cluster, index):
    """How many such dollars that node proves bob to have, once it is level with the others."""
    await cluster.level()
    async with cluster.client(index) as client:
        return ((await client.light.account(BOB.account)).value.balance - PERSON_BALANCE) // USD


async def signed_transfer(cluster):
    async with cluster.client() as client:
        return (await client.sign(ALICE, Transfer(BOB.account, USD))).envelope


def entry_of(cluster, index, time_ms=None, **fields):
    """What that validator could put in the log, honest or not."""
    member, validators = cluster[index], cluster.validators
    keys = member.identity.keys
    time_ms = member.clock.now_ms() if time_ms is None else time_ms
    entry = Entry(validators.epoch, validators.position_of(keys.public), time_ms, **fields)
    return entry.signed(keys, ChainDomains(cluster.genesis.chain_id))
