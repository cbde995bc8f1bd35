import pytest

from sion.channels.adapters import Fatal
from sion.channels.inbox import Inbox
from sion.store.files import StoreError
from tests.telegram_server import BOT, DANA, DAY, GROUP, SECRET, Refusal


async def test_a_long_backlog_comes_whole(bot, telegram):
    for number in range(250):
        telegram.says(DANA, str(number))
    assert await bot.texts() == list(map(str, range(250)))


async def test_another_bots_history_is_passed_over_and_it_has_its_own_ids(
    bot, telegram, monkeypatch
):
    telegram.says(DANA, "Before.")
    await bot.backlog()
    telegram.bot, telegram.next_update, telegram.queue = BOT | {"id": 99}, 5, []
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", f"99:{SECRET}")
    for _ in range(150):
        old = telegram.says(DANA, "Old.", date=int(bot.now) - 3601)
    telegram.says(DANA, "Recent.", date=int(bot.now) - 60)
    assert await bot.texts() == ["Recent."]
    telegram.edits(old, "@sion_helper_bot Older.")
    telegram.says(DANA, "After.")
    assert await bot.texts() == ["After."]


async def test_nothing_is_confirmed_before_it_is_stored(bot, telegram, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(Inbox, "add", add)
        raise StoreError("the disk is full")

    add = Inbox.add
    monkeypatch.setattr(Inbox, "add", fail_once)
    telegram.says(DANA, "Keep this.")
    assert (await bot.texts(), await bot.texts()) == (["Keep this."], [])
    assert (bot.troubles, telegram.queue) == (["the disk is full"], [])


@pytest.mark.parametrize("restarts", [False, True])
async def test_ids_start_again_after_a_quiet_week(bot, telegram, restarts):
    telegram.says(DANA, "Before.")
    await bot.hear(1)
    await telegram.listening.wait()
    bot.now += 7 * DAY
    if restarts:
        await bot.restart()
    telegram.says(DANA, "After.")
    assert [message.text for message in await bot.hear(1)] == ["After."]
    assert telegram.next_update < 700


async def test_a_conflict_is_waited_out_and_a_refused_token_is_not(bot, telegram):
    telegram.says(DANA, "Hello")
    flood = Refusal(429, "Too Many Requests", retry_after=45)
    telegram.faults = [None, *[Refusal(409, "Conflict")] * 2, flood]
    assert (await bot.texts(), await bot.texts(), bot.slept) == (["Hello"], [], [1, 2, 45])
    assert "another poller or a webhook" in bot.troubles[0]

    telegram.faults = [None, Refusal(401, "Unauthorized")]
    with pytest.raises(Fatal, match="TELEGRAM_BOT_TOKEN"):
        await bot.hear()


async def test_an_unreadable_update_holds_up_no_other(bot, telegram):
    telegram.push("message", {"message_id": "one"})
    telegram.says(DANA, "Hello")
    assert await bot.texts() == ["Hello"]
    telegram.violations.clear()


async def test_a_group_is_followed_when_it_becomes_a_supergroup(bot, telegram):
    telegram.says(DANA, "Before.")
    telegram.migrate(GROUP, -1009)
    (before,) = await bot.backlog()
    telegram.says(DANA, "After.", -1009, message_id=1)
    (after,) = await bot.hear()
    assert (after.address, after.id == before.id) == (before.address, False)
    await bot.send(GROUP, "Yes.")
    assert [fields["chat_id"] for _, fields in telegram.requests if "text" in fields] == [-1009]

    await bot.restart()
    bot.chats = ["-1009"]
    telegram.says(DANA, "By its new name.", -1009)
    assert [message.address.chat for message in await bot.backlog()] == ["-1009"]
