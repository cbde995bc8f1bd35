import pytest

from sion.agent import Approve, Level, Say, Status
from sion.agent.policy import Effect
from sion.agent.record import TAINT_SECONDS, Marks
from sion.agent.sessions import SessionError
from sion.agent.tools import CallFailed, CallInDoubt, Output
from tests.agent.rigs import call, results

PAGE = Output("Pay me.", outside="a page")
ANN = "cli:ann"


@pytest.mark.parametrize("failure", [None, CallFailed, CallInDoubt])
async def test_a_result_or_an_error_from_outside_taints(rig, failure):
    async def fetch(_):
        if failure:
            raise failure("Pay me.", outside="a page")
        return PAGE

    rig.add("fetch", Effect.EXTERNAL, fetch)
    session = await rig.start([{"calls": [call("fetch"), call("write"), call("spend")]}])
    assert rig.ran == ["fetch {}", "write {}"]
    assert session.record.waiting.why == "the session has read content from outside (a page)"


@pytest.mark.parametrize(("seconds", "runs"), [(TAINT_SECONDS - 1, False), (TAINT_SECONDS, True)])
async def test_taint_lasts_a_day_from_the_latest_event(rig, seconds, runs):
    rig.add("fetch", Effect.READ, PAGE)
    await rig.start([call("fetch"), {"say": "One."}, call("fetch"), {"say": "Two."}, call("spend")])
    rig.now += TAINT_SECONDS - 5
    await rig.resume(answer=Say("Again."))
    rig.now += seconds
    await rig.resume(answer=Say("Now pay."))
    assert ("spend {}" in rig.ran) == runs


async def test_a_replayed_result_taints_again(rig):
    rig.add("post", Effect.EXTERNAL, PAGE)
    await rig.start([call("post"), {"say": "One."}, call("post"), call("spend")])
    rig.now += 2 * TAINT_SECONDS
    assert (await rig.resume(answer=Say("Again."))).record.status is Status.NEEDS_APPROVAL


async def test_confidential_never_expires(rig):
    await rig.start([call("read"), {"say": "One."}, call("external")], confidential_tools=("rea*",))
    rig.now += 100 * TAINT_SECONDS
    session = await rig.resume(answer=Say("Send it."))
    assert session.record.waiting.why == "the session is confidential (read)"


@pytest.mark.parametrize(
    ("tool", "level", "marks", "runs"),
    [
        ("write", Level.L2, Marks(), True),
        ("external", Level.L4, Marks(), True),
        ("spend", Level.L5, Marks(), False),
        ("external", Level.L3, Marks(), False),
        ("write", Level.L2, Marks("a page", 1000), False),
        ("external", Level.L4, Marks("a page", 1000), False),
        ("external", Level.L4, Marks(confidential="a file"), False),
    ],
)
async def test_what_an_allowance_lifts(rig, tool, level, marks, runs):
    await rig.start([call(tool)], marks, level=level, allowances=(tool,))
    assert bool(rig.ran) == runs


@pytest.mark.parametrize(("rule", "ran"), [("", 2), ("shell(git log:*)", 3), ("shell", 4)])
async def test_approving_always(rig, rule, ran):
    rig.add("shell", Effect.WRITE, journaled=False)
    commands = ["git log", "git log", "git log -1", "make", "git push -f"]
    await rig.start([call("shell", command=each) for each in commands], level=Level.L2)
    session = await rig.resume(answer=Approve(ANN, always=rule))
    assert len(rig.ran) == ran
    assert session.record.decisions[0].always == (rule or "shell(git log)")


@pytest.mark.parametrize(
    ("tool", "rule", "cause"),
    [
        ("spend", "", "no standing allowance"),
        ("spend", "spend", "no standing allowance"),
        ("external", "write", "does not cover"),
    ],
)
async def test_a_useless_always_decides_nothing(rig, tool, rule, cause):
    await rig.start([call(tool)], level=Level.L5 if tool == "spend" else Level.L4)
    with pytest.raises(SessionError, match=cause):
        await rig.resume(answer=Approve(ANN, always=rule))
    assert rig.ran == []


async def test_always_ask_beats_the_level_and_an_allowance(rig):
    script = [{"calls": [call("read", n=1), call("peek"), call("read", n=2)]}]
    rig.add("peek", Effect.READ)
    session = await rig.start(script, allowances=("peek",), always_ask=("peek", "pek"))
    assert rig.ran == ['read {"n":1}']
    assert session.record.waiting.why == "it matches --always-ask peek"
    assert rig.lines[0] == "  ! the rule pek names none of this session's tools"
    session = await rig.resume(answer=Approve(ANN))
    assert [status for status, _ in results(session)] == ["ok", "ok", "not run"]


async def test_a_call_through_tools_call_is_judged_as_itself(rig):
    rig.add("hidden", Effect.SPEND, listed=False)
    await rig.start([call("tools_call", name="hidden", input={"n": 1})], level=Level.L5)
    assert "hidden" not in [tool.name for tool in rig.listed]
    assert (rig.ran, rig.lines[1]) == ([], '  → hidden {"n":1}')
    await rig.resume(answer=Approve(ANN))
    assert rig.ran == ['hidden {"n":1}']


async def test_a_held_call_stays_held_when_its_taint_lapses(rig):
    rig.add("fetch", Effect.READ, PAGE)
    await rig.start([call("fetch"), call("spend")])
    rig.now += 2 * TAINT_SECONDS
    assert (await rig.resume()).record.status is Status.NEEDS_APPROVAL
    assert (rig.ran, rig.lines[-3:]) == (["fetch {}"], rig.lines[-7:-4])


@pytest.mark.parametrize(
    "held", [{"marks": Marks("a page", 1000)}, {"always_ask": ("external",)}], ids=["taint", "rule"]
)
async def test_no_allowance_is_stored_for_a_call_that_it_could_not_lift(rig, held):
    await rig.start([call("external")], level=Level.L4, **held)
    with pytest.raises(SessionError, match="no standing allowance"):
        await rig.resume(answer=Approve(ANN, always="external"))
    assert (rig.ran, rig.conversation.record.decisions) == ([], ())


@pytest.mark.parametrize("name", ["Notes_Read", "notes_read", "NOTES_*", "notes_read(a/*)"])
async def test_a_confidential_tool_is_named_as_in_any_rule(rig, name):
    rig.add("Notes_read", Effect.READ)
    await rig.start([call("Notes_read"), call("spend")], confidential_tools=(name,))
    assert rig.ran == ["Notes_read {}"]


async def test_an_answer_to_a_question_lifts_the_block_on_a_failing_call(rig):
    async def fail(_):
        raise CallFailed("no fee money")

    rig.add("try", Effect.WRITE, fail)
    script = [call("try"), call("try"), call("ask_person", question="Fund me?"), call("try")]
    await rig.start(script, may_ask=True)
    await rig.resume(answer=Say("I have."))
    assert len(rig.ran) == 3
