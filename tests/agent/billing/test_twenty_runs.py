"""Runs in several processes against one budget, judged by the tokens that the server gave out."""

import asyncio
import json
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from sion.agent.record import Status
from sion.agent.runtime import open_runtime
from sion.agent.settings import Settings
from tests.commands import SION, invoke
from tests.model_servers import Answer, model_server

RUNS = 20
BUDGET = 1_000_000
PRICE_IN, PRICE_OUT = 3, 15
ANSWER_TOKENS = 1000
SETTINGS = Settings(
    models=("local:greedy",),
    model_prices=(f"{PRICE_IN},{PRICE_OUT}",),
    answer_tokens_max=ANSWER_TOKENS,
)


class Greedy:
    """Never finishes, and answers nobody until all the runs are under way."""

    def __init__(self):
        self.calls = self.cost = self.unheard_cost = 0
        self.all_asking = asyncio.Event()

    async def __call__(self, body):
        self.calls += 1
        number, doomed = self.calls, "You will be killed." in json.dumps(body)
        read = len(json.dumps([body["messages"], body["tools"]])) // 3
        written = body["max_tokens"] - (0 if doomed else number * 37 % 500)
        cost = read * PRICE_IN + written * PRICE_OUT
        self.cost += cost
        self.unheard_cost += cost * doomed
        if number == RUNS:
            self.all_asking.set()
        await (asyncio.Event() if doomed else self.all_asking).wait()
        calls = [("ledger_transaction", {"digest": f"{number:064x}"})]
        return Answer(calls=calls, input_tokens=read, output_tokens=written)


@asynccontextmanager
async def command_line(task, *flags):
    process = await asyncio.create_subprocess_exec(
        *(*SION, "agent", "run", "helper", "helper", "--task", task, "--model", *SETTINGS.models),
        *("--model-price", *SETTINGS.model_prices, "--max-tokens", str(ANSWER_TOKENS), *flags),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_twenty_runs_stay_within_one_budget_and_use_most_of_it(client, monkeypatch):
    monkeypatch.setenv("SION_NODE", client.url)
    registered = await asyncio.to_thread(invoke, "agent register alice helper")
    agent, wallets, greedy = (
        bytes.fromhex(registered.id_of("agent")),
        await client.wallets(),
        Greedy(),
    )
    async with AsyncExitStack() as stack, asyncio.timeout(120):
        (await stack.enter_async_context(model_server(greedy))).stand_in(monkeypatch)
        runtime = await stack.enter_async_context(open_runtime(client, wallets))
        flagged, unflagged, doomed = [
            await stack.enter_async_context(command_line(*each))
            for each in (["Go.", "--model-budget", "1/day"], ["Go."], ["You will be killed."])
        ]
        here = asyncio.gather(
            *(
                runtime.start(wallets.load("helper"), agent, "Go.", SETTINGS, lambda event: None)
                for _ in range(RUNS - 3)
            )
        )
        await greedy.all_asking.wait()
        doomed.kill()
        assert {record.status for record in await here} == {Status.OUT_OF_BUDGET}
        for process in (flagged, unflagged):
            printed = (await process.communicate())[0].decode()
            assert process.returncode == 1
            assert "is left of helper's model budget of 1 USD a day" in printed

    assert 0.9 * BUDGET < greedy.cost <= BUDGET
    shown = json.loads((await asyncio.to_thread(invoke, "agent usage helper --json")).out)
    total = shown["total"]
    assert (total["calls"], total["estimated_calls"]) == (greedy.calls, 1)
    assert total["cost"] - total["estimated_cost"] == greedy.cost - greedy.unheard_cost
    assert greedy.unheard_cost <= total["estimated_cost"]
    assert shown["budgets"][0]["used"] == total["cost"] <= BUDGET
