import pytest

from sion.server import turns
from sion.server.a2a.routes import a2a_routes
from tests.server.a2a.rig import VERSIONS, peer_at
from tests.server.served import Served
from tests.work.rigs import keep_profile


class A2aServed(Served):
    extensions, description = (a2a_routes,), None


@pytest.fixture
async def served(helper, scripted, monkeypatch):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0)
    async with A2aServed(await keep_profile(helper, scripted({"say": "Hello."}))) as server:
        yield server


@pytest.fixture
async def peer(served):
    async with peer_at(served) as connected:
        yield connected


@pytest.fixture(params=VERSIONS)
async def either(served, request):
    async with peer_at(served, request.param) as connected:
        yield connected
