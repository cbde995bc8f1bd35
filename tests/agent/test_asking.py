import asyncio

import pytest

from sion.agent import Status
from sion.agent.messages import Call, Reply, Usage
from sion.agent.models import Fault, ModelFailure
from sion.agent.policy import Effect
from tests.agent.rigs import Replies, call, results


def working(number, tokens):
    return Reply(calls=(Call("c", "read", {"n": number}),), usage=Usage(tokens - 1, 1))


async def test_a_spent_token_budget_gets_one_closing_answer_and_the_run_can_go_on(rig):
    closing = Reply("Half done.", (Call("c", "spend", {}),))
    model = Replies(working(1, 3000), working(2, 4000), closing, Reply("Over."))
    session = await rig.start(model, budget_tokens=10_000, answer_tokens_max=1000)
    assert [prompt.may_call for prompt in model.prompts] == [True, True, False]
    assert (session.record.status, session.last_said) == (Status.OUT_OF_BUDGET, "Half done.")
    assert "--budget-tokens" in session.record.why
    session = await rig.resume()
    assert (session.record.status, session.last_said, len(rig.ran)) == (Status.DONE, "Over.", 2)


async def test_an_answer_that_is_cut_off_is_asked_for_again_with_double(rig):
    cut = Reply(calls=(Call.parse("c", "spend", '{"amount":1'),), cut_off=True)
    whole = Reply(calls=(Call("c", "spend", {"amount": 15}),))
    model = Replies(cut, whole, cut, ModelFailure("over its limit", Fault.REJECTED), Reply("Over."))
    session = await rig.start(model, answer_tokens_max=100)
    assert [prompt.answer_tokens_max for prompt in model.prompts] == [100, 200, 100, 200, 100]
    assert rig.ran == ['spend {"amount":15}']
    assert "cut off" in results(session)[1][1]


async def test_half_an_answer_is_not_done(rig):
    model = Replies(*[Reply("The first half", cut_off=True)] * 2, Reply("The rest."))
    assert "--max-tokens" in (await rig.start(model)).record.why
    assert (await rig.resume()).last_said == "The rest."


async def test_a_model_failure_names_its_cause_and_the_session_goes_on(rig):
    model = Replies(working(1, 5), ModelFailure("the key is wrong", Fault.DENIED), Reply("Over."))
    record = (await rig.start(model)).record
    assert (record.status, record.why) == (Status.MODEL_FAILURE, "the key is wrong")
    record = (await rig.resume()).record
    assert (record.status, record.why, len(rig.ran)) == (Status.DONE, "", 1)


@pytest.mark.parametrize("how", ["switch", "person"])
@pytest.mark.parametrize("during", ["a stream", "a back-off"])
async def test_a_stop_interrupts_the_model(rig, how, during):
    async def stall(_):
        rig.runtime.switch.set(True) if how == "switch" else rig.conversation.stop()
        if during == "a back-off":
            raise ModelFailure("busy", Fault.BUSY, wait_seconds=200)
        await asyncio.Event().wait()

    async with asyncio.timeout(30):
        assert (await rig.start(Replies(stall))).record.status is Status.STOPPED


async def test_the_kill_switch_lets_a_running_tool_end_and_starts_no_other(rig):
    async def slow(_):
        rig.runtime.switch.set(True)
        await asyncio.sleep(0.15)
        return "ended"

    rig.add("slow", Effect.WRITE, slow)
    session = await rig.start([{"calls": [call("slow"), call("spend")]}])
    assert (session.record.status, results(session)) == (Status.STOPPED, [("ok", "ended")])
    assert (await rig.resume()).record.status is Status.STOPPED
    rig.runtime.switch.set(False)
    assert (await rig.resume()).record.status is Status.DONE
    assert rig.ran == ["slow {}", "spend {}"]
