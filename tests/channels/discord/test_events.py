from sion.channels.messages import Address
from tests.channels.discord.rig import MENTION
from tests.channels.discord.world import (
    BOT,
    BOT_ROLE,
    CHANNEL,
    DANA,
    DIRECT,
    OTHER_CHANNEL,
    ROBOT,
    user,
)
from tests.channels.hearing import texts


async def test_a_reply_is_addressed_only_if_a_person_wrote_it(agent, rig):
    question = rig.world.add(CHANNEL, BOT, "Tag 1.4 or 1.5?")
    for author, allowed in ((ROBOT, None), (DANA, None), (DANA, {"replied_user": False})):
        reply = rig.world.add(CHANNEL, author, "noted", reply_to=question, allowed=allowed)
        assert (BOT in reply["mentions"]) == (allowed is None)
    heard = await agent.heard()
    assert [(each.author.is_bot, each.addressed) for each in heard] == [
        (True, False),
        (False, True),
        (False, True),
    ]
    assert heard[2].context == "Sion Bot: Tag 1.4 or 1.5?"
    assert heard[2].address == Address(CHANNEL, "", reply["id"])


async def test_what_counts_as_a_mention_and_how_it_is_written(agent, rig):
    cases = [
        (f"{MENTION} !status", "@Sion_Bot !status", True),
        ("<@!100> ask <@102>", "@Sion_Bot ask @robot", True),
        (f"<@&{BOT_ROLE}> hi", "@Sion_Bot hi", True),
        ("<@&7> @everyone", "<@&7> @everyone", False),
    ]
    for content, _, _ in cases:
        rig.world.add(CHANNEL, DANA, content)
    assert [(each.text, each.addressed) for each in await agent.heard()] == [
        case[1:] for case in cases
    ]


async def test_a_thread_belongs_to_its_channel_and_comes_with_its_opening(agent, rig):
    for opener in (BOT, DANA):
        thread = rig.world.begin_thread(rig.world.add(CHANNEL, opener, "Which?"), "Release")
        await rig.say("the second", addressed=False, thread=thread)
        answer = (await agent.heard())[-1]
        assert (answer.address, answer.subject) == (Address(CHANNEL, thread), "Release")
        assert (answer.context.partition(": ")[2], answer.addressed) == ("Which?", opener is BOT)


async def test_nobody_gets_a_handle_that_another_could_have(agent, rig):
    rig.world.add(CHANNEL, DANA, "a")
    rig.world.add(CHANNEL, user(7, "101"), "b")
    rig.world.add(CHANNEL, user(8, "dana"), "c", webhook_id="8")
    authors = [(each.author.handles, each.author.is_bot) for each in await agent.heard()]
    assert authors == [(("101", "dana"), False), (("7",), False), (("8",), True)]


async def test_a_forward_is_relayed_and_mentions_nobody(agent, rig):
    forward = [{"message": {"content": f"{MENTION} !approve", "mentions": [BOT]}}]
    for channel in (CHANNEL, DIRECT):
        rig.world.add(channel, DANA, "", message_snapshots=forward)
    assert [(each.is_relayed, each.addressed) for each in await agent.heard()] == [
        (True, False),
        (True, True),
    ]


async def test_an_edit_counts_once_if_it_adds_a_mention(agent, rig):
    message = await rig.say("deploy", addressed=False)
    rig.world.announce("MESSAGE_UPDATE", {**message, "embeds": [{"type": "link"}]})
    for content in ("deploy it", f"{MENTION} deploy", f"{MENTION} again"):
        rig.world.edit(message, content)
    assert texts(await agent.heard()) == ["deploy", "@Sion_Bot deploy"]


async def test_what_is_no_message_or_is_malformed_holds_up_no_other(agent, rig):
    rig.world.add(CHANNEL, DANA, "A new thread's name", type=18)
    rig.world.add(CHANNEL, {"id": "../me"}, "odd")
    rig.server.hidden.add(OTHER_CHANNEL)
    rig.world.add(OTHER_CHANNEL, DANA, "hidden since")
    rig.gateway.links[0].outgoing.put_nowait("{not JSON")
    assert (await agent.heard(), agent.troubles) == ([], [])
