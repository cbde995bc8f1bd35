import asyncio

import pytest

from tests.telegram_server import BOT, DANA, DAY, GROUP, SECRET, Refusal


async def test_reading_starts_at_a_watchs_first_poll(rig, telegram):
    telegram.add_person(8)
    for number in range(120):
        old = telegram.says(DANA, "Old.", 8)
        telegram.says(DANA, str(number))
    rig.watches.append("telegram:8")
    assert await rig.texts() == list(map(str, range(120)))

    await rig.restart()
    telegram.edits(old, "Older.")
    telegram.says(DANA, "New.", 8)
    assert await rig.texts() == ["New."]

    rig.watches.pop()
    await rig.poll()
    telegram.says(DANA, "Unwatched.", 8)
    rig.watches.append("telegram:8")
    assert await rig.texts() == []


async def test_nothing_is_confirmed_before_it_is_stored(rig, telegram):
    async def fail(_):
        raise OSError("the disk is full")

    telegram.says(DANA, "Keep this.")
    for _ in range(2):
        with pytest.raises(OSError, match="full"):
            await rig.channel.poll(rig.watches, fail, 30)
    for expected in (["Keep this."], []):
        await rig.restart()
        assert await rig.texts() == expected
    assert telegram.queue == []


@pytest.mark.parametrize("restarts", [False, True])
async def test_ids_start_again_after_a_quiet_week(rig, telegram, restarts):
    for text in ("Before.", "After."):
        telegram.says(DANA, text)
        if restarts:
            await rig.restart()
        assert await rig.texts() == [text]
        rig.now += 7 * DAY
    assert telegram.next_update < 700


async def test_another_bot_has_its_own_ids(rig, telegram, monkeypatch):
    telegram.says(DANA, "Before.")
    await rig.poll()
    telegram.bot, telegram.next_update = BOT | {"id": 99}, 5
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", f"99:{SECRET}")
    telegram.says(DANA, "After.")
    await rig.restart()
    assert await rig.texts() == ["After."]


async def test_later_polls_listen_and_share_one_stream(rig, telegram):
    telegram.holds = True
    telegram.add_person(8)
    async with asyncio.timeout(10):
        await rig.restart()
        await rig.poll()
        listening = asyncio.create_task(rig.poll())
        await telegram.listening.wait()
        rig.watches.append("telegram:8")
        await rig.poll()
        telegram.wake()
        for count, chat in enumerate((GROUP, 8), 1):
            await telegram.listening.wait()
            telegram.says(DANA, "Now.", chat)
            await telegram.listening.wait()
            assert len(rig.events) == count
        telegram.wake()
        await listening
    assert (rig.troubles, "telegram:8" in rig.cursors) == ({}, True)


async def test_a_conflict_is_waited_out(rig, telegram):
    telegram.says(DANA, "Hello")
    telegram.faults = [Refusal(409, "Conflict")] * 2
    for after, faults_left in ((0, 1), (4, 1), (1, 0), (9, 0)):
        assert (await rig.poll(after), len(telegram.faults)) == ([], faults_left)
        assert "another poller or a webhook" in rig.troubles["telegram"]
    assert (await rig.texts(1), await rig.texts(), rig.troubles) == (["Hello"], [], {})

    telegram.faults = [Refusal(429, "Too Many Requests", retry_after=45)]
    telegram.says(DANA, "Again")
    assert [await rig.texts() for _ in range(3)] == [[], [], ["Again"]]


async def test_an_unreadable_update_holds_up_no_other(rig, telegram):
    telegram.push("message", {"message_id": "one"})
    telegram.says(DANA, "Hello")
    assert (await rig.texts(), telegram.queue) == (["Hello"], [])
    telegram.violations.clear()


async def test_a_group_is_followed_when_it_becomes_a_supergroup(rig, telegram):
    telegram.says(DANA, "Before.")
    telegram.migrate(GROUP, -1009)
    (before,) = await rig.poll()
    await rig.restart()
    telegram.says(DANA, "After.", -1009, message_id=1)
    (after,) = await rig.poll()
    assert (after.thread, after.id == before.id) == (before.thread, False)
    await rig.channel.send(after.thread, "Yes.")
    assert [fields["chat_id"] for _, fields in telegram.requests if "text" in fields] == [-1009]
