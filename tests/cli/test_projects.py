import json

import pytest

from tests.agent.rigs import call, pay
from tests.work.rigs import keep_profile


@pytest.fixture
async def project(sion, helper, scripted):
    """`await project("show")` runs that command on helper/launch."""
    script = pay("5"), pay("4"), call("project_milestone", what="Draft reviewed"), {"say": "Done."}
    await keep_profile(helper, scripted(*script))

    def run(verb, *more, code=0):
        verb, _, rest = verb.partition(" ")
        return sion(f"agent project {verb} helper launch {rest}", *more, code=code)

    return run


async def test_a_project_from_start_to_done(sion, project, helper, tmp_path):
    await project(
        "start --goal 'Get the launch page reviewed' --budget 8 --for 30d --check-in 1d "
        "--milestone 'Draft reviewed' --milestone Live --deliver telegram:-100123"
    )
    worked = await project("work --steer 'the review'")
    assert "✗ not sent: project helper/launch has 3 USD left" in worked.out
    heading = "helper/launch: active, 3 USD left of 8 USD, 1 of 2 milestones reached"
    assert worked.lines[-1] == f"project {heading}"
    assert (await sion("agent project list")).lines == [heading]
    assert await helper.remaining_usd() == 15

    await project("note 'Bought a domain' --spent 1.5")
    assert (await project("reached live")).lines == ["reached: Live"]
    shown = (await project("show")).out
    for part in ("every 1 day, to telegram:-100123", "Every milestone", "steered to: the review"):
        assert part in shown
    assert "nothing" in (await project("trust")).err

    path = tmp_path / "reports"
    report = await project(f"report --deliver file:{path}")
    assert "Bought a domain (spent 1.5 USD)" in report.out
    assert "Nothing was done" in json.loads((await project("report --json")).out)["said"]
    assert json.loads(path.read_text().splitlines()[0])["said"] == report.out.strip()

    for verb, state in (("pause", "paused"), ("resume", "active"), ("done", "done")):
        assert f"launch: {state}," in (await project(verb)).out
    for verb in ("resume", "stop"):
        assert "is done for good" in (await project(verb, code=1)).err
    found = json.loads((await project("show --json")).out)
    assert (found["left_usd"], found["sessions"], found["log"][-1]["what"]) == ("1.5", 1, "done")
    del found["log"]
    assert json.loads((await sion("agent project list --json")).out) == [found]


async def test_the_scheduler_works_and_reports_and_waiting_lists_a_failure(
    sion, project, tmp_path, monkeypatch
):
    (tmp_path / "out").write_text("in the folder's way")
    with monkeypatch.context() as patched:
        patched.setattr("sion.cli.projects.time", type("Past", (), {"time": lambda: 1e9}))
        await project(f"start --goal G --work-at-check-in --deliver file:{tmp_path}/out/reports")
    assert "overdue" in (await project("show")).out
    assert "done: Done." in (await sion("agent scheduler --once")).out
    assert "launch: its report was not sent" in (await sion("agent waiting")).out
    assert "cannot deliver" in (await project("report", code=1)).err
    assert "launch: stopped" in (await project("stop")).out
    (tmp_path / "out").unlink()
    assert "done: Done." in (await project("report")).out
    assert (await sion("agent waiting")).lines == ["Nothing needs you."]


async def test_bad_input_is_named_and_changes_nothing(sion, project, sion_home):
    for command, complaint in {
        "start --goal ' '": "the goal",
        f"start --goal {'x' * 8001}": "shorten it to 8000",
        "start --goal G --budget -1": "-1",
        "start --goal G --for soon": "not a length of time",
        "start --goal G --check-in 5ms": "--check-in 5ms is out of range",
        "start --goal G --milestone A --milestone a": "each of them once",
        "start --goal G --deliver pigeon:7": "no place to deliver to",
        "show": "there is no project helper/launch",
        "work": "there is no project helper/launch",
    }.items():
        assert complaint in (await project(command, code=1)).err
    await project("start", code=2)
    assert "no profile x" in (await sion("agent project start x y --goal G", code=1)).err
    assert "cannot name a project" in (await sion("agent project show x a/b", code=1)).err
    assert (await sion("agent project list --json")).out == "[]\n"
    assert not (sion_home / "agents" / "projects").exists()

    hook = "--deliver webhook:http://127.0.0.1:9/hunter2"
    started = await sion(f"agent project start Helper ' LAUNCH' --goal G --budget 1 {hook}")
    before = (await project("show --json")).out
    assert "hunter2" not in started.out + before
    for command, complaint in {
        "start --goal Other": "exists",
        "note ''": "the note",
        "note N --spent 2": "has 1 USD left",
        "note N --spent lots": "lots",
        "reached Live": "has no milestone 'Live'",
        "report --deliver nowhere": "no place to deliver to",
        "work --steer ''": "--steer",
    }.items():
        assert complaint in (await project(command, code=1)).err
    assert "no project helper/x" in (await sion("agent project pause helper x", code=1)).err
    assert (await project("show --json")).out == before
