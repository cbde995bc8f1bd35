"""What is done about a gap, whatever the service. Mattermost's stand-in plays the service."""

import json

import pytest

from sion.channels import feed
from sion.channels.adapters import Fatal
from tests.channels.hearing import listening_agent, texts, until
from tests.channels.mattermost.rig import open_rig
from tests.channels.mattermost.server import CLOSED, DANA, OTHER


@pytest.fixture
async def agent(tmp_path_factory, monkeypatch):
    async with open_rig(tmp_path_factory, speed=200) as rig:
        rig.server.keep(DANA, "Before the first start")
        async with listening_agent("mattermost", rig, monkeypatch) as listening:
            yield listening


@pytest.fixture
def server(agent):
    return agent.rig.server


async def test_what_was_missed_comes_before_what_is_pushed(agent, server):
    await agent.stop()
    server.keep(DANA, "missed")
    server.owed.append(server.keep(DANA, "pushed"))
    server.faults["history"] += [429, 500]
    assert texts(await agent.start()) == ["missed", "pushed"]


async def test_an_event_that_a_later_one_overtook_is_found(agent, server):
    overtaken, later = server.keep(DANA, "overtaken"), server.keep(DANA, "later")
    later["create_at"] = overtaken["create_at"] + 5000
    await server.push("posted", later)
    await agent.hear("later")
    assert texts(await agent.start()) == ["overtaken"]


async def test_a_chat_that_is_wanted_later_is_read_from_where_it_was_left(agent, server):
    wanted, agent.chats = agent.chats, [OTHER]
    await agent.stop()
    server.keep(DANA, "missed")
    agent.rig.time.skip(3600)
    assert await agent.start() == []
    assert await agent.heard() == []
    agent.reader.want(wanted)
    assert await agent.hear("missed") == []


async def test_a_chat_that_cannot_be_read_holds_up_no_other(agent, server):
    agent.chats.append(CLOSED)
    await agent.stop()
    server.keep(DANA, "missed")
    assert texts(await agent.start()) == ["missed"]


async def test_a_gap_is_read_only_so_far_back(agent, server):
    await agent.stop()
    server.keep(DANA, "too old")
    agent.rig.time.skip(feed.GAP_SECONDS_MAX)
    server.keep(DANA, "recent")
    assert texts(await agent.start()) == ["recent"]


async def test_what_a_socket_gave_before_it_ended_is_stored(agent, server):
    server.faults["channel"].append(429)
    await server.says(DANA, "In no wanted chat", OTHER)
    await until(lambda: not server.faults["channel"])
    server.drop()
    assert await agent.hear("In no wanted chat") == []


async def test_a_newer_cursor_is_refused(agent):
    await agent.account.listener.take([], json.dumps({"version": 2, "spans": 5}).encode())
    with pytest.raises(Fatal, match="upgrade sion"):
        await agent.start()
