"""Three members of etcd and four validator processes, with a proxy on each validator's links."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import permutations, product
from pathlib import Path

import aiohttp
from yarl import URL

from sion import api
from sion.node.cluster.sources import Source, SourceError
from sion.ops.children import tethered
from sion.ops.local_etcd import LocalEtcd
from sion.ops.validator_processes import (
    SION,
    Launch,
    ValidatorProcesses,
    log_path,
    make_validators,
    validator_folder,
)
from tests.node.cluster.faults.links import HOST, Link, Proxy, hold_port

VALIDATORS = range(4)
MEMBERS = range(3)
PATIENCE_SECONDS = 120
"""Only a broken cluster is waited for this long."""


class Stuck(Exception):
    """The run cannot go on, which is a violation."""


async def until(condition, what):
    """Waits until the coroutine function gives something true, and returns that."""
    deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS
    while not (found := await condition()):
        if asyncio.get_running_loop().time() > deadline:
            raise Stuck(f"waited {PATIENCE_SECONDS} s in vain for {what}")
        await asyncio.sleep(0.1)
    return found


async def sion(*arguments):
    """What a command prints with --json."""
    pipe = asyncio.subprocess.PIPE
    command = tethered([*SION, *map(str, arguments), "--json"])
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe)
    try:
        printed, complaint = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise Stuck(f"`sion {' '.join(map(str, arguments))}` failed: {complaint.decode().strip()}")
    return json.loads(printed)


class Cluster:
    """Validators are known by their index here, whatever their position in an epoch."""

    def __init__(self, folder):
        self.folder = folder
        self.down = set()
        """The validators that were killed on purpose."""
        self._routes = {}

    @classmethod
    @asynccontextmanager
    async def running(cls, folder, pulse_ms):
        cluster = cls(folder)
        async with AsyncExitStack() as stack:
            await cluster._start(stack, pulse_ms)
            yield cluster

    async def _start(self, stack, pulse_ms):
        self.etcd = stack.enter_context(LocalEtcd(self.folder / "etcd"))
        self._session = await stack.enter_async_context(aiohttp.ClientSession())
        apis, peers = ([hold_port(stack) for _ in VALIDATORS] for _ in range(2))

        async def proxy(target, callers=(None,)):
            made = Proxy(hold_port(stack), {caller: Link(target) for caller in callers})
            stack.push_async_callback(made.close)
            await made.listen()
            return made

        # The chain lists one URL for all callers, so that proxy tells them apart by address.
        listed = [await proxy(port, map(_address, VALIDATORS)) for port in apis]
        for caller, other in permutations(VALIDATORS, 2):
            routes = [(await proxy(peers[other]), None), (listed[other], _address(caller))]
            self._routes[caller, "validator", other] = routes
        for caller, member in product(VALIDATORS, MEMBERS):
            port = URL(self.etcd.urls[member]).port
            self._routes[caller, "etcd", member] = [(await proxy(port), None)]
        addresses = [(f"http://{HOST}:{listed[x].port}", f"{HOST}:{peers[x]}") for x in VALIDATORS]
        self.genesis = make_validators(self.folder, addresses, pulse_ms)
        self.epochs = [self.genesis.first_validators]
        launches = [self._launch(each, apis[each], peers[each]) for each in VALIDATORS]
        self._running = await stack.enter_async_context(AsyncExitStack())
        self.validators = self._running.enter_context(ValidatorProcesses(self.folder, launches))
        await self.validators.wait_until_ready()

    def _launch(self, index, api_port, peer_port):
        def through(kind, other):
            return f"{HOST}:{self._routes[index, kind, other][0][0].port}"

        self._offset_file(index).write_bytes(bytes(8))
        launcher = Path(__file__).with_name("launcher.py")
        return Launch(
            (HOST, api_port),
            (HOST, peer_port),
            [f"http://{through('etcd', (index + each) % len(MEMBERS))}" for each in MEMBERS],
            {other: through("validator", other) for other in VALIDATORS if other != index},
            program=[
                *(sys.executable, "-P", str(launcher)),
                *(str(self._offset_file(index)), _address(index)),
            ],
        )

    async def stop_validators(self):
        """On a thread, so that the proxies carry on meanwhile."""
        await asyncio.to_thread(self.validators.__exit__)
        self._running.pop_all()

    def node_folder(self, index):
        return validator_folder(self.folder, index)

    def log(self, index):
        return log_path(self.folder, index).read_text(errors="replace").splitlines()

    def set_clock(self, index, offset_ms):
        with self._offset_file(index).open("r+b") as file:
            file.write(offset_ms.to_bytes(8, signed=True))

    async def cut(self, routes, cut):
        """A route is a validator, "validator" or "etcd", and the index of the one that it calls."""
        for route in routes:
            for proxy, caller in self._routes[route]:
                await proxy.cut(caller, cut)

    def hindered(self, routes):
        return sum(proxy.links[x].hindered for route in routes for proxy, x in self._routes[route])

    async def ask(self, index, path, kind, query=None, seconds=2):
        """None unless that validator answers in time. The harness's own calls pass no proxy."""
        source = Source(self._session, self.validators.urls[index])
        try:
            return await source.get(path, kind, query, seconds=seconds)
        except SourceError:
            return None

    async def trouble(self, index):
        status = await self.ask(index, "/v1/status", api.NodeStatus)
        return status.trouble if status else "it does not answer"

    async def troubles(self):
        found = await asyncio.gather(*map(self.trouble, VALIDATORS))
        return "; ".join(f"{index}: {each or 'ready'}" for index, each in enumerate(found))

    async def until_ready(self):
        async def all_ready():
            return not any(await asyncio.gather(*map(self.trouble, VALIDATORS)))

        try:
            await until(all_ready, "every validator to be ready")
        except Stuck as error:
            raise Stuck(f"{error} ({await self.troubles()})") from None

    def _offset_file(self, index):
        return self.folder / f"clock-{index}"


def _address(index):
    return f"127.0.0.{10 + index}"
