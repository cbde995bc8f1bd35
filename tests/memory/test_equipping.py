import asyncio
import re
import shutil
from dataclasses import replace

import pytest

from sion.agent import Say, Status
from sion.client import USD, Client, OpenLog, Register, Revoke, agent_id, log_id
from sion.errors import SionError
from sion.memory.access import open_memory
from sion.memory.damage import LogDamaged
from sion.memory.entries import Task
from sion.memory.log import log_folder
from sion.memory.owners import open_log, own_log
from sion.profiles.equipping import TOOLS_LISTED_MAX
from tests.agent.mcp.rigs import add_pinned, serving
from tests.agent.mcp.stage import Stage, tool
from tests.agent.rigs import call
from tests.memory.rigs import remember
from tests.memory.sessions import entries

SEARCH = call("memory_search", words="teapots")
REMEMBER = call("memory_remember", kind="fact", subject="shop", relation="sold", value="teapots")


async def test_sessions_that_start_together_open_one_log(sessions, helper):
    async def open_one():
        async with sessions.begin():
            return own_log(helper.agent.hex())

    (log,) = set(await asyncio.gather(*(open_one() for _ in range(4))))
    left = await helper.fee_money()
    await open_log(helper.client, helper.wallet, helper.agent.hex())
    assert round((USD - left) / (left - await helper.fee_money())) == 1
    assert (await helper.client.log(log)).value.agent == helper.agent


async def test_an_agent_without_fee_money_gets_its_log_once_it_has_some(sessions, helper):
    client, poor = helper.client, helper.wallets.create("poor")
    caveats = (await client.agent(helper.agent)).agent.charter.caveats
    registration = Register(poor.account, caveats, 20 * USD, 0, "")
    made = await client.send(helper.wallets.load("alice"), registration, consenting=[poor])
    helper.wallet, helper.agent = poor, agent_id(made.outcome.digest)
    assert (await sessions.run()).record.status is Status.DONE
    await client.faucet(poor.account, USD)
    assert await sessions.answers(REMEMBER) == ["atom 1 kept"]
    assert ["has no memory" in each for each in sessions.notices] == [True]


async def test_a_plain_run_and_a_subagent_have_none(sessions, helper, scripted):
    await sessions.run_plain(SEARCH)
    assert "there is no tool named 'memory_search'" in helper.answers[0]
    assert own_log(helper.agent.hex()) is None
    spawn = call("agent_spawn", name="kid", budget="1", task="Look.")
    await sessions.run(spawn, delegate=True, subagent_models=(scripted(SEARCH),))
    (child,) = (each for each in await sessions.runtime.store.sessions() if each.parent)
    messages = (await sessions.runtime.store.read(child.id)).messages
    assert "there is no tool named 'memory_search'" in messages[2].text


async def test_a_run_goes_on_without_a_log_that_cannot_be_opened(sessions, dead_url):
    async with Client(dead_url, chain=sessions.chain) as away:
        sessions.runtime = replace(sessions.runtime, client=away)
        async with sessions.begin({"say": "One."}) as conversation:
            assert sessions.notices == []
            for said in ("Work.", "More."):
                assert (await conversation.run(Say(said))).status is Status.DONE
    (notice,) = sessions.notices
    assert notice.startswith("this session has no memory: cannot reach a node")


async def test_an_open_log_is_kept_while_the_node_is_away(sessions, memory, dead_url):
    async with Client(dead_url, chain=sessions.chain) as away:
        sessions.runtime = replace(sessions.runtime, client=away)
        kept, found = await sessions.answers(REMEMBER, SEARCH)
    assert (kept, found) == ("atom 1 kept", "1 fact: shop | sold | teapots")
    assert ["a later commit" in each for each in sessions.notices] == [True]


async def test_a_named_log_that_cannot_be_used_is_an_error(sessions, helper):
    client = helper.client
    others = log_id((await client.send(helper.wallets.load("bob"), OpenLog(None))).outcome.digest)
    for log, named in ((others, "is not the writer"), (b"\7" * 32, "07070707")):
        with pytest.raises(SionError, match=named):
            await sessions.run(memory=log.hex())
    await sessions.run()
    folder = log_folder(log := own_log(helper.agent.hex()))
    shutil.copytree(folder, old := folder.with_name("old"))
    await sessions.run()
    shutil.rmtree(folder)
    with pytest.raises(SionError, match="sion memory restore"):
        await sessions.run(memory=log.hex())
    old.rename(folder)
    with pytest.raises(LogDamaged, match="lacks atoms 3 to 5"):
        await sessions.run(memory=log.hex())


async def test_an_offboarded_agents_memory_still_reads(sessions, memory, helper):
    await remember(memory, "teapots")
    await helper.client.send(helper.wallets.load("alice"), Revoke(helper.agent))
    found, refused = await sessions.answers(SEARCH, REMEMBER)
    assert found == "0 fact: shop | sold | teapots"
    assert refused.startswith("✗ nothing is written")
    assert ["read-only" in each for each in (refused, *sessions.notices)] == [True, True]
    assert await memory.read(lambda contents: contents.size) == 1


async def test_its_tools_push_no_servers_behind_a_search(sessions):
    stage = Stage()
    with serving(lambda _: stage.server.streamable_http_app()) as stage.url:
        stage.offer(*(tool(f"t{number}") for number in range(TOOLS_LISTED_MAX - 10)))
        add_pinned(stage)
        async with sessions.begin(mcp=("s",)) as conversation:
            listed = [each.name for each in conversation.toolset.listed]
    assert len(listed) > TOOLS_LISTED_MAX
    assert "s_t0" in listed


async def test_the_memory_flag(sion, helper, scripted):
    run = "agent run helper helper --task Work. --model"
    first = await sion(run, scripted(REMEMBER), "--memory", "NEW")
    (log,) = re.findall(r"opened memory log ([0-9a-f]{64})", first.err)
    assert "teapots" in (await sion(run, scripted(SEARCH), "--memory", log[:8])).out.split("←")[1]
    without = (await sion(run, scripted({"say": "Walnuts."}))).out.split()[1]
    assert f"{without} (unrecorded;" in (await sion("memory sessions", log, "walnuts")).out
    await sion("agent continue", without, "--say", "More.", "--memory", log)
    assert '"checked"' in (await sion("memory sessions --json", log, "walnuts")).out
    async with open_memory(helper.client, log) as memory:
        assert len(await entries(memory, Task)) == 3
    add = "agent profile add clerk helper helper --model", scripted(), "--memory"
    assert "0707" in (await sion(*add, "07070707", code=1)).err
    added = await sion(*add, "new")
    assert log != added.err.split()[-1] in (await sion("agent profile show clerk")).out
