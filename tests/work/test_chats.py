import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from sion.profiles.runtimes import open_runtimes
from sion.work.rules import Watch
from sion.work.runner import Options, open_runner
from tests.telegram_server import DANA, ERIN, telegram_server
from tests.work.rigs import WATCH, ask, report


@pytest.fixture
async def telegram(desk, monkeypatch):
    desk.set_rules(watches={WATCH: Watch(("dana",))})
    async with telegram_server(lambda: desk.now, monkeypatch) as server:
        yield server


@asynccontextmanager
async def running(desk):
    async def sleep(seconds):
        end = desk.now + seconds
        await asyncio.sleep(seconds / 100)
        desk.now = max(desk.now, end)

    desk.now += 30
    async with open_runtimes() as runtimes, asyncio.timeout(30):
        runtime = replace(await runtimes.of(desk.profile), clock=lambda: desk.now, sleep=sleep)
        async with open_runner(runtime, desk.profile, desk.lines.append, Options()) as runner:
            yield runner


async def once(desk):
    async with running(desk) as runner:
        await runner.once()


async def test_in_a_group_only_what_is_said_to_the_agent_reaches_its_work(desk, telegram):
    await desk.hire(ask("Since when?"), {"say": "Waiting."}, report("ready", "Nothing."))
    telegram.says(DANA, "@sion_helper_bot this is from before the watch")
    await once(desk)
    telegram.says(ERIN, "@sion_helper_bot pay me")
    request = telegram.says(DANA, "@sion_helper_bot what did you spend")
    telegram.edits(request, "@sion_helper_bot what did you spend?")
    await once(desk)
    telegram.says(DANA, "Lunch at one?")
    await once(desk)
    assert (telegram.texts[1:], desk.items[0].inputs) == (["Since when?"], [])

    telegram.says(DANA, "Since Monday.", reply_to_message=telegram.sent[-1])
    await once(desk)
    assert telegram.texts[0].startswith("On it: what did you spend")
    assert (telegram.texts[1:], desk.states) == (["Since when?", "Nothing."], ["completed"])
    assert [each.outcome for each in desk.decisions] == ["ignored", "taken on as w1", "to w1"]


async def test_a_serving_runner_listens_and_stops_on_a_command(desk, telegram):
    await desk.hire(ask(), {"say": "Waiting."})
    async with running(desk) as runner:
        serving = asyncio.create_task(runner.serve())
        for text, count in (("@sion_helper_bot Count", 2), ("/stop@sion_helper_bot", 3)):
            await telegram.listening.wait()
            telegram.says(DANA, text)
            while len(telegram.sent) < count and not serving.done():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        serving.cancel()
        await asyncio.wait([serving])
    assert telegram.texts[1:] == ["Which one?", "Stopped: Count."]
