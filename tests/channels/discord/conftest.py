import pytest

from tests.channels.discord.rig import open_rig
from tests.channels.hearing import listening_agent


@pytest.fixture
async def rig():
    async with open_rig(None) as opened:
        opened.time.speed = 100
        yield opened


@pytest.fixture
async def agent(rig, monkeypatch):
    async with listening_agent("discord", rig, monkeypatch) as listening:
        yield listening
