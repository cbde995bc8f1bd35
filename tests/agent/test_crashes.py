"""A process that is killed at any point of a payment, and then continued, pays exactly once."""

import asyncio
import signal
import sys
from pathlib import Path

import pytest

from sion.agent import Say, Status, open_runtime
from sion.agent.journal import Journal
from sion.agent.sessions import SessionStore
from sion.client import USD
from tests.agent.rigs import call, pay

STEPS = (
    "session stored",
    "call stored",
    "call begun",
    "envelope stored",
    "submitted",
    "outcome stored",
    "result stored",
    "answer stored",
    "ending stored",
)


@pytest.fixture
def run_killed(helper, scripted):
    paying = scripted(pay(), {"when": "paid:", "say": "Settled."})

    async def run(step_number, model=paying, *options):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, Path(__file__).with_name("killed.py"), str(step_number)),
            *("--node", helper.client.url, "agent", "run", "helper", "helper", "--task", "Work."),
            *("--model", model, "--autonomy", "L6", *options),
        )
        return await process.wait()

    return run


async def resume(helper, answer=None):
    """Returns the calls that stay in doubt."""
    async with open_runtime(helper.client, helper.wallets) as runtime:
        (record,) = await runtime.store.sessions()
        assert record.status is Status.INTERRUPTED
        assert (await runtime.resume(record.id, helper.listen, answer)).status is Status.DONE
        return await Journal(runtime.store, record.id).unknown()


async def test_these_are_all_the_steps(run_killed):
    assert await run_killed(len(STEPS) + 1) == 0


@pytest.mark.parametrize(
    ("step", "pulses"),
    [(step, 0) for step in STEPS[:-1]] + [("envelope stored", 21), ("submitted", 21)],
)
async def test_it_pays_once(helper, run_killed, step, pulses):
    assert await run_killed(STEPS.index(step) + 1) == -signal.SIGKILL
    was_submitted = STEPS.index(step) >= STEPS.index("submitted")
    assert await helper.remaining_usd() == (18 if was_submitted else 20)
    if pulses:
        await helper.client.advance(pulses)
    assert await resume(helper) == []
    assert (await helper.remaining_usd(), await helper.fee_money()) == (18, USD - 1200)
    assert ("agent: Settled." in helper.lines) == (step != "answer stored")


async def test_a_message_after_a_crash_sends_nothing(helper, run_killed):
    await run_killed(STEPS.index("envelope stored") + 1)
    assert len(await resume(helper, Say("Stop."))) == 1
    assert helper.answers == ["✗ outcome unknown: its run was interrupted"]
    assert await helper.remaining_usd() == 20


@pytest.mark.parametrize("step", [3, 4, 5, 6, 9, 10, 13, 14, 15])
async def test_a_subagent_is_spawned_once_and_pays_once(helper, run_killed, scripted, step):
    """The steps: the spawn's, the subagent's first, its payment's, its last, and its retirement."""
    spawning = scripted(call("agent_spawn", name="buyer", budget="5", task="Buy it."))
    options = "--delegate", "--subagent-model", scripted(pay(), {"say": "Bought."})
    assert await run_killed(step, spawning, *options) == -signal.SIGKILL
    async with SessionStore.open() as store:
        root = (await store.sessions())[-1]
    assert (await helper.resume(root.id)).status is Status.DONE
    assert helper.answers[0].endswith("done; it said: Bought. Its calls: ledger_pay ok.")
    assert (await helper.remaining_usd(), helper.wallets.names()) == (
        18,
        ["helper", "helper-buyer"],
    )
