import pytest

from tests.channels.mattermost.rig import open_rig


@pytest.fixture
async def rig(tmp_path_factory):
    async with open_rig(tmp_path_factory, speed=200) as opened:
        yield opened


@pytest.fixture
def server(rig):
    return rig.server
