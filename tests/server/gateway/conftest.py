import pytest

from sion.chat.chats import open_chats
from sion.profiles.runtimes import open_runtimes
from sion.server.gateway import lines
from tests.server.gateway.rig import Rig
from tests.work.rigs import keep_profile


@pytest.fixture
async def gate(helper, scripted, monkeypatch):
    monkeypatch.setattr(lines, "CHECK_SECONDS", 0.01)
    async with Rig(helper, await keep_profile(helper, scripted({"say": "Hello."}))).opened() as rig:
        yield rig


@pytest.fixture
async def home(gate):
    """What `gate.host` needs, and the command opens for itself."""
    async with open_runtimes() as runtimes, open_chats(runtimes) as gate.chats:
        yield
