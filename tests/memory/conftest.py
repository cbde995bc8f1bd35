import pytest

from sion.memory.access import open_memory
from sion.memory.owners import open_log
from tests.memory.sessions import open_sessions


@pytest.fixture
async def memory(helper):
    """The helper's own, which is empty."""
    log = await open_log(helper.client, helper.wallet, helper.agent.hex())
    async with open_memory(helper.client, log) as opened:
        yield opened


@pytest.fixture
async def sessions(helper, scripted):
    async with open_sessions(helper, scripted) as opened:
        yield opened
