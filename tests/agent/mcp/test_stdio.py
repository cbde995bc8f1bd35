import asyncio
import json
import os
import signal

import msgspec
import pytest
import uvloop

from sion.agent.mcp import log, stdio
from sion.agent.mcp.definitions import Definition
from sion.agent.mcp.review import review
from sion.agent.mcp.servers import Server, Servers
from sion.agent.tools import CallFailed, CallInDoubt
from sion.agent.vault import Vault
from tests.agent.mcp.rigs import STAGE, UNRULY, add_reviewed, conversation, running
from tests.agent.mcp.stage import MODERN, tool
from tests.agent.mcp.test_requests import SAMPLE, form
from tests.agent.mcp.unruly import TOOLS

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc"), reason="processes are found in /proc")


@pytest.fixture
async def folder(tmp_path):
    """That of the unruly server `s`."""
    (tmp_path / "pids").touch()
    pins = {each["name"]: msgspec.convert(each, Definition) for each in TOOLS}
    Servers().add(Server(name="s", command=UNRULY, folder=str(tmp_path), pins=pins))
    yield tmp_path
    await all_ended(tmp_path)


async def all_ended(folder):
    async with asyncio.timeout(10):  # A killed process takes a moment to go.
        while running(folder):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(("era", "version"), [("modern", MODERN), ("legacy", "2025-11-25")])
async def test_the_sdks_server_is_called_and_answered(era, version):
    act = Definition("act", "Does act.", {"type": "object"})
    Servers().add(Server(name="s", command=(*STAGE, era), may_sample=True, pins={"act": act}))
    async with conversation() as held:
        assert (await held.json("s_act"))["era"] == version
        held.answers = ["Ann"]
        asked, sampled = await held.json("s_act", asks=[form(name={"type": "string"}), SAMPLE])
        assert asked == {"action": "accept", "content": {"name": "Ann"}}
        assert sampled["content"]["text"] == "Paris. Surely."
        assert "Buy milk." in (await held.call("mcp_read", server="s", uri="memo://a")).text


async def test_a_server_gets_only_what_it_was_given(tmp_path, monkeypatch, sion_home):
    for name in ("ANTHROPIC_API_KEY", "SION_AGENT_TOKEN", "OTHER"):
        monkeypatch.setenv(name, "ours alone")
    Vault("secret").put("STORED", "hunter2-hunter2")
    given = {"environment": {"REGION": "eu"}, "secrets": {"TOKEN": "STORED"}}
    await add_reviewed(command=UNRULY, folder=str(tmp_path), **given)
    async with conversation() as held:
        assert list(held.tools) == ["s_act", "s_look"]
        variables = set((await held.json("s_act"))["variables"]) - {"LC_CTYPE"}  # Python's own
        assert variables - set(stdio.INHERITED) == {"REGION", "TOKEN"}
        assert (await held.call("s_act", variable="REGION")).text == "eu"
        assert (await held.call("s_act", variable="TOKEN")).text == "[secret STORED]"
    assert (sion_home / "logs/mcp-s.log").read_text() == "eu\n[secret STORED]\n"


def test_a_server_inherits_no_descriptor(tmp_path):
    async def inherits(descriptor):
        await add_reviewed(command=UNRULY, folder=str(tmp_path))
        async with conversation() as held:
            return (await held.call("s_act", descriptor=descriptor)).text

    with (tmp_path / "sessions").open("w") as file:
        os.set_inheritable(file.fileno(), True)
        assert uvloop.run(inherits(file.fileno())) == "False"


async def test_noise_goes_to_a_bounded_private_log(folder, sion_home, monkeypatch, capfd):
    monkeypatch.setattr(log, "LOG_BYTES_MAX", 10_000)
    async with conversation() as held:
        await held.call("s_act", log="chatter\n", times=50_000)
        await held.call("s_act", print="Banner\x1b[2J")
    files = sorted((sion_home / "logs").iterdir())
    assert [file.name for file in files] == ["mcp-s.log", "mcp-s.old.log"]
    assert all(file.stat().st_size <= 10_000 and not file.stat().st_mode & 0o77 for file in files)
    assert capfd.readouterr() == ("", "")


async def test_a_line_that_is_no_message_is_logged_and_half_a_pair_is_mended(folder, sion_home):
    async with conversation() as held:
        assert (await held.call("s_act", print="Hi\x1b[2J", half_pair=True)).text == "cut ?"
    assert (sion_home / "logs/mcp-s.log").read_text() == "Hi\\u001b[2J\n"


async def test_a_server_that_dies_in_a_call_is_started_again_and_checked(folder):
    async with conversation() as held:
        with pytest.raises(CallInDoubt, match=r'exited with code 3, and its log .* ends "Oh no"'):
            await held.call("s_act", log="Oh no", child=True, exit=3)
        with pytest.raises(CallFailed, match="exited with code 4; the next call connects anew"):
            await held.call("s_look", exit=4)
        (folder / "tools.json").write_text(json.dumps([TOOLS[0], tool("look")]))
        with pytest.raises(CallFailed, match="s_look has changed"):
            await held.call("s_look")
        await held.call("s_act")


async def test_a_server_that_dies_between_calls_costs_none(folder):
    async with conversation() as held:
        first = (await held.json("s_act"))["pid"]
        os.kill(first, signal.SIGKILL)
        seen = await asyncio.gather(*(held.json("s_act") for _ in range(3)))
    (second,) = {each["pid"] for each in seen}
    assert second != first


async def test_a_hung_server_is_replaced(folder, short_grace):
    async with conversation() as held:
        held.limit(0.3)
        with pytest.raises(CallInDoubt, match=r"did not answer in 0\.3 s"):
            await held.call("s_act", child=True, hang=True)
        held.limit(60)
        replacement = (await held.json("s_act"))["pid"]
        assert running(folder) == [str(replacement)]


async def test_no_process_outlives_a_mount_that_is_cancelled_again_and_again(folder, short_grace):
    async def converse():
        async with conversation() as held:
            await held.call("s_act", child=True, hang=True)

    task = asyncio.create_task(converse())
    while len(running(folder)) < 2:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    leader = running(folder)[0]
    while task.cancel():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert task.cancelled()
    assert leader not in running(folder)


async def test_the_children_of_a_server_that_exits_in_peace_end_too(folder):
    async with conversation() as held:
        await held.call("s_act", child=True)
        assert len(running(folder)) == 2
    await all_ended(folder)
    with pytest.raises(CallFailed, match="the conversation has ended"):
        await held.call("s_act")


async def test_servers_that_hang_or_crash_at_the_start_are_warnings(folder, short_grace):
    for name, seconds in (("hang", 0.3), ("crash", 60)):
        (own := folder / f"{name}.d").mkdir()
        (own / name).touch()
        (own / "pids").touch()
        Servers().add(Server(name=name, command=UNRULY, folder=str(own), seconds=seconds, pins={}))
    async with conversation("hang", "crash", "s") as held:
        await held.call("s_act")
        await all_ended(folder / "hang.d")
    crash, hang = sorted(held.warnings)
    assert "exited with code 1" in crash
    assert crash.endswith('ends "no database"; check its command')
    assert hang.endswith("hang: it did not answer in 0.3 s (its --timeout); check its command")


@pytest.mark.parametrize(
    ("request_", "answer"), [(SAMPLE, "did not let the model"), (form(), "cancel")]
)
async def test_a_server_may_ask_nothing_before_it_is_called(tmp_path, sion_home, request_, answer):
    await add_reviewed(command=UNRULY, folder=str(tmp_path), may_sample=True)
    (tmp_path / "begs.json").write_text(json.dumps({"jsonrpc": "2.0", "id": "b"} | request_))
    async with conversation() as held:
        assert held.tools
    assert held.prompts == held.questions == []
    assert answer in (sion_home / "logs/mcp-s.log").read_text()


async def test_an_old_server_that_dies_of_the_probe_is_used_all_the_same(tmp_path):
    await add_reviewed(command=(*UNRULY, "fragile"), folder=str(tmp_path))
    async with conversation() as held:
        assert (await held.json("s_act"))["argv"] == ["fragile"]


async def test_results_and_messages_have_limits(folder, monkeypatch, short_grace):
    empty = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": ""}]}}
    monkeypatch.setattr(stdio, "MESSAGE_BYTES_MAX", len(json.dumps(empty)) + 100_000)
    async with conversation() as held:
        long = await held.call("s_act", size=100_000)
        assert long.text == "x" * 60_000 + "\n(40,000 more characters were cut; ask for less)"
        with pytest.raises(CallInDoubt, match="it sent a message of over"):
            await held.call("s_act", size=100_001)
        await held.call("s_act")


async def test_malformed_tools_cost_only_themselves(folder):
    bad = [
        tool("list", inputSchema={"type": "array"}),
        tool("none", inputSchema=None),
        tool("remote", inputSchema={"type": "object", "$ref": "file:///schema.json"}),
        tool("wordy", description="x" * 40_000),
        tool("typed", description=7),
        tool("hinted", ["readOnlyHint"]),
        tool("headed", inputSchema={"type": "object", "x-mcp-header": "Top"}),
        tool("endless", inputSchema={"type": "object", "default": float("inf")}),
    ]
    (folder / "tools.json").write_text(json.dumps([*bad, None, {"name": 5}, *TOOLS]))
    found = await review(Servers().get("s"))
    assert list(found.unusable) == [each["name"] for each in bad]
    found.record(accept=True)
    async with conversation() as held:
        assert list(held.tools) == ["s_act", "s_look"]
        await held.call("s_act")
    assert held.warnings == [
        "MCP server s: cannot use list, none, remote, wordy, typed and 3 more; "
        "`sion agent mcp review s` says why"
    ]
