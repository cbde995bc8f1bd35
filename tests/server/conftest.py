import pytest

from sion.client import KeyPolicy
from tests.agent.rigs import Helper, register_helper
from tests.memory.conftest import memory  # noqa: F401
from tests.model_servers import model_server
from tests.server.served import Dana, Listener, Served
from tests.work.rigs import keep_profile


@pytest.fixture
async def helper(client):
    """Its keys are the quicker kind, since every test signs with them."""
    wallets = await client.wallets()
    wallet = wallets.create("helper", KeyPolicy.LATTICE)
    return Helper(client, wallets, wallet, await register_helper(client, wallets, wallet))


@pytest.fixture
async def dana(helper, scripted):
    async with Dana(await keep_profile(helper, scripted())) as member:
        yield member


@pytest.fixture
async def listener(monkeypatch):
    """The model `local:any`."""
    model = Listener()
    async with model_server(model.answer) as model.server:
        model.server.stand_in(monkeypatch)
        yield model
        model.go.set()


@pytest.fixture
async def served(helper, scripted):
    async with Served(await keep_profile(helper, scripted({"say": "Hello."}))) as server:
        yield server
