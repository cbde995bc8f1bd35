import pytest

from sion.agent.billing.bill import Bill
from sion.agent.sessions import SessionStore
from tests.agent.rigs import Rig


@pytest.fixture
async def store():
    async with SessionStore.open() as opened:
        yield opened


@pytest.fixture
async def rig(store):
    async with Bill.open() as bill:
        yield Rig(store, bill)
