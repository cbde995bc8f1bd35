"""What is done about a gap, whatever the service. Mattermost's stand-in plays the service."""

import pytest

from sion.channels import feed
from tests.channels.hearing import listening_agent, texts, until
from tests.channels.mattermost.rig import open_rig
from tests.channels.mattermost.server import CLOSED, DANA, DIRECT, OTHER


@pytest.fixture
async def rig(tmp_path_factory):
    async with open_rig(tmp_path_factory, speed=200) as opened:
        yield opened


@pytest.fixture
async def agent(rig, monkeypatch):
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


async def test_a_chat_that_only_an_earlier_process_wanted_is_read_too(agent, server):
    agent.chats = [OTHER]
    await agent.stop()
    server.keep(DANA, "missed")
    agent.rig.time.skip(3600)
    server.owed.append(server.keep(DANA, "pushed"))
    assert texts(await agent.start() + await agent.heard()) == ["missed", "pushed"]


@pytest.mark.parametrize(("count_max", "expected"), [(1, ["missed"]), (0, [])])
async def test_the_latest_direct_chats_are_read_though_nobody_names_them(
    rig, monkeypatch, count_max, expected
):
    monkeypatch.setattr(feed, "DIRECT_CHATS_MAX", count_max)
    rig.direct = None
    async with listening_agent("mattermost", rig, monkeypatch) as agent:
        for text in ("first", "second"):
            await rig.say(text, direct=True)
            await agent.hear(text)
        await agent.stop()
        rig.server.keep(DANA, "missed", DIRECT)
        assert texts(await agent.start()) == expected


async def test_a_chat_that_cannot_be_read_is_reported_and_holds_up_no_other(agent, server):
    agent.chats.append(CLOSED)
    await agent.stop()
    server.keep(DANA, "missed")
    assert texts(await agent.start()) == ["missed"]
    ((chat, trouble),) = agent.account.listener.chat_troubles.items()
    assert (chat, "add the bot to its team" in trouble) == (CLOSED, True)


async def test_a_refused_chat_is_read_once_a_message_comes_from_it(agent, rig, server):
    agent.chats = [rig.chat]
    await agent.stop()
    server.keep(DANA, "missed")
    server.faults["history"].append(403)
    assert await agent.start() == []
    assert texts(await agent.heard()) == ["missed"]
    assert agent.account.listener.chat_troubles == {}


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
