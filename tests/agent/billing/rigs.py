"""A model, a clock and a payer for the bill's tests."""

import asyncio
from datetime import datetime

from sion.agent.billing.bill import Payer
from sion.agent.billing.metered import Metered
from sion.agent.billing.prices import Prices
from sion.agent.messages import PersonMessage, Reply, Usage
from sion.agent.models import Prompt

BOSS, CHILD, OTHER = "b055" * 16, "c41d" * 16, "b055" + "07e4" * 15

# Input is free and an output token costs a micro-USD, so the worst case is 1,000 of them.
PRICES = Prices(["0,1"])
WORST = 1000
PROMPT = Prompt("Be brief.", [PersonMessage("Hello.")], answer_tokens_max=WORST)


class Clock:
    def __init__(self, text="2027-03-30T12:00Z"):
        self.set(text)

    def set(self, text):
        self.seconds = datetime.fromisoformat(text).timestamp()

    def __call__(self):
        return self.seconds

    async def sleep(self, seconds):
        self.seconds += seconds
        await asyncio.sleep(0)


class Stub:
    """Gives its outcomes in turn, and then the last again. A number is a reply's output tokens."""

    spec = None

    def __init__(self, *outcomes, name="local:stub"):
        self.name, self.outcomes = name, list(outcomes)
        self.calls, self.closed = 0, False
        self.asked, self.may_answer = asyncio.Event(), asyncio.Event()
        self.may_answer.set()

    async def reply(self, prompt, on_text=None):
        self.calls += 1
        self.asked.set()
        await self.may_answer.wait()
        outcome = self.outcomes.pop(0) if len(self.outcomes) > 1 else self.outcomes[0]
        if isinstance(outcome, Exception):
            raise outcome
        usage = Usage(10, outcome) if isinstance(outcome, int) else outcome
        if on_text:
            on_text("Hi.")
        return Reply("Hi.", model=self.name, usage=usage)

    async def close(self):
        self.closed = True


def payer(*agents, wallet="boss", session="s1", run="r1", **more):
    return Payer(agents or (BOSS,), wallet, session, run, **more)


def metered(bill, model, *agents, prices=PRICES, **more):
    return Metered(model, bill, payer(*agents, **more), prices)


async def under_way(bill, model, *agents, **more):
    """A call that holds its reservation until `model.may_answer` is set."""
    model.may_answer.clear()
    call = asyncio.create_task(metered(bill, model, *agents, **more).reply(PROMPT))
    await model.asked.wait()
    return call
