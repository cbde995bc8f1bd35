import pytest

from tests.channels.hearing import listening_agent
from tests.channels.matrix.rig import open_rig


@pytest.fixture
async def rig(tmp_path_factory):
    async with open_rig(tmp_path_factory) as opened:
        yield opened


@pytest.fixture
async def agent(rig, monkeypatch):
    async with listening_agent("matrix", rig, monkeypatch) as listening:
        yield listening
