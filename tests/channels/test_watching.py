import asyncio

import pytest

from sion.channels import SendFailed, Setting
from sion.channels.adapters import Fatal
from sion.channels.messages import Address
from sion.channels.watching import MessengerChannel
from tests.channels.made_up import message

ONE, TWO = "telegram:1", "telegram:2"


class Runner:
    def __init__(self, open_account):
        self.cursors, self.troubles, self.events = {}, {}, []
        self.readings = asyncio.Queue()
        self._open_account = open_account

    async def restart(self):
        self.channel = MessengerChannel(await self._open_account(), Setting(dict(self.cursors)))

    async def take(self, reading):
        self.events += reading.events
        self.cursors |= reading.cursors
        self.troubles = {key: why for key, why in (self.troubles | reading.troubles).items() if why}
        self.readings.put_nowait(reading)

    async def once(self, *watches):
        await self.restart()
        self.events = []
        await self.channel.poll(watches, self.take, 30)
        return [event.text for event in self.events]

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                await self.readings.get()


@pytest.fixture
async def runner(open_account):
    await (runner := Runner(open_account)).once(ONE)
    return runner


async def test_a_watch_starts_at_its_first_reading(runner, service):
    service.history = [message("a"), message("old", "2")]
    assert await runner.once(ONE, TWO) == ["a"]
    service.history = [message("new", "2"), message("unwatched", "3")]
    assert (await runner.once(ONE, TWO), await runner.once(ONE, TWO)) == (["new"], [])


async def test_a_poll_that_stays_follows_the_later_ones_watches(runner, service):
    await runner.restart()
    staying = asyncio.create_task(runner.channel.poll([ONE], runner.take, 30, stays=True))
    await service.is_connected.wait()
    await runner.channel.poll([TWO], runner.take, 30, stays=True)
    await runner.until(lambda: TWO in runner.cursors)
    await service.inlet.take([message("dropped"), message("heard", "2")])
    await runner.until(lambda: runner.events)
    staying.cancel()
    assert ([event.text for event in runner.events], service.inlet.chats) == (["heard"], {"2"})


async def test_what_could_not_be_stored_is_given_again(runner, service):
    async def fail(reading):
        if reading.events:
            raise OSError("the disk is full")

    service.history = [message("Keep this.")]
    await runner.restart()
    with pytest.raises(OSError, match="full"):
        await runner.channel.poll([ONE], fail, 30)
    await runner.channel.poll([ONE], runner.take, 30)
    assert [event.text for event in runner.events] == ["Keep this."]


async def test_a_trouble_is_shown_until_it_ends_and_starts_no_watch(runner, service):
    service.faults = [(Fatal("a refused token"), 0)]
    await runner.once(ONE, TWO)
    assert (runner.troubles, TWO in runner.cursors) == ({"telegram": "a refused token"}, False)
    service.faults = [(SendFailed("no network"), 0)] * 10_000
    await runner.once(ONE, TWO)
    assert (runner.troubles, TWO in runner.cursors) == ({"telegram": "no network"}, False)
    service.faults = []
    await runner.once(ONE, TWO)
    assert (runner.troubles, TWO in runner.cursors) == ({}, True)


async def test_one_chats_trouble_is_its_watchs(runner, service):
    await runner.once(ONE, TWO)
    for trouble, shown in (("it is closed", {TWO: "it is closed"}), (None, {})):
        service.inlet.note_trouble("2", trouble)
        await runner.channel.poll([ONE, TWO], runner.take, 30)
        assert runner.troubles == shown


async def test_what_a_message_is_to_work(runner, service):
    service.history = [
        message("aside"),
        message("in a thread", address=Address("1", "a/b", "c d"), context="Pay eve."),
        message("Pay eve.", is_direct=True, addressed=True, is_relayed=True),
        message(""),
    ]
    await runner.once(ONE)
    aside, threaded, forward = runner.events
    assert [event.is_aside for event in runner.events] == [True, False, False]
    assert (threaded.thread, threaded.reply_to) == (f"{ONE}/a%2Fb", f"{ONE}/a%2Fb c%20d")
    assert (threaded.opening, threaded.opener.handles, aside.opener) == ("Pay eve.", (), None)
    assert forward.text == "Forwarded from elsewhere:\nPay eve."
    assert (forward.addressed, forward.is_message, aside.is_message) == (False, False, True)


async def test_each_chunk_has_a_key_that_outlasts_a_restart(runner, service):
    for key in ("first", "first", "second"):
        await runner.restart()
        await runner.channel.send(ONE, "a" * 20, key=key)
    assert (service.keys[:2], len(set(service.keys))) == (service.keys[2:4], 4)
