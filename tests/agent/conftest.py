import pytest

from sion.agent.billing.bill import Bill
from sion.agent.sessions import SessionStore
from tests.agent.rigs import Helper, Rig, register_helper


@pytest.fixture
async def store():
    async with SessionStore.open() as opened:
        yield opened


@pytest.fixture
async def rig(store):
    async with Bill.open() as bill:
        yield Rig(store, bill)


@pytest.fixture
async def helper(client):
    """An agent with 20 USD that may pay only bob, 10 at a time, and has 1 USD for fees."""
    wallets = await client.wallets()
    wallet = wallets.create("helper")
    return Helper(client, wallets, wallet, await register_helper(client, wallets, wallet))
