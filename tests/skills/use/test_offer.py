import pytest

from sion.agent import Level, Say, Status
from sion.agent.messages import Call, Reply
from sion.agent.models import ModelFailure
from sion.agent.record import Marks
from sion.skills.sources import Source, write_source
from tests.agent.rigs import Replies, call, results
from tests.skills.folders import write_skill
from tests.skills.use.rigs import notes, read, write

ASKED = "the model is asked whether to write a skill"
ANSWER = {"say": "The answer."}


def steps(count):
    return [call("read", number=number) for number in range(count)]


async def test_five_calls_bring_an_offer_that_leaves_the_answer_alone(rig):
    session = await rig.start([*steps(5), ANSWER, call("spend"), write(), {"say": "Kept."}])
    assert (session.record.status, session.last_said) == (Status.DONE, "The answer.")
    assert rig.notices == [ASKED, "it says: Kept."]
    assert [status for status, _ in results(session)[5:]] == ["failed", "ok"]
    assert "spend {}" not in rig.ran
    assert (rig.folder / "refunds" / "SKILL.md").exists()
    await rig.resume(answer=Say("Thanks."))
    assert rig.notices.count(ASKED) == 1


@pytest.mark.parametrize(
    ("script", "settings", "asked"),
    [
        (steps(5), {"level": Level.L3}, True),
        (steps(5), {"level": Level.L2}, False),
        (steps(5), {"reflect": False}, False),
        (steps(5), {"turns_max": 6}, False),
        ([*steps(4), call("absent")], {}, False),
        ([write(), *steps(5)], {}, False),
        ([write("!"), *steps(5)], {}, True),
        ([*steps(5), call("spend")], {"level": Level.L5}, False),
    ],
)
async def test_when_it_is_made(rig, script, settings, asked):
    await rig.start([*script, ANSWER], **settings)
    assert (ASKED in rig.notices) == asked


async def test_it_never_waits_for_a_person(rig):
    write_skill(rig.folder, "refunds")
    session = await rig.start([*steps(5), ANSWER, write()], Marks("a page", 1000))
    assert session.record.status is Status.DONE
    assert results(session)[-1][1].startswith("not allowed now: it would wait for a person")


async def test_a_model_that_fails_then_costs_the_run_nothing(rig):
    calls = tuple(Call(str(number), "read", {"number": number}) for number in range(5))
    model = Replies(Reply("", calls), Reply("The answer."), ModelFailure("refused", "it refused"))
    session = await rig.start(model)
    offered = {tool.name for tool in model.prompts[-1].tools}
    assert offered == {"skill_read", "skill_file", "skill_write"}
    assert (session.record.status, notes(session)) == (Status.DONE, [])
    assert rig.notices[-1].startswith("the question whether to write a skill is dropped: ")


@pytest.mark.parametrize("kind", ["outside", "confidential"])
@pytest.mark.parametrize("is_marked", [False, True])
async def test_it_adds_no_mark_that_would_hold_the_answer_back(rig, kind, is_marked):
    write_source(write_skill(rig.folder, "refunds"), Source(**{kind: "a file"}))
    marks = Marks(outside_at_seconds=1000, **{kind: "a file"}) if is_marked else None
    session = await rig.start([*steps(5), ANSWER, read()], marks)
    assert (getattr(session.record.marks, kind) is not None) == is_marked
    assert ("Look the order up." in results(session)[-1][1]) == is_marked
