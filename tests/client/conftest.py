from contextlib import AsyncExitStack

import pytest

from sion.client import Client, failover, following, sending
from tests.actors import proxy
from tests.client.doors import Door


@pytest.fixture
def brisk(monkeypatch):
    """Shortens the waits that a test would otherwise sit through."""
    monkeypatch.setattr(failover, "READ_RETRY_SECONDS", 0.2)
    monkeypatch.setattr(sending, "UNTAKEN_RETRY_SECONDS", 0.2)
    monkeypatch.setattr(following, "RESUME_PAUSE_SECONDS", 0)


@pytest.fixture
def hasty(monkeypatch):
    """Only for tests that hold even if a busy machine makes a healthy node look silent."""
    monkeypatch.setattr(failover, "SILENCE_SECONDS", 0.1)
    monkeypatch.setattr(failover, "HEAD_START_SECONDS", 0.05)


@pytest.fixture
def unhurried(monkeypatch):
    """For tests that count requests, in which no node may be taken for silent."""
    monkeypatch.setattr(failover, "HEAD_START_SECONDS", 60)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as entered:
        yield entered


@pytest.fixture
async def doors(node, stack):
    """Two ways to the one node, each of which a test can make fail."""
    opened = Door(), Door()
    for door in opened:
        door.url = await stack.enter_async_context(proxy(node.url, door.interfere))
        stack.callback(door.released.set)
    return opened


@pytest.fixture
async def both(doors, stack, brisk):
    return await stack.enter_async_context(Client([door.url for door in doors]))
