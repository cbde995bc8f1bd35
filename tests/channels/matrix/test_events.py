from sion.channels.messages import Address
from tests.channels.hearing import texts


def reply_to(event_id):
    return {"m.relates_to": {"m.in_reply_to": {"event_id": event_id}}}


def edit_of(event_id, body, **more):
    return {
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
        "m.new_content": {"msgtype": "m.text", "body": body, **more},
    }


async def test_what_counts_as_a_mention_and_how_it_is_written(agent, rig):
    me = rig.agent.id
    short, link = me.partition(":")[0], f"https://matrix.to/#/{me}"
    cases = [
        (f"{short[1:]}: !status", rig.mention, f"{short} !status", True),
        (f"[{me}]({link}) hi", rig.mention, f"{short} hi", True),
        (f"ask {me}.", {}, f"ask {short}.", True),
        ("Sion: old", {"formatted_body": f'<a href="{link}">Sion</a>: old'}, "Sion: old", True),
        (f"{me}.evil", {}, f"{me}.evil", False),
        (f"about {me}", {"m.mentions": {}}, f"about {me}", False),
        ("@room", {"m.mentions": {"room": True}}, "@room", False),
        ("beep", {"msgtype": "m.notice", **rig.mention}, "beep", False),
    ]
    for body, more, _, _ in cases:
        await rig.person.write(rig.chat, body, **more)
    heard = await agent.heard()
    assert [(each.text, each.addressed) for each in heard] == [case[2:] for case in cases]
    assert [each.text for each in heard if each.author.is_bot] == ["beep"]
    assert heard[0].author.handles == (rig.handle,)


async def test_replies_and_threads_come_with_what_they_answer(agent, rig):
    me, question = rig.agent.id, await rig.agent.write(rig.chat, "Tag")
    await rig.agent.write(rig.chat, "* Tag", **edit_of(question, "Tag 1.4 or 1.5?"))
    reply = await rig.person.write(rig.chat, f"> <{me}> Tag\n\nthe first", **reply_to(question))
    threaded = await rig.say("the second", addressed=False, thread=question)
    await rig.person.write(rig.chat, "> a quote\n\nof mine", **reply_to(reply))
    first, second, third = heard = await agent.heard()
    assert texts(heard) == ["the first", "the second", "> a quote\n\nof mine"]
    assert [each.addressed for each in heard] == [True, True, False]
    assert first.context == second.context == f"{me}: Tag 1.4 or 1.5?"
    assert third.context == f"{rig.person.id}: the first"
    assert first.address == Address(rig.chat, "", reply)
    assert second.address == Address(rig.chat, question, threaded)


async def test_an_edit_counts_once_if_its_own_author_adds_a_mention(agent, rig):
    first = await rig.say("deploy", addressed=False)
    for author, body in ((rig.bot, "forged"), (rig.person, "deploy now"), (rig.person, "again")):
        await author.write(rig.chat, f"* {body}", **edit_of(first, body, **rig.mention))
    heard = [(each.text, each.is_edit, each.id) for each in await agent.heard()]
    assert heard == [("deploy", False, first), ("deploy now", True, first)]


async def test_a_malformed_event_holds_up_no_other(agent, rig):
    for more in (
        {"info": "none"},
        {"m.relates_to": {"m.in_reply_to": 5}},
        reply_to("$../../../../account/whoami"),
        reply_to("$" + "long" * 5000),
    ):
        await rig.person.write(rig.chat, "odd", **more)
    assert [(each.text, each.context) for each in await agent.heard()] == [("odd", "")] * 2
    assert agent.troubles == []
