import asyncio

import pytest

from sion.channels import SendFailed, Setting, Throttled
from sion.channels.adapters import Fatal
from sion.channels.inbox import Inbox
from sion.channels.listening import BATCH_MAX, Listener
from sion.store.files import StoreError
from tests.channels.made_up import MADE_UP, MadeUp, message


async def read(reader):
    """The texts up to the last batch, and that one."""
    texts = []
    async with asyncio.timeout(30):
        while True:
            batch = await reader.next()
            texts += [each.text for each in batch.messages]
            if batch.is_last:
                return texts, batch


async def test_each_reader_goes_on_from_its_own_position(service, open_account):
    listener = (await open_account()).listener
    with listener.reader(None, ["1"]) as slow, listener.reader(None, ["2"]) as quick:
        _, stopped = await read(slow)
        assert service.inlet.chats == {"1", "2"}
        many = [str(number) for number in range(BATCH_MAX + 1)]
        await asyncio.gather(*(service.inlet.take([message(text)]) for text in many))
        assert (await read(quick))[0] == many

    service.history = [message("0"), message("new")]
    listener = (await open_account()).listener
    with listener.reader(stopped.position, []) as slow, listener.reader(None, []) as new:
        assert [(await read(each))[0] for each in (slow, new)] == [[*many, "new"], ["new"]]


async def test_waits_double_until_a_connection_has_lasted(service, open_account):
    lost = SendFailed("lost")
    service.faults = [*[(lost, 0)] * 10, (lost, 60), (lost, 0), (Throttled("slow", 45), 0)]
    with (await open_account()).listener.reader(None, []) as reader:
        await service.is_connected.wait()
        assert (await read(reader))[1].trouble is None
    assert service.slept == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 0, 1, 45]


async def test_a_librarys_words_are_not_shown_and_a_fatal_error_ends_it(service, open_account):
    service.faults = [(OSError("https://token"), 0), (Fatal("refused"), 0)]
    with (await open_account()).listener.reader(None, []) as reader:
        _, batch = await read(reader)
        assert batch.trouble == "the connection to Telegram failed (OSError)"
        with pytest.raises(Fatal, match="refused"):
            await read(reader)
    assert service.slept == [1]


async def test_no_cursor_passes_messages_that_could_not_be_stored(
    service, open_account, monkeypatch
):
    def fail_once(*_):
        monkeypatch.setattr(Inbox, "add", add)
        raise StoreError("the disk is full")

    add = Inbox.add
    with (await open_account()).listener.reader(None, []) as reader:
        await read(reader)
        monkeypatch.setattr(Inbox, "add", fail_once)
        takes = (service.inlet.take([message(text)], text.encode()) for text in "ab")
        results = await asyncio.gather(*takes, return_exceptions=True)
    assert (list(map(type, results)), service.inlet.cursor) == ([StoreError] * 2, b"cursor")


async def test_a_second_reader_of_the_account_is_told_the_way_out(open_account):
    other = Listener(MADE_UP, MadeUp(), Setting())
    with (await open_account()).listener.reader(None, []) as first:
        await read(first)
        with other.reader(None, []) as second:
            _, batch = await read(second)
    await other.close()
    assert (batch.position, "sion agent bridge --work" in batch.trouble) == (None, True)


async def test_closing_ends_a_connection_that_fails_just_then(service, open_account):
    async def listen(inlet):
        inlet.caught_up()
        try:
            await asyncio.Event().wait()
        finally:
            raise ExceptionGroup("in place of the cancellation", [SendFailed("lost")])

    service.listen = listen
    listener = (await open_account()).listener
    with listener.reader(None, []) as reader:
        await read(reader)
    async with asyncio.timeout(30):
        await listener.close()
    assert service.slept == []
