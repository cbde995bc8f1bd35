import itertools
from dataclasses import replace
from functools import partial

import pytest

from sion.agent import Approve, Decline, Level, Runtime, Say, ScriptedModel, Settings, Status
from sion.agent.events import Called
from sion.agent.sessions import SessionError
from sion.client import Client
from sion.errors import SionError
from sion.node.devnet import serve_devnet
from tests.agent.rigs import pay

SESSION = "01" * 8


class Runs:
    """One session at L5, with a clock that the test moves."""

    def __init__(self, helper, rig):
        self.helper, self.now = helper, 1000.0
        self.runtime = Runtime(
            *(helper.client, helper.wallets, rig.store, rig.runtime.bill),
            clock=lambda: self.now,
            random_bytes=lambda size: b"\1" * size,
        )

    async def start(self, script, **options):
        helper, self.model = self.helper, ScriptedModel(script)
        return await self.runtime.start(
            helper.wallet,
            helper.agent,
            "Work.",
            Settings(**options),
            helper.listen,
            models=[self.model],
        )

    async def resume(self, answer=None, listen=None):
        listen = listen or self.helper.listen
        return await self.runtime.resume(SESSION, listen, answer, models=[self.model])


@pytest.fixture
def runs(helper, rig):
    return Runs(helper, rig)


async def test_an_approval_covers_one_call(runs, helper):
    record = await runs.start([pay("1"), pay("2"), {"say": "Over."}])
    assert (record.status, await helper.remaining_usd()) == (Status.NEEDS_APPROVAL, 20)
    record = await runs.resume(Approve("cli:ann"))
    assert (record.status, await helper.remaining_usd()) == (Status.NEEDS_APPROVAL, 19)
    record = await runs.resume(Approve("cli:ben"))
    assert (record.status, await helper.remaining_usd()) == (Status.DONE, 17)
    assert [(each.by, each.at_seconds) for each in record.decisions] == [
        ("cli:ann", 1000),
        ("cli:ben", 1000),
    ]


async def test_an_approval_does_not_cover_a_retry(runs, helper):
    await runs.start([pay(to="carol")] * 2)
    assert (await runs.resume(Approve("cli:ann"))).status is Status.NEEDS_APPROVAL
    assert len(helper.answers) == 1


@pytest.mark.parametrize(("seconds", "remaining"), [(900, 18), (901, 20), (-1, 20)])
async def test_an_approval_lasts_fifteen_minutes(runs, helper, seconds, remaining):
    def crash(event):
        if isinstance(event, Called):
            raise InterruptedError

    await runs.start([pay()])
    with pytest.raises(InterruptedError):
        await runs.resume(Approve("cli:ann"), crash)
    runs.now += seconds
    await runs.resume()
    assert await helper.remaining_usd() == remaining


async def test_a_decision_on_another_request_is_rejected(runs, helper):
    await runs.start([pay()])
    request = helper.lines[-2].partition("--request ")[2][:8]
    for answer in (Approve("cli:ann", "0" * 8), Decline("cli:ann", "no", request[:7])):
        with pytest.raises(SessionError, match=f"waits on request {request}"):
            await runs.resume(answer)
    assert (await runs.resume()).status is Status.NEEDS_APPROVAL
    assert await helper.remaining_usd() == 20
    assert (await runs.resume(Approve("cli:ann", request))).status is Status.DONE
    with pytest.raises(SessionError, match="not waiting for approval"):
        await runs.resume(Approve("cli:ann", request))


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (Decline("cli:ann", "too dear"), "✗ declined by cli:ann: too dear"),
        (Say("yes, approved"), "✗ not run: a person wrote first"),
    ],
)
async def test_nothing_but_an_approval_pays(runs, helper, answer, result):
    await runs.start([pay(), {"say": "Over."}])
    assert (await runs.resume(answer)).status is Status.DONE
    assert (helper.answers, await helper.remaining_usd()) == ([result], 20)


async def test_a_done_session_goes_on_only_when_told_something(runs, helper):
    await runs.start([{"say": "First."}, {"when": "again", "say": "Second."}])
    with pytest.raises(SessionError, match="--say"):
        await runs.resume()
    await runs.resume(Say("Once AGAIN."))
    assert helper.lines[-2] == "agent: Second."


async def test_a_person_s_message_lifts_a_block(runs, helper):
    await runs.start([*[pay(to="dave")] * 3, {"say": "Stuck."}, pay(to="dave")], level=Level.L6)
    await runs.resume(Say("Try again."))
    kinds = [answer.partition(":")[0] for answer in helper.answers]
    assert [kind for kind, _ in itertools.groupby(kinds)] == [
        "✗ not sent",
        "✗ blocked",
        "✗ not sent",
    ]


async def test_a_session_keeps_to_its_chain(runs, helper, tmp_path):
    await runs.start([pay()])
    async with serve_devnet(tmp_path / "other") as other, Client(other.url) as elsewhere:
        with pytest.raises(SessionError, match="belongs to chain"):
            await replace(runs.runtime, client=elsewhere).resume(
                SESSION, helper.listen, Approve("cli:ann"), models=[runs.model]
            )
    assert (await runs.runtime.store.find(SESSION)).decisions == ()


async def test_a_model_from_a_program_cannot_be_reopened(runs, helper):
    await runs.start([pay()])
    with pytest.raises(SessionError, match="give it one with --model"):
        await runs.runtime.resume(SESSION, helper.listen, Approve("cli:ann"))


async def test_a_bad_start_leaves_no_session(runs, helper):
    start, settings = partial(runs.runtime.start, models=[ScriptedModel([])]), Settings()
    with pytest.raises(SessionError, match="run the agent with its own wallet, helper"):
        await start(helper.wallets.load("alice"), helper.agent, "Work.", settings, helper.listen)
    for task, cause in ((" \n", "empty"), ("\udcff", "Unicode"), ("x" * 2**21, "shorten")):
        with pytest.raises(SionError, match=cause):
            await start(helper.wallet, helper.agent, task, settings, helper.listen)
    assert await runs.runtime.store.sessions() == []
