from functools import partial

import pytest

from sion.server import turns
from sion.server.a2a.routes import a2a_routes
from sion.server.app import serving
from tests.server import served as rigs
from tests.server.a2a.rig import VERSIONS, peer_at
from tests.server.gateway.conftest import helper  # noqa: F401
from tests.work.rigs import keep_profile


@pytest.fixture
async def served(helper, scripted, monkeypatch):  # noqa: F811
    monkeypatch.setattr(rigs, "serving", partial(serving, extensions=[a2a_routes]))
    monkeypatch.setattr(rigs.Served, "description", None)
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0)
    async with rigs.Served(await keep_profile(helper, scripted({"say": "Hello."}))) as server:
        yield server


@pytest.fixture
async def peer(served):
    async with peer_at(served) as connected:
        yield connected


@pytest.fixture(params=VERSIONS)
async def either(served, request):
    async with peer_at(served, request.param) as connected:
        yield connected
