import pytest

from sion.agent import Level, Status
from sion.agent.journal import REPLAYED, Journal, call_key, settle
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.sessions import SessionError
from sion.agent.tools import CallFailed, Output
from tests.agent.rigs import SESSION, results

SCRIPT = [{"calls": [{"call": "write"}, {"call": "send"}]}, {"call": "send"}, {"say": "Over."}]


class Crash(Exception):
    pass


@pytest.fixture
async def crashed(rig):
    """A session that stopped inside `send`, which will work from now on."""

    async def crash(_):
        raise Crash

    rig.add("send", Effect.EXTERNAL, crash)
    with pytest.raises(Crash):
        await rig.start(SCRIPT)
    rig.add("send", Effect.EXTERNAL)
    (entry,) = await Journal(rig.store, SESSION).unknown()
    return entry


def test_a_key_depends_on_the_session_the_tool_and_the_input_but_not_its_order():
    key = call_key(SESSION, Call("c1", "send", {"a": 1, "b": {"c": 2, "d": 3}}))
    assert len(key) == 32
    assert key == call_key(SESSION, Call("c2", "send", {"b": {"d": 3, "c": 2}, "a": 1}))
    others = (SESSION, "send", 1), (SESSION, "send", 2), (SESSION, "post", 1), ("f" * 16, "send", 1)
    assert len({call_key(id, Call("c", tool, {"a": a})) for id, tool, a in others}) == 4


async def test_an_effect_is_replayed_and_a_read_is_repeated(rig):
    session = await rig.start([{"call": "write"}, {"call": "read"}] * 2)
    assert rig.ran == ["write {}", "read {}", "read {}"]
    assert results(session)[2] == ("ok", f"{REPLAYED} fine")


async def test_a_call_that_certainly_failed_runs_again(rig):
    async def fail_once(_):
        if len(rig.ran) == 1:
            raise CallFailed("busy")
        return "sent"

    rig.add("send", Effect.EXTERNAL, fail_once)
    session = await rig.start([{"call": "send"}] * 2)
    assert results(session) == [("failed", "busy"), ("ok", "sent")]


async def test_nobody_is_asked_about_a_call_that_is_done(rig):
    await Journal(rig.store, SESSION).finish(Call("c", "spend", {}), Output("spent"))
    session = await rig.start([{"call": "spend"}], level=Level.L5)
    assert (session.record.status, rig.ran) == (Status.DONE, [])


async def test_a_call_that_waits_for_approval_is_not_in_doubt(rig):
    await rig.start([{"call": "spend"}], level=Level.L5)
    assert await Journal(rig.store, SESSION).unknown() == []


async def test_an_interrupted_call_is_held(rig, crashed):
    session = await rig.resume(SCRIPT)
    assert rig.ran == ["write {}", "send {}"]
    assert [status for status, _ in results(session)] == ["ok", "unknown", "unknown"]
    assert results(session)[1][1].startswith("outcome unknown")
    assert f"sion agent settle {SESSION} {crashed.key[:8]}" in results(session)[1][1]


@pytest.mark.parametrize(
    ("happened", "sends", "text"),
    [("it arrived", 1, f"{REPLAYED} settled by cli:ann: it arrived"), (None, 2, "fine")],
)
async def test_settling(rig, crashed, happened, sends, text):
    async with rig.store.take(SESSION) as session:
        await settle(session, crashed.key[:6].upper(), happened, "cli:ann")
    assert results(await rig.resume(SCRIPT))[1] == ("ok", text)
    assert rig.ran.count("send {}") == sends


async def test_settling_needs_one_call_in_doubt(rig, crashed):
    done = call_key(SESSION, Call("c", "write", {}))
    async with rig.store.take(SESSION) as session:
        for prefix in ("", "xyz", done):
            with pytest.raises(SessionError, match="no calls of unknown outcome"):
                await settle(session, prefix, None, "cli:ann")
    assert await Journal(rig.store, SESSION).unknown() == [crashed]
    assert await Journal(rig.store, "f" * 16).unknown() == []


async def test_results_for_calls_that_are_not_tried_again(rig, crashed):
    journal = Journal(rig.store, SESSION)
    calls = [Call("c", tool, {}) for tool in ("write", "send", "spend")]
    found = [await journal.without_running(call, "too late") for call in calls]
    assert [status for status, _ in found] == ["ok", "unknown", "not run"]
