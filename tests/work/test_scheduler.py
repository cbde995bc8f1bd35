import asyncio
import itertools
import json
from collections import Counter
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from sion.agent import Level
from sion.agent.asking import KillSwitch
from sion.errors import SionError
from sion.profiles.runtimes import open_runtimes
from sion.profiles.store import Profiles
from sion.work.delivery import Courier, DeliveryFailed
from sion.work.schedules import scheduler, store
from sion.work.schedules.scheduler import Scheduler, open_scheduler
from sion.work.schedules.store import Schedule, ScheduleStore, needs_person, stored_schedules
from sion.work.schedules.timing import parse_timing
from tests.agent.rigs import call, pay
from tests.work.cancelling import is_cut_short
from tests.work.rigs import keep_profile
from tests.work.test_schedule_timing import seconds


class Office:
    """Each `tick` is a new scheduler, as after a restart."""

    def __init__(self, helper, scripted, folder):
        self.helper, self.scripted, self.path = helper, scripted, folder / "out" / "results"
        self.now, self.lines = seconds("2027-01-04 09:50"), []

    async def hire(self, *script, **settings):
        return await keep_profile(self.helper, self.scripted(*script), **settings)

    def add(self, name="job", kind="every", text="1h", profile="helper"):
        timing = parse_timing(kind, text, "UTC", self.now)
        fields = {"name": name, "profile": profile, "task": "Do it.", "timing": timing}
        with ScheduleStore() as kept:
            kept.add(
                Schedule(**fields, target=f"file:{self.path}", next_seconds=timing.first_seconds)
            )

    async def tick(self, later=0):
        self.now += later
        with ScheduleStore() as kept:
            async with (
                open_runtimes() as runtimes,
                open_scheduler(kept, runtimes, {}, self.lines.append, lambda: self.now) as running,
            ):
                await running.run_once()
                self.sessions = await runtimes.shared.store.sessions()

    @property
    def delivered(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]


@pytest.fixture
def office(helper, scripted, tmp_path):
    return Office(helper, scripted, tmp_path)


async def test_missed_times_are_recorded_and_fire_once(office):
    await office.hire({"say": "Done."})
    office.add(kind="cron", text="0 * * * *")
    await office.tick()
    assert office.sessions == office.lines == []
    for now in ("13:10", "13:11"):
        office.now = seconds(f"2027-01-04 {now}")
        await office.tick()
        (job,), (session,), (result,) = stored_schedules(), office.sessions, office.delivered
        assert job.missed_seconds == [seconds(f"2027-01-04 {hour}:00") for hour in range(10, 14)]
        assert (job.missed, job.next_seconds) == (4, seconds("2027-01-04 14:00"))
        assert (result["said"], result["session"], job.last.ending) == ("Done.", session.id, "done")


async def test_a_late_start_moves_no_later_time_and_once_is_once(office):
    await office.hire({"say": "Done."})
    office.add()
    office.add("once", "at", "2027-01-04 10:50")
    await office.tick(3650)
    await office.tick(3600)
    job, once = stored_schedules()
    assert (job.missed, job.next_seconds) == (0, seconds("2027-01-04 12:50"))
    assert once.next_seconds is None
    assert Counter(each["job"] for each in office.delivered) == {"job": 2, "once": 1}


async def test_a_run_that_waits_or_fails_says_how_to_go_on_and_stops_no_other(office):
    profile = await office.hire(call("ask_person", question="May I?"), pay(), level=Level.L5)
    short = replace(profile.settings, turns_max=1)
    Profiles().save(replace(profile, name="short", settings=short))
    for name in ("gone", "helper", "short"):
        office.add(name, profile=name)
    await office.tick(3600)
    gone, waits, ended = sorted(office.delivered, key=lambda each: each["job"])
    assert "failed: there is no profile gone" in gone["said"]
    assert gone["session"] is None
    assert "waits for approval of ledger_pay" in waits["said"]
    assert f"sion agent continue {waits['session']} --request" in waits["said"]
    assert "(out of turns)" in ended["said"]
    assert ended["said"].endswith(f"sion agent continue {ended['session']}")


@pytest.mark.parametrize(
    ("error", "cause"), [(OSError("no room"), "no room"), (KeyError("hunter2"), "(KeyError)")]
)
async def test_a_run_that_meets_any_fault_ends_and_says_so(office, monkeypatch, error, cause):
    office.add()
    monkeypatch.setattr(Profiles, "load", Mock(side_effect=error))
    await office.tick(3600)
    (job,), (result,) = stored_schedules(), office.delivered
    assert (job.current, job.last.ending) == (None, "failed")
    assert cause in result["said"]


async def test_a_result_waits_as_long_as_its_service_asks(office, monkeypatch):
    office.add()
    monkeypatch.setattr(Courier, "deliver", Mock(side_effect=DeliveryFailed("too many", 900)))
    await office.tick(3600)
    assert stored_schedules()[0].backlog.retry_seconds == office.now + 900


async def test_a_scheduler_killed_at_any_stored_step_pays_and_delivers_once(office, monkeypatch):
    await office.hire(pay("0.1"), {"when": "paid:", "say": "Paid."}, {"say": "Not paid."})
    office.add()
    bob, client = office.helper.wallets.load("bob").account, office.helper.client
    before = (await client.account(bob)).balance

    for step in itertools.count():
        was_cut_short = await is_cut_short(office.tick(3600), step, monkeypatch)
        await office.tick()
        assert [each["said"] for each in office.delivered] == ["Paid."] * (step + 1)
        assert len(office.sessions) == step + 1
        assert (await client.account(bob)).balance - before == 100_000 * (step + 1)
        if not was_cut_short:
            break
    assert step > 8


async def test_undelivered_results_are_bounded_and_go_in_order_later(office, monkeypatch):
    monkeypatch.setattr(store, "UNDELIVERED_MAX", 2)
    await office.hire({"say": "Done."})
    office.path.parent.write_text("in the folder's way")
    office.add()
    waits = []
    for later in (3600, 59, 1, 120, 3600, 3600):
        await office.tick(later)
        waits.append(stored_schedules()[0].backlog.retry_seconds - office.now)
    assert waits == [60, 1, 120, 240, 480, 960]
    ((subject, sentence),) = needs_person()
    assert subject == "schedule job"
    assert sentence.startswith("2 results not delivered: cannot deliver to file:")

    office.path.parent.unlink()
    await office.tick(960)
    kept = [each.id for each in office.sessions[1::-1]]
    assert [each["session"] for each in office.delivered] == kept
    assert (needs_person(), stored_schedules()[0].backlog.dropped) == ([], 1)


async def test_the_kill_switch_holds_a_run_which_then_goes_on(office, sion_home, monkeypatch):
    await office.hire(pay(), {"say": "Paid."})
    office.add()
    switch, begin = KillSwitch(sion_home / "agents"), ScheduleStore.begin_run
    with monkeypatch.context() as patched:
        patched.setattr(
            ScheduleStore, "begin_run", lambda *given: switch.set(True) or begin(*given)
        )
        await office.tick(3600)
    await office.tick()
    assert office.lines[-2] == "job: held by the kill switch"
    assert office.lines[-1].startswith("the kill switch holds every job")
    switch.set(False)
    await office.tick()
    assert (len(office.sessions), [each["said"] for each in office.delivered]) == (1, ["Paid."])


async def test_jobs_run_side_by_side_bounded_and_never_twice_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "JOBS_AT_ONCE_MAX", 2)
    made, lines, slept = Counter(), [], []

    class Jobs:
        def __init__(self, *keys):
            self.keys = keys

        async def due(self):
            if not self.keys:
                raise SionError("it is damaged")
            return self.keys

        async def make(self, key):
            made[key] += 1
            if key == "faulty":
                raise KeyError(key)
            if key.startswith("slow"):
                await asyncio.Event().wait()

    async def sleep(length):
        slept.append(length)
        await asyncio.sleep(0)
        if len(slept) == 3:
            raise asyncio.CancelledError

    sources = {"a": Jobs(), "b": Jobs("slow1", "slow2", "slow3"), "c": Jobs("slow", "faulty", "ok")}
    running = Scheduler(
        sources, KillSwitch(tmp_path), lines.append, iter([5, 90, 1]).__next__, sleep
    )
    with pytest.raises(asyncio.CancelledError):
        await running.run(60)
    assert made == {"slow1": 1, "slow2": 1, "slow": 1, "faulty": 3, "ok": 3}
    assert slept == [5, 60, 1]
    assert lines[0] == "no a can be read: it is damaged"
