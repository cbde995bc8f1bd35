import pytest

from sion.agent.models.scripted import ScriptedModel
from sion.profiles.runtimes import open_runtimes
from tests.chat.bridge.rigs import Desk, Echo
from tests.work.rigs import keep_profile


@pytest.fixture
async def desk(helper, scripted, monkeypatch):
    async def hire(**settings):
        desk.profile = await keep_profile(helper, scripted(), **settings)

    model = Echo()
    monkeypatch.setattr(ScriptedModel, "reply", lambda _, *arguments: model.reply(*arguments))
    async with open_runtimes() as runtimes:
        desk = Desk(runtimes, model)
        desk.hire = hire
        await hire()
        yield desk
