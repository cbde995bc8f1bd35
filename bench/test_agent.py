"""The agent runtime's own cost: its time for a turn, and the size of its prompt."""

import statistics
import time
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
import uvloop

from sion.agent import Audience, Say, ScriptedModel, Settings, Status, open_model
from sion.agent.asking import BYTES_PER_TOKEN, tools_size
from sion.client import Client
from sion.node import devnet
from sion.profiles.equipping import open_equipped_runtime
from sion.profiles.store import PROFILE_DEFAULT
from tests.agent.rigs import call, register_helper
from tests.model_servers import Answer, ModelServer, model_server

# For each count of messages: how many sessions, and how many turns around that count are timed.
SAMPLES = {10: (15, 3), 1000: (1, 21)}
PROMPT_TOKENS_MAX = 3000
NEVER = 10**9
LINE = " ".join(["word"] * 100)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SION_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TAVILY_API_KEY", "only-so-that-web_search-is-offered")


@asynccontextmanager
async def sessions(folder):
    """Gives a function that begins a session with the tools of the default profile."""
    (work := folder / "work").mkdir()
    for number in range(max(SAMPLES)):
        (work / f"{number}.txt").write_text(f"{number} {LINE}\n")
    async with (
        devnet.serve_devnet(folder / "chain", devnet.Settings(manual_clock=True)) as node,
        Client(node.url) as client,
    ):
        wallets = await client.wallets()
        agent = await register_helper(client, wallets, wallet := wallets.create("helper"))
        async with open_equipped_runtime(client, wallets) as runtime:

            async def begin(given=(), **settings):
                settings = Settings(workspace=str(work), web=True, **settings)
                record = await runtime.new_record(wallet, agent, settings, PROFILE_DEFAULT)
                return runtime.begin(record, Audience(), models=given)

            yield begin


class Stopwatch:
    """Notes each prompt's arrival at the model, on a clock that stands while the model works."""

    def __init__(self):
        self.arrivals = []
        self._models_seconds = 0

    def around(self, answer):
        async def timed(*arguments):
            started = time.perf_counter()
            self.arrivals.append(started - self._models_seconds)
            try:
                return await answer(*arguments)
            finally:
                self._models_seconds += time.perf_counter() - started

        return timed


async def turn_seconds(begin, provider, turns, monkeypatch):
    """Each turn of a session that reads a file a turn, with compaction off."""
    watch, paths = Stopwatch(), [f"{number}.txt" for number in range(turns)]
    answers = [Answer(calls=[("read_file", {"path": path})]) for path in paths] + [Answer("Over.")]

    def answer(_):
        server.requests.clear()
        return answers.pop(0)

    with monkeypatch.context() as patch:
        handler = ModelServer.handler
        patch.setattr(ModelServer, "handler", lambda *given: watch.around(handler(*given)))
        async with model_server(answer) as server:
            server.stand_in(patch)
            if provider == "script":
                model = ScriptedModel([call("read_file", path=path) for path in paths])
                model.reply = watch.around(model.reply)
            else:
                model = open_model(f"{provider}:m")
            settings = {"turns_max": NEVER, "compact_at_tokens": NEVER, "run_budget": NEVER}
            settings["reflect"] = False  # the question about a skill is no turn of the task's
            async with await begin([model], model_prices=("1,1",), **settings) as conversation:
                record = await conversation.run(Say("Read the notes."))
            await model.close()
    assert record.status is Status.DONE, record.why
    read = [result.text.strip() for _, result in conversation.session.answered()]
    assert read == [f"{number} {LINE}" for number in range(turns)]
    return [end - start for start, end in pairwise(watch.arrivals)]


@pytest.mark.parametrize("provider", ["script", "anthropic", "openai-responses", "openai-chat"])
def test_agent_turn(provider, report, tmp_path, monkeypatch):
    async def measure():
        figures = []
        async with sessions(tmp_path) as begin:
            for messages, (count, timed) in SAMPLES.items():
                turns, seconds = (messages + timed) // 2, []
                for _ in range(count):
                    seconds += (await turn_seconds(begin, provider, turns, monkeypatch))[-timed:]
                figures.append(f"{1000 * statistics.median(seconds):.1f} ms at {messages:,}")
        return figures

    report.note("agent_turn", f"{provider}: {', '.join(uvloop.run(measure()))} messages")


def test_agent_prompt(report, tmp_path):
    everything = {"shell": True, "storage": True, "delegate": True}

    async def measure():
        sizes = []
        async with sessions(tmp_path) as begin:
            for settings in ({}, everything):
                async with await begin([ScriptedModel([])], **settings) as conversation:
                    system = (await conversation.run(Say("Hello."))).system
                    tools = conversation.toolset.listed
                sizes.append((len(tools), len(system.encode()) + tools_size(tools)))
        return sizes

    sizes = uvloop.run(measure())
    for name, (tools, size) in zip(
        ("default", "with shell, storage, delegate"), sizes, strict=True
    ):
        tokens = size // BYTES_PER_TOKEN
        report.note("agent_prompt", f"{name}: {tools} tools, {size:,} bytes, {tokens:,} tokens")
    assert sizes[0][1] // BYTES_PER_TOKEN < PROMPT_TOKENS_MAX
