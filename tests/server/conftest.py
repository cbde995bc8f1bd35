import pytest

from tests.memory.conftest import memory  # noqa: F401
from tests.model_servers import model_server
from tests.server.served import Dana, Listener, Served
from tests.work.rigs import keep_profile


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
