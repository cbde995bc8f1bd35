"""Many conversations on one bridge: that each gets its replies in order, how soon, in what memory.

The messenger is in memory, since every real one limits a bot to far fewer posts than this makes.
"""

import asyncio
import json
import statistics
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from bench.processes import cpu_seconds, memory_mb, sampling_memory
from bench.watch_processes import remote
from sion.channels import Setting
from sion.channels.accounts import Account
from sion.channels.adapters import Ability
from sion.channels.messages import Address, Message
from sion.chat.bridge.bridge import open_bridge
from sion.chat.bridge.options import Busy, Options
from sion.chat.chats import open_chats
from sion.profiles.runtimes import open_runtimes
from tests.chat.bridge.rigs import DANA, IN_MEMORY, Service
from tests.work.many_watches import hired

CONVERSATIONS = 500
MESSAGES_EACH = 4
REPLY_WORDS = 50
PATIENCE_SECONDS = 600
CHATS = [str(number) for number in range(1, CONVERSATIONS + 1)]


def question(chat, place):
    return f"Question {place} of chat {chat}."


def answer(place):
    return " ".join([f"Answer{place}", *["word"] * (REPLY_WORDS - 1)])


class Hired:
    def __init__(self, profile):
        self._profile = profile

    async def profile(self):
        return self._profile


@asynccontextmanager
async def node(folder, model_seconds):
    async with hired(folder, 0) as profile:
        pace_ms = round(1000 * model_seconds / REPLY_WORDS)
        script = [{"say": answer(place), "pace_ms": pace_ms} for place in range(MESSAGES_EACH)]
        (folder / "script.json").write_text(json.dumps(script))
        yield Hired(profile)


class People(Service):
    """Its reactions, typing and previews are real calls of the bridge's, and cost nothing here."""

    def __init__(self):
        super().__init__(time.time)
        self.replies = defaultdict(asyncio.Queue)

    async def post(self, address, chunk, key, preview=None):
        await super().post(address, chunk, key, preview)
        self.replies[address.chat].put_nowait(time.perf_counter())

    async def talk(self, chat, waits):
        """Returns how long each reply took."""
        written, waited = [], []
        for place in range(MESSAGES_EACH):
            text = question(chat, place)
            self.hear(Message(str(place), Address(chat), DANA, text, time.time(), True, True))
            written.append(time.perf_counter())
            if waits:
                waited.append(await self.replies[chat].get() - written.pop())
        return waited + [await self.replies[chat].get() - each for each in written]


@asynccontextmanager
async def agent(profile):
    people, setting = People(), Setting()
    abilities = Ability.TYPING | Ability.STREAMING | Ability.REACTIONS
    account = Account(replace(IN_MEMORY, abilities=abilities), people, setting)
    options = Options(
        allow=frozenset(CHATS), busy=Busy.QUEUE, debounce_seconds=0, parallel=CONVERSATIONS
    )
    async with (
        open_runtimes() as runtimes,
        open_chats(runtimes) as chats,
        open_bridge(chats, profile, account, options, lambda _: None, setting) as bridge,
    ):
        yield Agent(profile, chats, bridge, people)
        await account.listener.close()


class Agent:
    def __init__(self, profile, chats, bridge, people):
        self._profile, self._chats, self._bridge, self._people = profile, chats, bridge, people

    async def ready(self):
        """It answers once the process has started."""

    async def converse(self, waits):
        """Each reply's wait, the seconds in all, and the most turns that were open at once."""
        running = [0]

        async def count():
            while True:
                await asyncio.sleep(0.1)
                name, is_running = self._profile.name, self._chats.is_running
                running.append(sum(is_running(name, f"telegram:{chat}") for chat in CHATS))

        async with asyncio.timeout(PATIENCE_SECONDS), asyncio.TaskGroup() as tasks:
            beside = [tasks.create_task(each) for each in (self._bridge.serve(), count())]
            await self._bridge.is_listening.wait()
            began = time.perf_counter()
            waited = await asyncio.gather(*(self._people.talk(chat, waits) for chat in CHATS))
            seconds = time.perf_counter() - began
            for task in beside:
                task.cancel()
        return [each for some in waited for each in some], seconds, max(running)

    async def outcome(self):
        """By chat, what it shows and what its session holds, once all that was left is done."""
        await self._bridge.once()
        shown, stored = defaultdict(list), {}
        for each in self._people.posted:
            shown[each.address.chat].append(each.text)
        for chat in CHATS:
            session = await self._chats.session_of(self._profile.name, f"telegram:{chat}")
            messages = (await self._chats.runtimes.shared.store.read(session)).messages
            stored[chat] = [each.text for each in messages]
        return dict(shown), stored


@pytest.mark.parametrize(
    ("model_seconds", "waits"),
    [(0, False), (5, True)],
    ids=["backlog", "writing"],
)
def test_bridge(model_seconds, waits, report, tmp_path, monkeypatch):
    monkeypatch.setenv("SION_HOME", str(tmp_path / "home"))
    with remote(node, tmp_path, model_seconds) as world, remote(agent, world.profile()) as bridged:
        bridged.ready()
        cpu, (idle, _) = cpu_seconds(bridged.pid), memory_mb(bridged.pid)
        with sampling_memory(bridged.pid) as samples:
            waited, seconds, at_once = bridged.converse(waits)
        cpu = cpu_seconds(bridged.pid) - cpu
        shown, stored = bridged.outcome()
    places = range(MESSAGES_EACH)
    assert shown == {chat: [answer(place) for place in places] for chat in CHATS}
    assert stored == {
        chat: [text for place in places for text in (question(chat, place), answer(place))]
        for chat in CHATS
    }
    how = "each after the last reply" if waits else "all at once"
    report.note(
        "bridge",
        f"{CONVERSATIONS} conversations ({at_once} in a turn at once) of {MESSAGES_EACH} messages, "
        f"{how}, a model that takes {model_seconds} s: replies after "
        f"{statistics.median(waited):.2f} s (median), {statistics.quantiles(waited, n=100)[98]:.2f}"
        f" s (p99); {len(waited) / seconds:.0f} a second, {1000 * cpu / len(waited):.1f} ms of CPU "
        f"each; {max(own for own, _ in samples):.0f} MB at most, {idle:.0f} MB idle",
    )
