import asyncio

import pytest

from sion.agent.models import Fault, ModelFailure, OverBudget
from sion.agent.models.fallback import Cooldowns, Fallback
from tests.agent.billing.rigs import PROMPT, Clock, Stub

OK = 1


def busy(wait_seconds=0):
    return ModelFailure("overloaded", Fault.BUSY, wait_seconds=wait_seconds)


def denied():
    return ModelFailure("the quota is spent", Fault.DENIED)


class Rig:
    """Models `a`, `b` and so on, each given as its outcomes."""

    def __init__(self, *outcomes):
        self.models = [Stub(*each, name=name) for name, each in zip("abc", outcomes, strict=False)]
        self.clock, self.pauses, self.lines = Clock(), [], []
        self.cooldowns = Cooldowns(self.clock)

    async def sleep(self, seconds):
        self.pauses.append(seconds)
        await self.clock.sleep(seconds)

    def fallback(self, models=None, sleep=None):
        models = models or self.models
        return Fallback(models, self.cooldowns, self.lines.append, sleep or self.sleep)

    async def answerer(self):
        """Each time in a new run."""
        return (await self.fallback().reply(PROMPT)).model

    @property
    def calls(self):
        return [model.calls for model in self.models]


async def test_it_goes_by_its_first_model_and_closes_all():
    rig, pieces = Rig([OK], [OK]), []
    fallback = rig.fallback()
    await fallback.reply(PROMPT, pieces.append)
    await fallback.close()
    assert (fallback.name, fallback.spec, pieces, rig.lines) == ("a", None, ["Hi."], [])
    assert [model.closed for model in rig.models] == [True, True]


@pytest.mark.parametrize(("failure", "rest"), [(busy(), 30), (busy(45), 45), (denied(), 3600)])
async def test_a_model_that_fails_is_rested_for_all_runs(failure, rest):
    rig = Rig([failure, OK], [OK])
    assert await rig.answerer() == "b"
    rig.clock.seconds += rest - 1
    assert await rig.answerer() == "b"
    rig.clock.seconds += 1
    assert await rig.answerer() == "a"
    assert (rig.lines, rig.pauses) == ([f"{failure} (trying b)"], [])


async def test_a_model_at_rest_is_asked_when_the_others_fail():
    rig = Rig([busy(), OK], [OK, busy()])
    assert [await rig.answerer() for _ in range(3)] == ["b", "a", "a"]
    assert (rig.calls, rig.pauses) == ([3, 2], [])


@pytest.mark.parametrize("count", [1, 3])
async def test_pauses_double_for_five_minutes(count):
    rig = Rig(*[[busy()]] * count)
    with pytest.raises(ModelFailure, match=r"overloaded \(no answer came in 5 minutes") as raised:
        await rig.answerer()
    assert raised.value.fault is Fault.BUSY
    assert rig.pauses == [2, 4, 8, 16, 32, 60, 60, 60, 58]
    assert rig.calls == [10] * count
    assert len(rig.lines) == 10 * count - 1
    assert rig.lines[count - 1] == "overloaded (trying again in 2 s)"


async def test_a_model_that_is_silent_for_longer_is_asked_once_more():
    rig = Rig([busy()])
    answer = rig.models[0].reply

    async def after_silence(*given):
        rig.clock.seconds += 600
        return await answer(*given)

    rig.models[0].reply = after_silence
    with pytest.raises(ModelFailure):
        await rig.answerer()
    assert rig.calls == [2]


async def test_a_providers_wait_is_obeyed():
    rig = Rig([busy(11), busy(1), OK])
    await rig.answerer()
    assert rig.pauses == [11, 4]
    assert rig.lines[0] == "overloaded (trying again in 11 s)"


async def test_a_providers_wait_holds_while_another_model_is_retried():
    rig = Rig([busy(11), OK], [busy()])
    assert await rig.answerer() == "a"
    assert (rig.pauses, rig.calls[0]) == ([2, 4, 8], 2)


async def test_a_providers_wait_binds_other_runs():
    rig = Rig([busy(11), OK], [OK])
    await rig.answerer()
    await rig.fallback(rig.models[:1]).reply(PROMPT)
    assert (rig.pauses, rig.lines[1]) == ([11], "overloaded (trying again in 11 s)")


async def test_a_wait_of_more_than_five_minutes_ends_the_run_at_once():
    rig = Rig([busy(900)])
    for _ in range(2):
        with pytest.raises(ModelFailure, match=r"overloaded .*a wait of 900 s") as raised:
            await rig.answerer()
    assert (rig.calls, rig.pauses, raised.value.wait_seconds) == ([1], [], 900)


async def test_a_spent_quota_ends_at_once_and_a_later_run_may_try():
    rig = Rig([denied(), OK])
    with pytest.raises(ModelFailure, match=r"^the quota is spent$") as raised:
        await rig.answerer()
    assert (raised.value.fault, rig.calls, rig.pauses, rig.lines) == (Fault.DENIED, [1], [], [])
    assert await rig.answerer() == "a"


async def test_a_denied_model_is_not_retried_beside_a_busy_one():
    rig = Rig([denied()], [busy()])
    with pytest.raises(ModelFailure, match=r"the quota is spent.*overloaded"):
        await rig.answerer()
    assert rig.calls == [1, 10]


@pytest.mark.parametrize("fault", [Fault.REJECTED, Fault.TOO_LONG])
async def test_a_bad_request_goes_to_no_other_model(fault):
    rig = Rig([failure := ModelFailure("no", fault), OK], [OK])
    with pytest.raises(ModelFailure) as raised:
        await rig.answerer()
    assert (raised.value, rig.calls, rig.lines) == (failure, [1, 0], [])
    assert await rig.answerer() == "a"


async def test_a_model_that_does_not_fit_the_budget_gives_way_without_a_rest():
    rig = Rig([OverBudget("too dear"), OK], [OK])
    assert [await rig.answerer() for _ in range(2)] == ["b", "a"]
    assert rig.lines == ["too dear (trying b)"]


@pytest.mark.parametrize(
    ("second", "kind"), [(OverBudget("b too"), OverBudget), (denied(), ModelFailure)]
)
async def test_the_budget_is_blamed_only_if_no_model_fits(second, kind):
    rig = Rig([OverBudget("too dear")], [second])
    with pytest.raises(kind, match=f"too dear.*{second}"):
        await rig.answerer()
    assert rig.pauses == []


async def test_a_providers_words_stay_one_harmless_line():
    rig = Rig([ModelFailure("down\n\x1b[2J", Fault.BUSY), OK])
    await rig.answerer()
    assert rig.lines == [r"down\n\u001b[2J (trying again in 2 s)"]


async def test_a_timer_that_fires_early_costs_no_further_pause():
    rig = Rig([busy(11), OK])
    await rig.fallback(sleep=lambda seconds: rig.sleep(seconds - 0.001)).reply(PROMPT)
    assert len(rig.pauses) == 1


async def test_a_pause_can_be_cancelled():
    rig = Rig([busy()])
    call = asyncio.create_task(rig.fallback(sleep=asyncio.sleep).reply(PROMPT))
    await rig.models[0].asked.wait()
    call.cancel()
    await asyncio.wait([call])
    assert (call.cancelled(), rig.calls) == (True, [1])
