import json
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from sion.agent.asking import KillSwitch
from sion.agent.sessions import agents_folder
from sion.memory import record
from sion.memory.access import open_memory
from sion.memory.dream.gates import REVERIES_MAX
from sion.memory.dream.runs import RETRY_SECONDS
from sion.memory.owners import open_log, own_log
from sion.profiles.runtimes import open_runtimes
from sion.profiles.store import Profiles
from sion.store.files import StoreError
from sion.work.dreams import OVERDUE_SECONDS, REST_SECONDS, Dreams, needs_person
from sion.work.schedules.scheduler import open_scheduler
from sion.work.schedules.store import ScheduleStore
from tests.memory.dream.rigs import Colleagues
from tests.model_servers import Answer, model_server
from tests.server.rigs import add, reverie
from tests.work.rigs import keep_profile

EXAMPLE = f"script:{Path(__file__).parents[2] / 'examples/memory/dream.json'}"
SHORTER = "Please keep your summaries to three lines."


class Night(Colleagues):
    async def tick(self, *laters, model=None):
        """One scheduler, which looks after each wait. Returns what it printed."""
        lines, others = [], {"dream": partial(Dreams, model=model)}
        with ScheduleStore() as kept:
            async with (
                open_runtimes() as runtimes,
                open_scheduler(kept, runtimes, others, lines.append, lambda: self.now) as running,
            ):
                for later in laters:
                    self.now += later
                    await running.run_once()
        return lines


@pytest.fixture
async def night(helper):
    await keep_profile(helper, EXAMPLE)
    log = await open_log(helper.client, helper.wallet, helper.agent.hex())
    async with open_memory(helper.client, log) as memory:
        yield Night(memory)


async def test_a_correction_is_dreamt_of_once_for_a_shared_log_and_committed(night):
    Profiles().save(replace(Profiles().load("helper"), name="twin"))
    await night.says(SHORTER)
    assert await night.tick(599) == []
    assert await night.tick(1, 600, 86_400) == ["dream helper: wrote reverie-1"]
    assert (await night.memory.head()).size == 3
    await night.says("Thanks!")
    assert await night.tick(600) == ["dream helper: nothing to change"]
    await night.says(SHORTER, session="later")
    assert await night.tick(600) == ["dream helper: reinforced reverie-1"]
    (saved,) = await night.memory.read(record.reveries)
    assert (saved.entry.text, saved.entry.durable) == ("Keep summaries to three lines.", True)


async def test_looking_asks_no_node_and_opens_no_log(helper, monkeypatch):
    await keep_profile(helper, EXAMPLE)
    monkeypatch.setattr("sion.profiles.runtimes.Runtimes.of", None)
    assert await Night(None).tick(86_400) == []
    assert own_log(helper.agent.hex()) is None
    log = await open_log(helper.client, helper.wallet, helper.agent.hex())
    async with open_memory(helper.client, log) as memory:
        await (night := Night(memory)).says(SHORTER)
    assert await night.tick(599) == []


async def test_the_kill_switch_holds_a_dream_and_offboarding_ends_them(night, sion, monkeypatch):
    await night.says(SHORTER)
    KillSwitch(agents_folder()).set(True)
    assert ["kill switch" in line for line in await night.tick(600)] == [True]
    KillSwitch(agents_folder()).set(False)
    await sion("agent revoke alice helper")
    assert await night.tick(0) == []
    monkeypatch.setattr("sion.profiles.runtimes.Runtimes.of", None)
    assert await night.tick(86_400) == []
    assert await night.size() == 1


async def test_a_person_is_told_that_no_scheduler_runs_or_that_the_list_is_full(night, monkeypatch):
    await night.says(SHORTER)
    monkeypatch.setattr("sion.work.dreams.time", SimpleNamespace(time=lambda: night.now))
    night.now += 600 + OVERDUE_SECONDS - 1
    assert needs_person() == []
    night.now += 1
    assert needs_person()[0][1].endswith("sion agent scheduler")
    await night.tick(0)
    await add(night.memory, *(reverie(f"{n}") for n in range(REVERIES_MAX - 2)))
    assert needs_person() == []
    await add(night.memory, reverie("Last."))
    assert "sion agent reverie delete" in needs_person()[0][1]


async def test_a_dream_that_stays_stuck_waits_for_a_person(night, sion, scripted):
    night.now = time.time()
    await night.says(SHORTER)
    poet = scripted({"say": "Electric sheep."})
    assert len(await night.tick(600, RETRY_SECONDS[0], model=poet)) == 2
    assert needs_person() == []
    assert len(await night.tick(*RETRY_SECONDS[1:], 86_400, model=poet)) == 3
    (told,) = json.loads((await sion("agent waiting --json")).out)
    assert told["subject"] == "dream helper"
    assert "5 times in a row" in told["why"]
    assert "holds no JSON object" in told["why"]
    assert await night.tick(0) == ["dream helper: wrote reverie-6"]
    assert needs_person() == []


async def test_a_run_that_cannot_be_stored_is_not_made_at_each_look(night, monkeypatch):
    def full(*_):
        raise StoreError("the disk is full")

    await night.says(SHORTER)
    with monkeypatch.context() as patched:
        patched.setattr("sion.memory.dream.runs.keep", full)
        assert await night.tick(600, 60, REST_SECONDS) == ["dream helper: the disk is full"] * 2
    assert await night.size() == 1
    assert await night.tick(0) == ["dream helper: wrote reverie-1"]


async def test_the_command_dreams_with_the_model_named_beside_a_damaged_profile(
    night, helper, sion, scripted
):
    await keep_profile(helper, scripted({"say": "Not this one."}))
    (folder := Profiles().folder_of("broken")).mkdir()
    (folder / "profile.json").write_text("{")
    await night.says(SHORTER)
    await sion("agent scheduler --once --dream-with script:nowhere.json", code=1)
    broken, dreamt = (await sion(f"agent scheduler --once --dream-with {EXAMPLE}")).out.splitlines()
    assert "profile.json is damaged" in broken
    assert dreamt == "dream helper: wrote reverie-1"


async def test_a_providers_calls_are_on_the_agents_bill(night, sion, monkeypatch):
    await night.says(SHORTER)
    async with model_server(lambda _: Answer('```json\n{"reveries": []}\n```'), key=None) as server:
        monkeypatch.setenv("SION_LOCAL_MODEL_URL", f"{server.root}/v1")
        assert await night.tick(600, model="local:stub") == ["dream helper: nothing to change"]
    billed = (await sion("agent usage --by purpose")).lines
    assert ["dream", "1"] in [line.split()[:2] for line in billed]
