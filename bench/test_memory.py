"""The same turn's block, search, recall and commit, in a log of 10,000 entries and of 100,000."""

import itertools
import random
import re
import statistics
import time
from collections import defaultdict
from contextlib import AsyncExitStack, contextmanager
from functools import partial

import uvloop

from bench.corpora import Corpus
from sion.client import Client, OpenLog, log_id
from sion.memory import notes, proofs, record
from sion.memory.access import open_memory
from sion.memory.atoms import Atom, Origin
from sion.memory.block import turn_block
from sion.memory.entries import Journal, Objective, Reverie, Task, Todo
from sion.memory.slices import Turn
from sion.node.devnet import Settings, serve_devnet
from tests.actors import ALICE

SIZES = (10_000, 100_000)
ROUNDS = 101
GROWTH_MAX = 3
REVERIES, OBJECTIVES, TODOS, PEOPLE = 40, 5, 20, 20
ENTRIES_AN_ARTIFACT = 9
BATCH = 5000
ORIGIN = Origin("agent", 1_800_000_000.0, "5e55")


class Life:
    """A third each of journal entries, tasks and facts, beside a standing state of fixed size."""

    def __init__(self, memory, corpus, size):
        self.memory, self.corpus, self.size = memory, corpus, size
        self.seconds = defaultdict(list)

    async def fill(self):
        def standing(contents):
            for number, text in enumerate(self.corpus.texts[:REVERIES]):
                claim = Reverie(text=text[:150].strip(), section=f"s{number % 8}", sources=())
                record.add(contents, claim, ORIGIN)
            for kind, count in ((Objective, OBJECTIVES), (Todo, TODOS)):
                for text in self.corpus.texts[:count]:
                    record.add(contents, kind(text=text[:100]), ORIGIN)

        await self.memory.change(standing)
        for start in range(0, self.size, BATCH):
            await self.write(range(start, start + BATCH))
        assert (await self.memory.commit(ALICE)).ok

    async def write(self, numbers):
        def write(contents):
            for number in numbers:
                text, artifact = self.corpus.texts[number], artifact_of(number)
                if number % 3 == 0:
                    record.add(contents, Journal(text=text, references=(artifact,)), ORIGIN)
                elif number % 3 == 1:
                    names = {"attachments": (artifact,), "people": (f"p{number % PEOPLE}",)}
                    record.add(contents, Task(text=text, session=f"{number}", **names), ORIGIN)
                else:
                    notes.remember(contents, Atom("fact", artifact, "has", text, ORIGIN))

        await self.memory.change(write)

    async def session(self, turn, ranks, chance):
        """Each finds the indexes three atoms behind, as after another session."""
        memory, words = self.memory, self.corpus.text(ranks)
        artifact = artifact_of(chance.randrange(self.size - ENTRIES_AN_ARTIFACT))
        await self.write(range(self.size + 3 * turn, self.size + 3 * turn + 3))
        with self.timing("block"):
            block = await turn_block(memory, Turn("own", words, [artifact], ["p1"]))
        assert block["reveries"].text.count("\n- ") == REVERIES
        assert len(re.findall(rf"\[{artifact}\b", block["record"].text)) == 6
        with self.timing("search"):
            hits = await memory.search(words)
        assert len(hits) == 20
        assert all(set(words.split()) & set(hit.atom.value.split()) for hit in hits)
        with self.timing("recall"):
            found = await memory.recall(artifact, "has")
        assert (len(found.committed), found.complete_as_of) == (3, (await memory.head()).size)

        async def send(wallet, operation):
            self.seconds["commit, before signing"].append(time.perf_counter() - started)
            return await memory.client.send(wallet, operation)

        started = time.perf_counter()
        with self.timing("commit"):
            assert (await memory.commit(ALICE, send=send)).ok

    @contextmanager
    def timing(self, name):
        started = time.perf_counter()
        yield
        self.seconds[name].append(time.perf_counter() - started)


def artifact_of(number):
    return f"github:acme/app#{number // ENTRIES_AN_ARTIFACT + 1}"


async def live(folder):
    corpus, chance, lives = Corpus(SIZES[-1] + 3 * ROUNDS), random.Random(6), []
    async with AsyncExitStack() as stack:
        node = await stack.enter_async_context(serve_devnet(folder, Settings(manual_clock=True)))
        client = await stack.enter_async_context(Client(node.url))
        for size in SIZES:
            log = log_id((await client.send(ALICE, OpenLog())).outcome.digest)
            lives.append(
                Life(await stack.enter_async_context(open_memory(client, log)), corpus, size)
            )
            await lives[-1].fill()
        for (turn, ranks), life in itertools.product(enumerate(corpus.queries(ROUNDS, 0)), lives):
            await life.session(turn, ranks, chance)
        for life in lives:
            with life.timing("audit"):
                await life.memory.keep(partial(proofs.audit, head=await life.memory.head()))
    return lives


def test_memory_scale(report, tmp_path, monkeypatch):
    monkeypatch.setenv("SION_HOME", str(tmp_path / "home"))
    small, large = uvloop.run(live(tmp_path / "chain"))
    growths = {}
    for name in small.seconds:
        low, high = (1000 * statistics.median(life.seconds[name]) for life in (small, large))
        growths[name] = high / low
        figures = f"{low:.1f} ms at {SIZES[0]:,}, {high:.1f} ms at {SIZES[1]:,}"
        report.note("memory_scale", f"{name}: {figures} ({growths[name]:.2f} times)")
    first = 1000 * (large.seconds["block"][0] + large.seconds["search"][0])
    report.note("memory_scale", f"making both search indexes at {SIZES[1]:,}: {first:.0f} ms")
    assert all(growths[name] <= GROWTH_MAX for name in ("block", "search", "commit"))
