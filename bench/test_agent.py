"""The agent runtime's own cost: its time for a turn, and the size of its prompt."""

import statistics
import time
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest
import uvloop

from sion.agent import Audience, Say, ScriptedModel, Settings, Status
from sion.agent.asking import BYTES_PER_TOKEN, tools_size
from sion.client import Client
from sion.node import devnet
from sion.profiles.equipping import open_equipped_runtime
from tests.agent.rigs import call, register_helper
from tests.model_servers import Answer, model_server

# For each count of messages: how many sessions, and how many turns around that count are timed.
SAMPLES = {10: (15, 3), 1000: (1, 21)}
PROMPT_TOKENS_MAX = 3000
NEVER = 10**9
LINE = "word " * 100


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SION_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TAVILY_API_KEY", "only-so-that-web_search-is-offered")


@asynccontextmanager
async def sessions(folder):
    """Gives a function that begins a session with the tools of the default profile."""
    (work := folder / "work").mkdir()
    (work / "notes.txt").write_text("".join(f"{number} {LINE}\n" for number in range(1, 600)))
    async with (
        devnet.serve_devnet(folder / "chain", devnet.Settings(manual_clock=True)) as node,
        Client(node.url) as client,
    ):
        wallets = await client.wallets()
        agent = await register_helper(client, wallets, wallet := wallets.create("helper"))
        async with open_equipped_runtime(client, wallets) as runtime:

            async def begin(given=(), **settings):
                settings = Settings(workspace=str(work), web=True, **settings)
                record = await runtime.new_record(wallet, agent, settings)
                return runtime.begin(record, Audience(), models=given)

            yield begin


def reading(turn):
    return {"path": "notes.txt", "offset": turn, "limit": 1}


class TimedScript(ScriptedModel):
    def __init__(self, turns, moments):
        super().__init__([call("read_file", **reading(turn)) for turn in range(1, turns + 1)])
        self._moments = moments

    async def reply(self, prompt, on_text=None):
        self._moments.append(time.perf_counter())
        return await super().reply(prompt, on_text)


@pytest.mark.parametrize("provider", ["script", "anthropic", "openai-responses", "openai-chat"])
def test_agent_turn(provider, report, tmp_path, monkeypatch):
    """From one prompt's arrival at a model that answers at once to the next one's."""
    moments, turns = [], 0

    def answer(_):
        moments.append(time.perf_counter())
        server.requests.clear()
        calls = [("read_file", reading(len(moments)))] if len(moments) <= turns else []
        return Answer("" if calls else "Over.", calls=calls)

    async def one_session(begin):
        moments.clear()
        settings = {"turns_max": NEVER, "compact_at_tokens": NEVER}
        if provider == "script":
            settings |= {"given": [TimedScript(turns, moments)]}
        else:
            settings |= {
                "models": (f"{provider}:m",),
                "model_prices": ("1,1",),
                "run_budget": NEVER,
            }
        async with await begin(**settings) as conversation:
            record = await conversation.run(Say("Read the notes."))
        assert record.status is Status.DONE, record.why
        lines = [result.text for _, result in conversation.session.answered()]
        assert len(lines) == turns
        assert all(f"{number} {LINE}".strip() in line for number, line in enumerate(lines, 1))

    async def measure():
        nonlocal turns, server
        async with model_server(answer) as server, sessions(tmp_path) as begin:
            server.stand_in(monkeypatch)
            for messages, (count, timed) in SAMPLES.items():
                turns, seconds = (messages + timed) // 2, []
                for _ in range(count):
                    await one_session(begin)
                    seconds += [end - start for start, end in pairwise(moments[-timed - 1 :])]
                yield f"{1000 * statistics.median(seconds):.1f} ms at {messages:,} messages"

    async def figures():
        return [figure async for figure in measure()]

    server = None
    report.note("agent_turn", f"{provider}: {', '.join(uvloop.run(figures()))}")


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
