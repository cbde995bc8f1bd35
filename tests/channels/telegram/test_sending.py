import asyncio

import pytest

from sion.channels import SendFailed, Throttled
from tests.telegram_server import GROUP, Refusal

CHUNKS = ["a" * 4096, "🌱" * 2048, "c"]


def flood(seconds):
    return Refusal(429, "Too Many Requests", retry_after=seconds)


@pytest.mark.parametrize("text", ["🌱 *Ask* <b>@dana</b> at a@example.com", "🌱 @dana " * 150])
async def test_words_stay_as_they_are_and_call_nobody(rig, telegram, text):
    await rig.channel.send("telegram:-100", text)
    (message,) = telegram.sent
    assert (message["text"], message["link_preview_options"]) == (text, {"is_disabled": True})
    assert {entity["type"] for entity in message["entities"]} == {"code"}


async def test_what_telegram_would_refuse_is_left_out(rig, telegram):
    await rig.channel.send("telegram:7", "a\ud800" + " " * 9000 + "b")
    assert [text.strip() for text in telegram.texts] == ["a?", "b"]
    with pytest.raises(SendFailed, match="empty"):
        await rig.channel.send("telegram:7", " \n")


async def test_flood_control_holds_up_one_chat_and_repeats_nothing(rig, telegram):
    telegram.faults = [None, flood(19)]
    rig.awake.clear()
    waiting = asyncio.create_task(rig.channel.send("telegram:-100", "".join(CHUNKS)))
    async with asyncio.timeout(10):
        await rig.asleep.wait()
        await rig.channel.send("telegram:7", "Meanwhile.")
    rig.awake.set()
    await waiting
    assert telegram.texts == [CHUNKS[0], "Meanwhile.", *CHUNKS[1:]]
    assert [each["date"] - telegram.sent[0]["date"] for each in telegram.sent] == [0, 1, 20, 21]


async def test_a_long_wait_is_the_callers(rig, telegram):
    telegram.faults = [flood(19)]
    for _ in range(2):
        with pytest.raises(Throttled) as throttled:
            await rig.channel.send("telegram:-100", "Hello")
        assert throttled.value.wait_seconds == 19
    await rig.channel.send("telegram:7", "Meanwhile.")
    assert telegram.texts == ["Meanwhile."]


@pytest.mark.parametrize("fault", [flood(600), Refusal(502, "Bad Gateway")])
async def test_a_text_goes_on_where_it_broke_off(rig, telegram, fault):
    telegram.faults = [None, fault]
    with pytest.raises((Throttled, SendFailed)):
        await rig.channel.send("telegram:-100", "".join(CHUNKS))
    rig.now += 600
    for text in ("Meanwhile", "".join(CHUNKS), "".join(CHUNKS)):
        await rig.channel.send("telegram:-100", text)
    assert telegram.texts == [CHUNKS[0], "Meanwhile", *CHUNKS[1:], *CHUNKS]


async def test_the_three_rates_are_kept(rig, telegram):
    for _ in range(20):
        await rig.channel.send("telegram:-100", "Hello")
    with pytest.raises(Throttled) as throttled:
        await rig.channel.send("telegram:-100", "Hello")
    assert throttled.value.wait_seconds == 41
    rig.now += 41
    start = rig.now
    for chat in range(100, 165):
        telegram.add_person(chat)
        await rig.channel.send(f"telegram:{chat}", "Hello")
    assert (len(telegram.sent), rig.now - start) == (85, 2)


async def test_a_moved_group_is_found(rig, telegram):
    telegram.migrate(GROUP, -1009)
    await rig.channel.send("telegram:-100", "Hello")
    assert [message["chat"]["id"] for message in telegram.sent] == [-1009]
