from sion.channels import SendFailed, Throttled
from sion.work import waiting
from tests.work.rigs import ask


async def test_eight_tries_then_the_operator_and_always_in_order(desk):
    await desk.hire({"say": "Done."})
    desk.chat.says("dana", "Go.")
    desk.chat.failures = [SendFailed("it is down")] * 8
    async with desk.runner() as runner:
        for tries, wait in enumerate((60, 120, 240, 480, 960, 1920, 3600, 10**6), 1):
            await runner.once()
            desk.now += wait - 1
            await runner.once()
            assert len(desk.chat.unsure) == tries
            desk.now += 1
    assert (desk.states, desk.chat.sent) == (["completed"], [])
    assert "sion agent work retry helper w1" in waiting.needs_person()[0][1]
    await desk.order("retry")
    await desk.once()
    assert [text[:5] for text in desk.chat.sent] == ["On it", "Done."]
    assert waiting.needs_person() == []


async def test_doubt_lasts_until_it_is_sent_and_a_throttle_is_no_try(desk):
    await desk.hire({"say": "Done."})
    desk.chat.says("dana", "Go.")
    desk.chat.failures = [SendFailed("no"), SendFailed("lost", in_doubt=True), SendFailed("no")]
    desk.chat.failures += [Throttled("later", 5)] * 9
    async with desk.runner() as runner:
        for _ in range(13):
            await runner.once()
            desk.now += 1000
    assert desk.chat.unsure == [None, None, *[1_001_000] * 11, None]
    assert len(desk.chat.sent) == 2


async def test_a_final_refusal_waits_at_once_and_holds_up_no_other_thread(desk):
    await desk.hire({"say": "Done."})
    desk.chat.failures = [SendFailed("it is locked", final=True)]
    for thread in (1, 2):
        desk.chat.says("dana", "Go.", thread=thread)
    await desk.once()
    assert (len(desk.chat.sent), len(waiting.needs_person())) == (2, 1)


async def test_an_unexpected_error_costs_one_try_and_shows_no_secret(desk, monkeypatch):
    monkeypatch.setenv("X_TOKEN", "very-secret")
    await desk.hire({"say": "Done, @dana and @everyone."})
    desk.chat.says("dana", "Go.")
    desk.chat.failures = [ValueError("bad very-secret")]
    assert "ValueError: bad [secret X_TOKEN]" in "".join(await desk.once())
    desk.now += 60
    await desk.once()
    assert desk.chat.unsure == [None, 1_000_000, None]
    assert desk.chat.sent[1] == "Done, @dana and @\u200beveryone."


async def test_stopped_work_asks_nothing_more(desk):
    await desk.hire(ask())
    desk.chat.says("dana", "Go.")
    desk.chat.failures = [SendFailed("it is down")]
    await desk.once()
    await desk.order("stop")
    desk.now += 60
    await desk.once()
    assert [text[:5] for text in desk.chat.sent] == ["On it", "Stopp"]
