import itertools

from aiohttp import web
from aiohttp.test_utils import TestServer

from sion.work.projects import needs_person
from sion.work.projects.project import Milestone, State
from tests.agent.rigs import call
from tests.telegram_server import telegram_server
from tests.work.cancelling import is_cut_short
from tests.work.projects.rigs import DAY


async def test_reports_fall_due_until_the_end_and_tell_what_is_new(venture):
    venture.start(ends_seconds=venture.now + 4.5 * DAY, milestones=[Milestone("Page live")])
    await venture.note("Bought a domain.", 1)
    await venture.tick(DAY - 1)
    assert venture.reports == venture.lines == []
    for later in (1, 0, 2.5 * DAY, DAY, 9 * DAY):
        await venture.tick(later)
    first, idle, last = venture.reports
    assert first.split("\n") == [
        "Project helper/launch: active, 7 USD left of 8 USD, 0 of 1 milestone reached",
        "Done since it started:",
        "- 2027-01-15 08:00:00 UTC  ann: Bought a domain. (spent 1 USD)",
        "Goal: Launch it.",
        "Budget: 1 USD spent of 8 USD, 7 USD left.",
        "Time: 4 days left, until 2027-01-19 20:00:00 UTC.",
        "Milestones still to reach:",
        "- Page live",
        "Next report: 2027-01-17 08:00:00 UTC.",
    ]
    assert "Nothing was done since the report of 2027-01-16 08:00:00 UTC.\nGoal" in idle
    assert idle.endswith("Next report: 2027-01-19 08:00:00 UTC.")
    assert "past its end" in last
    assert last.endswith("No next report is due.")


async def test_work_comes_before_the_report_unless_the_project_is_closed(venture):
    venture.start(works_at_check_in=True)
    await venture.tick(DAY)
    await venture.hire(call("project_note", what="Drafted."), {"say": "Done."})
    await venture.tick(DAY)
    await venture.move(State.PAUSED)
    await venture.tick(DAY)
    assert len(venture.reports) == 2
    await venture.move(State.ACTIVE)
    await venture.note("A domain.", 8)
    await venture.tick()
    await venture.move(State.STOPPED)
    await venture.tick(DAY)
    failed, worked, spent = venture.reports
    assert "Nothing was done" in failed
    assert "could not work: there is no profile helper" in failed
    assert "Drafted." in worked
    assert spent.startswith("Project helper/launch: spent")
    assert await venture.log("session") == ["began", "done: Done."]


async def test_an_unsent_report_is_made_again_with_all_since_the_last_one_sent(venture):
    venture.start()
    await venture.note("first")
    await venture.tick(DAY)
    venture.path.unlink()
    venture.path.mkdir()
    await venture.note("second")
    await venture.tick(DAY)
    assert "its report waits for the next check-in: cannot deliver" in venture.lines[-1]
    assert [subject for subject, _ in needs_person()] == ["project helper/launch"]
    venture.path.rmdir()
    await venture.note("third")
    await venture.tick(DAY - 1)
    assert venture.reports == []
    await venture.tick(1)
    (report,) = venture.reports
    assert "Done since the report of 2027-01-16" in report
    assert [each in report for each in ("first", "second", "third")] == [False, True, True]
    assert needs_person() == []


async def test_a_check_in_killed_at_any_stored_step_reports_once(venture, monkeypatch):
    venture.start(works_at_check_in=True)
    await venture.hire({"say": "Done."})

    for step in itertools.count():
        await venture.note(f"<{step}>")
        was_cut_short = await is_cut_short(venture.tick(DAY), step, monkeypatch)
        await venture.tick()
        assert [f"<{step}>" in each for each in venture.reports] == [False] * step + [True]
        assert venture.reports[-1].count("began") <= 1
        if not was_cut_short:
            break
    assert step > 5


async def test_reports_reach_a_chat_and_a_webhook_whose_secret_is_not_told(venture, monkeypatch):
    statuses, bodies = [500, 204], []

    async def hook(request):
        bodies.append(await request.json())
        return web.Response(status=statuses.pop(0))

    app = web.Application()
    app.router.add_post("/hunter2", hook)
    async with telegram_server(lambda: venture.now, monkeypatch) as chat, TestServer(app) as server:
        venture.start(target=f"webhook:{server.make_url('/hunter2')}")
        venture.start(name="talk", goal="Tell @dana.", target="telegram:-100")
        await venture.note("A domain.")
        await venture.tick(DAY)
        ((_, sentence),) = needs_person()
        await venture.tick(DAY)
    assert "HTTP 500" in sentence
    assert "hunter2" not in sentence + str(venture.lines)
    assert [(each["job"], "A domain." in each["said"]) for each in bodies] == [("launch", True)] * 2
    assert ["Goal: Tell @dana." in text for text in chat.texts] == [True] * 2
    assert needs_person() == []
