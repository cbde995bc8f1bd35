"""Runs that fail, and runs that race."""

import asyncio
from functools import partial

import pytest

from sion.agent.asking import Stopped
from sion.agent.messages import Reply
from sion.agent.models import Fault, ModelFailure
from sion.memory.dream.runs import RETRY_SECONDS, last_run
from tests.memory.dream.rigs import DAY, claim, verdict

SHEEP = Reply("Electric sheep.")


async def raising(error):
    raise error


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (SHEEP, "no JSON object"),
        (Reply('{"a":' * 100_000 + "}"), "no JSON object"),
        (Reply('{"reveries": [{"text": "\\ud800", "section": "a"}]}'), "no JSON object"),
        (Reply("{}"), "missing required field `reveries`"),
        (Reply('{"reveries": [{"text": 7, "section": "a"}]}'), "Expected `str`"),
        (Reply('{"reveries": []}', cut_off=True), "cut off"),
    ],
)
async def test_nonsense_changes_nothing_says_why_and_keeps_the_window(agent, reply, why):
    await agent.learns("Be brief.")
    await agent.says("Be thorough.")
    await agent.dream(reviews=[verdict("drop")], reply=reply)
    assert why in (await agent.memory.read(last_run)).run.failure
    assert await agent.texts() == ["Be brief."]
    assert await agent.dream(RETRY_SECONDS[0] - 1) is None
    await agent.dream(1, reviews=[verdict("drop")], reveries=[claim("Be thorough.")])
    assert await agent.texts() == ["Be thorough."]


async def test_after_five_paid_failures_only_a_new_correction_brings_a_try(agent):
    await agent.says("Be brief.")
    for wait in (600, *RETRY_SECONDS[:4]):
        assert await agent.dream(wait - 1) is None
        assert (await agent.dream(1, reply=SHEEP)).failure
    assert await agent.dream(99 * DAY) is None
    await agent.says("Hello?")
    await agent.dream(reveries=[claim(cites=["c2"])])
    assert (await agent.reveries())[0].sources == (0,)


async def test_a_model_that_is_away_is_never_given_up(agent):
    await agent.says("Be brief.")
    away = partial(raising, ModelFailure("it is unreachable", Fault.BUSY))
    for _ in range(7):
        assert (await agent.dream(RETRY_SECONDS[-1], meanwhile=away)).failure == "it is unreachable"


async def test_a_slip_is_told_to_the_model_once(agent):
    await agent.says("Be brief.")
    assert (await agent.dream(reveries=[claim("x" * 201)])).failure
    assert (
        await agent.dream(reveries=[claim("x" * 201)])
    ).summary == "nothing to change, 1 rejected"
    assert "201 characters" in agent.digests["second"]
    assert await agent.dream(DAY) is None


async def test_a_slip_is_mended_though_another_correction_was_heeded(agent):
    await agent.says("Be brief.", "Be kind.")
    assert (await agent.dream(reveries=[claim(), claim("x" * 201, cites=["c2"])])).failure
    await agent.dream(reveries=[claim(), claim("Be kind.", cites=["c2"])])
    assert await agent.texts() == ["Be brief.", "Be kind."]


@pytest.mark.parametrize("error", [Stopped("the kill switch is on"), asyncio.CancelledError()])
async def test_a_run_that_is_cut_short_leaves_nothing(agent, error):
    await agent.learns("Be brief.")
    size = await agent.says("Not brief.") + 1
    with pytest.raises(type(error)):
        await agent.dream(reviews=[verdict("drop")], meanwhile=partial(raising, error))
    assert await agent.size() == size
    assert (await agent.dream(0, reviews=[verdict("drop")])).changes == ("dropped reverie-1",)


async def test_of_two_runs_one_is_applied_and_what_is_said_meanwhile_waits(agent):
    async def rival():
        await agent.dream(0, reveries=[claim("First.")], meanwhile=partial(agent.says, "Later."))

    await agent.says("Be brief.")
    assert await agent.dream(reveries=[claim("Second.")], meanwhile=rival) is None
    assert await agent.texts() == ["First."]
    await agent.dream()
    assert 'c1 "Later."' in agent.digests["second"]
