import pytest

from sion.chat.chats import open_chats
from sion.profiles.runtimes import open_runtimes
from tests.chat.talking import Talk


@pytest.fixture
async def talk(helper, scripted):
    async with open_runtimes() as runtimes, open_chats(runtimes, patience_seconds=0) as chats:
        yield Talk(helper, scripted, chats)
