import asyncio

import pytest
from aiohttp import web

from sion.channels.adapters import Fatal
from sion.channels.matrix import syncing
from sion.channels.matrix.adapter import CANNOT_READ
from tests.channels.hearing import listening_agent, texts, until


async def has_joined(rig, room):
    await until(lambda: any(path.endswith(f"{room}/join") for path in rig.proxy.accepted))


async def test_history_is_passed_over_and_a_later_gap_is_filled_in_order(rig, monkeypatch):
    monkeypatch.setattr(syncing, "TIMELINE_MAX", 2)
    monkeypatch.setattr(syncing, "PAGE_EVENTS_MAX", 2)
    await rig.say("from before the start")
    async with listening_agent("matrix", rig, monkeypatch) as agent:
        await agent.stop()
        for number in range(7):
            await rig.say(str(number), addressed=False)
        assert texts(await agent.start()) == list("0123456")
        assert sum(path.endswith("/messages") for path in rig.proxy.accepted) >= 3


async def test_only_wanted_rooms_and_direct_chats_are_joined(agent, rig, monkeypatch):
    monkeypatch.setattr(syncing, "TIMELINE_MAX", 1)
    await agent.stop()
    group = await rig.person.create_room(rig.agent, rig.bot)
    await rig.person.write(group, "before it was let in")
    direct = await rig.bot.create_room()
    await rig.bot.write(direct, "before it was invited")
    invitation = {"membership": "invite", "is_direct": True}
    await rig.bot.call(
        "PUT", "rooms", direct, "state", "m.room.member", rig.agent.id, json=invitation
    )
    await rig.bot.write(direct, "hello?")

    heard = await agent.start()
    await has_joined(rig, direct)
    (hello,) = heard + await agent.heard()
    assert (hello.text, hello.is_direct, hello.addressed) == ("hello?", True, True)
    assert group not in await rig.agent.joined()

    await agent.start()  # the invitation is in no later sync
    agent.reader.want([group])
    await has_joined(rig, group)
    await rig.person.write(group, "welcome")
    assert await agent.hear("welcome") == []


async def test_a_room_that_cannot_be_joined_holds_up_no_other(agent, rig):
    tries = []
    rig.proxy.answers["/join"] = lambda _: tries.append(1) or web.Response(status=502)
    room = await rig.bot.create_room(rig.agent, is_direct=True)
    await until(lambda: tries)
    await rig.say("meanwhile", direct=True)
    assert await agent.hear("meanwhile") == []
    assert agent.troubles == []
    rig.proxy.answers.clear()
    await agent.start()
    await has_joined(rig, room)


async def test_a_direct_room_stops_being_one_with_a_third_person(agent, rig):
    rig.direct = await rig.person.create_room(rig.agent, is_direct=True)
    await has_joined(rig, rig.direct)
    await rig.say("between us", direct=True)
    (before,) = await agent.heard()
    await rig.person.call("POST", "rooms", rig.direct, "invite", json={"user_id": rig.bot.id})
    await rig.say("among us", direct=True)
    (after,) = await agent.heard()
    assert [(each.is_direct, each.addressed) for each in (before, after)] == [
        (True, True),
        (False, False),
    ]


async def test_an_encrypted_room_is_told_once_if_it_is_wanted_or_direct(agent, rig):
    sealed = {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgA", "session_id": "s"}
    agent.chats = []
    for _ in range(2):
        await agent.start()
        for room in (rig.direct, rig.chat, rig.direct):
            await rig.person.send(room, sealed, "m.room.encrypted")
        assert await agent.heard() == []
    assert texts(await rig.posts(direct=True)) == [CANNOT_READ]
    assert sum("/send/" in path for path in rig.proxy.accepted) == 1


async def test_it_goes_on_from_a_forgotten_token_and_stops_at_a_logout(agent, rig):
    await agent.stop()
    rig.proxy.since = "from another server"
    await agent.start()
    assert (await agent.heard(), "400" in agent.troubles[0]) == ([], True)

    await rig.agent.call("POST", "logout", json={})
    await rig.drop()
    with pytest.raises(Fatal, match="set MATRIX_ACCESS_TOKEN"):
        await agent.hear("nothing")


async def test_an_address_that_is_no_homeserver_is_named(agent, rig):
    rig.proxy.answers["/"] = lambda _: web.Response(status=404, text="<h1>Not here</h1>")
    await agent.open()
    with agent.account.listener.reader(None, []) as reader:
        async with asyncio.timeout(30):
            while not (trouble := (await reader.next()).trouble):
                pass
    assert "check MATRIX_HOMESERVER" in trouble
