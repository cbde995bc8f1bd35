import pytest

from tests.channels.discord.rig import open_rig


@pytest.fixture
async def rig():
    async with open_rig(None) as opened:
        opened.time.speed = 100
        yield opened
