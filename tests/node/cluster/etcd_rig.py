"""A real etcd for tests. A conftest.py imports the fixtures."""

import asyncio
import shutil
import subprocess
from contextlib import aclosing

import pytest

from sion.node.cluster.etcd import EtcdLog, EtcdSettings
from sion.node.cluster.log import LogUnavailable
from sion.ops.local_etcd import LocalEtcd

needs_etcd = pytest.mark.skipif(
    not (shutil.which("etcd") and shutil.which("etcdctl")), reason="needs etcd and etcdctl on PATH"
)

# Only a broken test waits this long.
PATIENCE_SECONDS = 60
# A lone member needs no election, but waits a tick for it.
QUICK_START = ("--heartbeat-interval=10", "--election-timeout=100")


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    """One member that a module's tests share, so each names its own log."""
    with LocalEtcd(tmp_path_factory.mktemp("etcd"), 1, QUICK_START) as running:
        yield running


@pytest.fixture
def etcd_trio(tmp_path):
    """Three members with etcd's own timings, for this test alone."""
    with LocalEtcd(tmp_path / "etcd") as running:
        yield running


@pytest.fixture
async def connect():
    """`connect(urls, user=…)` gives an `EtcdLog`, which is closed after the test."""
    logs = []

    def make(urls, patience_seconds=PATIENCE_SECONDS, **settings):
        logs.append(EtcdLog(EtcdSettings(tuple(urls), **settings), patience_seconds))
        return logs[-1]

    yield make
    for log in logs:
        await log.close()


def etcdctl(etcd, *arguments, value=b""):
    """`put KEY` takes its value from `value`."""
    program = shutil.which("etcdctl")
    command = [program, f"--endpoints={etcd.urls[0]}", "--command-timeout=60s", *arguments]
    done = subprocess.run(command, input=value, capture_output=True, env={"ETCDCTL_API": "3"})
    assert done.returncode == 0, done.stderr
    return done.stdout


async def take(entries, count):
    async with asyncio.timeout(PATIENCE_SECONDS):
        return [await anext(entries) for _ in range(count)]


async def read_until(log, name, last, after=0):
    """Positions and entries, up to the first that equals `last`."""
    found = []
    async with asyncio.timeout(PATIENCE_SECONDS), aclosing(log.read(name, after)) as entries:
        async for position, entry in entries:
            found.append((position, entry))
            if entry == last:
                break
    return found


def distinct(found):
    """The entries without the copies that a busy machine's retries add."""
    return list(dict.fromkeys(entry for _, entry in found))


async def until(condition):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def refusal(log, words, entry=b"entry"):
    """The error of an append that has `words`. On a busy machine a timeout may come first."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            with pytest.raises(LogUnavailable) as raised:
                await log.append("refused", "w", entry)
            if words in str(raised.value):
                return str(raised.value)
