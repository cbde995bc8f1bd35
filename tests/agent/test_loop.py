import asyncio

import pytest

from sion.agent import Approve, Level, Say, Status
from sion.agent.messages import Call, Note, Reply
from sion.agent.policy import Effect
from sion.agent.sessions import SessionError
from sion.agent.tools import CallFailed, Output, object_schema
from tests.agent.rigs import SESSION, Replies, call, results


async def fail(_):
    raise CallFailed("no luck")


def numbered(tool, count):
    return [{"call": tool, "input": {"n": number}} for number in range(count)]


async def test_transcript(rig):
    rig.add("broken", Effect.READ, fail)
    await rig.start(
        [{"call": "write", "input": {"b": 1, "a": "é"}}, {"call": "broken"}, {"say": "Over."}]
    )
    assert rig.lines == [
        f"session {SESSION} for agent aaaaaaaa",
        '  → write {"a":"é","b":1}',
        "  ← fine",
        "  → broken {}",
        "  ✗ no luck",
        "agent: Over.",
        f"session {SESSION}: done",
    ]


@pytest.mark.parametrize(
    ("successes", "turns_max", "turns"),
    [(0, 32, 12), (1, 32, 16), (2, 32, 20), (50, 32, 32), (50, 5, 5), (10, 100, 52)],
)
async def test_turns_grow_with_progress(rig, successes, turns_max, turns):
    script = numbered("read", successes) + numbered("missing", 60)
    session = await rig.start(script, turns_max=turns_max)
    assert (session.record.status, session.turn) == (Status.OUT_OF_TURNS, turns)
    assert len(results(session)) == turns


async def test_the_last_turn_may_finish_and_a_later_run_has_its_own_turns(rig):
    script = [*numbered("read", 3), {"say": "Over."}]
    assert (await rig.start(script, turns_max=2)).record.status is Status.OUT_OF_TURNS
    assert (await rig.resume(script)).record.status is Status.DONE
    assert len(rig.ran) == 3


async def test_adjacent_reads_run_together_and_keep_their_order(rig):
    second_ended = asyncio.Event()

    async def first(_):
        await asyncio.wait_for(second_ended.wait(), 10)
        rig.ran.append("first ended")
        return "one"

    async def second(_):
        second_ended.set()
        return "two"

    rig.add("first", Effect.READ, first)
    rig.add("second", Effect.READ, second)
    calls = [{"call": name} for name in ("first", "second", "write", "read")]
    session = await rig.start([{"calls": calls}])
    assert [text for _, text in results(session)] == ["one", "two", "fine", "fine"]
    assert rig.ran == ["first {}", "second {}", "first ended", "write {}", "read {}"]


async def test_a_call_that_failed_twice_is_blocked(rig):
    rig.add("broken", Effect.WRITE, fail)
    session = await rig.start([{"call": "broken"}] * 3 + numbered("broken", 1))
    texts = [text.partition(":")[0] for _, text in results(session)]
    assert texts == ["no luck", "no luck", "blocked", "no luck"]
    assert rig.ran == ["broken {}", "broken {}", 'broken {"n":0}']


async def test_checks_come_before_the_policy_and_a_refusal_lets_the_run_go_on(rig):
    rig.add("strict", Effect.SPEND, schema=object_schema(n={"type": "string"}))
    script = [{"call": "missing"}, *numbered("strict", 1), *[{"call": "spend"}] * 3]
    session = await rig.start(script, level=Level.L4)
    assert [text for _, text in results(session)][:4] == [
        "there is no tool named 'missing'; the tools are external, read, spend, strict, write",
        "bad input: n: 0 is not of type 'string'",
        *["not allowed: autonomy L4 refuses spend calls"] * 2,
    ]
    assert results(session)[4][1].startswith("blocked")
    assert (session.record.status, rig.ran) == (Status.DONE, [])


async def test_empty_arguments_run_and_cut_off_ones_do_not(rig):
    calls = Call.parse("c1", "read", ""), Call.parse("c2", "spend", '{"to":"bob","amount":1')
    model = Replies(Reply(calls=calls), Reply("Over."))
    await rig.start(model)
    assert rig.ran == ["read {}"]
    _, reply, _, refused = model.prompts[1].messages
    assert reply.calls[1].input == {}
    assert (refused.call_id, refused.status) == ("c2", "failed")
    assert "cut off" in refused.text


async def test_asking_ends_the_run_and_the_later_calls_do_not_run(rig):
    calls = [{"call": name} for name in ("write", "spend", "read", "external")]
    session = await rig.start([{"calls": calls}, {"say": "Over."}], level=Level.L5)
    assert session.record.status is Status.NEEDS_APPROVAL
    assert rig.ran == ["write {}"]
    assert [status for status, _ in results(session)] == ["ok", "not run", "not run"]
    assert [call.tool for call in session.unanswered] == ["spend"]


@pytest.mark.parametrize(
    ("circle", "warned_after", "stopped_after"),
    [(["read"], 3, 5), (["write"], 3, 5), (["read", "write"], 6, 10), (["missing"], 3, 5)],
)
async def test_circling_is_warned_of_and_then_stopped(rig, circle, warned_after, stopped_after):
    session = await rig.start([{"call": name} for name in circle] * 20)
    assert (session.record.status, len(results(session))) == (Status.STUCK, stopped_after)
    notes = [at for at, each in enumerate(session.messages) if isinstance(each, Note)]
    assert notes == [1 + 2 * warned_after]


async def test_a_changing_result_or_a_heeded_warning_is_no_circle(rig):
    async def count(_):
        return str(len(rig.ran))

    rig.add("poll", Effect.READ, count)
    script = ([{"call": "read"}] * 4 + [{"call": "poll"}] * 6) * 2
    assert (await rig.start(script)).record.status is Status.DONE


async def test_a_question_ends_the_run_and_its_answer_is_the_result(rig):
    asking = call("ask_person", question="Which?", choices=["red", "blue"])
    script = [{"calls": [asking, call("write")]}, {"when": "answered: blue", "say": "Blue."}]
    record = (await rig.start(script, may_ask=True)).record
    assert (record.status, record.waiting.why) == (Status.ASKS, "Which? (red / blue)")
    assert (await rig.resume()).record.status is Status.ASKS
    with pytest.raises(SessionError, match="--say"):
        await rig.resume(answer=Approve("cli:ann"))
    assert ((await rig.resume(answer=Say("blue"))).last_said, rig.ran) == ("Blue.", [])


@pytest.mark.parametrize(("failures", "status"), [(2, Status.DONE), (3, Status.UNVERIFIED)])
async def test_a_run_is_done_only_once_its_check_passes(rig, failures, status):
    verdicts = [False] * failures + [True]

    async def verify():
        return verdicts.pop(0), Output("1 test failed", outside="downloads/log")

    rig.verify = verify
    session = await rig.start([{"say": "Done."}] * 9, verify="make test")
    assert (session.record.status, session.turn) == (status, 3)
    assert session.messages[2].text.endswith("\n1 test failed")
    assert session.record.marks.outside == "downloads/log"


async def test_a_model_may_give_up_on_a_check(rig):
    script = [{"calls": [call("cannot_complete", why="The data is missing."), call("write")]}]
    session = await rig.start(script, verify="make test")
    assert (session.record.status, rig.ran) == (Status.CANNOT_COMPLETE, [])
    assert (session.record.why, session.unanswered) == ("The data is missing.", [])


async def test_a_mistyped_name_of_an_unlisted_tool_gets_the_nearest(rig):
    rig.add("git_close_issue", Effect.WRITE, listed=False)
    session = await rig.start([call("tools_call", name="git_closeissue", input={})])
    assert results(session)[0][1].endswith("through tools_call git_close_issue and others")
