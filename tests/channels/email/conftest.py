import pytest

from tests.channels.email.rig import open_rig
from tests.channels.hearing import listening_agent


@pytest.fixture
async def rig(tmp_path_factory):
    async with open_rig(tmp_path_factory) as opened:
        yield opened


@pytest.fixture
async def agent(rig, monkeypatch):
    async with listening_agent("email", rig, monkeypatch) as listening:
        yield listening
