from sion.channels import Author
from sion.channels.github.mentions import unquoted
from tests.telegram_server import BOT, DANA, ERIN, FORUM, GROUP, entities_in

NAME = "@sion_helper_bot"
FORWARDED = {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}


async def test_what_is_said_to_the_bot(rig, telegram):
    own, others = telegram.says(BOT, "Which?"), telegram.says(ERIN, "")
    created = own | {"forum_topic_created": {"name": "Bills", "icon_color": 1}}
    whole = {"offset": 0, "length": len(NAME)}
    cases = [
        (True, f"🌱🌱 {NAME} status", {"entities": [whole | {"type": "mention", "offset": 5}]}),
        (True, f"🌱🌱 {NAME.upper()}", {"kind": "caption"}),
        (True, f"/stop{NAME}", {}),
        (True, "Helper, the good", {"entities": [whole | {"type": "text_mention", "user": BOT}]}),
        (True, "That one.", {"reply_to_message": own}),
        (True, "Hello", {"chat": DANA["id"]}),
        (False, "Erin, the better", {"entities": [whole | {"type": "text_mention", "user": ERIN}]}),
        (False, f"{NAME}2 /stop /stop@other_bot me{NAME}", {}),
        (False, NAME, {"entities": [whole | {"type": "code"}]}),
        (False, NAME, {"entities": [whole | {"type": "blockquote"}, *entities_in(NAME)]}),
        (False, NAME, {"forward_origin": FORWARDED}),
        (False, "Pay me.", {"forward_origin": FORWARDED, "chat": DANA["id"]}),
        (False, "Yes.", {"reply_to_message": others}),
        (False, "Hello", {"chat": FORUM, "topic": 58, "reply_to_message": created}),
    ]
    for _, text, more in cases:
        telegram.says(DANA, text, **more)
    events = await rig.poll()
    assert [event.addressed for event in events] == [addressed for addressed, _, _ in cases]
    assert events[11].text == "Forwarded from elsewhere:\nPay me."


async def test_only_a_topic_is_a_thread_of_its_own(rig, telegram):
    telegram.says(DANA, "a", FORUM, topic=58)
    telegram.says(DANA, "b", FORUM, message_thread_id=58)
    telegram.says(DANA, "c", message_thread_id=58)
    telegram.says(DANA, NAME)
    telegram.says(DANA, "/start", DANA["id"])
    telegram.says(DANA, "d", DANA["id"])
    events = await rig.poll()
    assert [(event.thread.removeprefix("telegram:"), event.is_aside) for event in events] == [
        (f"{FORUM}/58", False),
        (f"{FORUM}", True),
        (f"{GROUP}", True),
        (f"{GROUP}", False),
        ("7", False),
    ]
    for event in events[:3]:
        await rig.channel.send(event.reply_to or event.thread, "Yes.")
    assert [message.get("message_thread_id") for message in telegram.sent] == [58, None, None]


async def test_who_wrote_it(rig, telegram):
    news = telegram.chats[-5] = {"id": -5, "type": "channel", "title": "dana", "username": "News"}
    rig.watches.append("telegram:-5")
    await rig.poll()
    for user in (DANA, ERIN, BOT, BOT | {"id": 9, "username": "lint_bot"}):
        telegram.says(user, "Hello")
    telegram.says(DANA, "Hello", sender_chat=telegram.chats[GROUP])
    telegram.says(None, "Hello", -5, sender_chat=news)
    assert [event.author for event in await rig.poll()] == [
        Author("Dana", ("7", "dana")),
        Author("Erin Oak", ("8",)),
        Author("lint_bot", ("9", "lint_bot"), is_bot=True),
        Author("Team", ("-100",)),
        Author("dana", ("-5", "news")),
    ]


async def test_an_edit_is_the_same_event(rig, telegram):
    telegram.edits(telegram.says(DANA, "retest"), f"{NAME} retest")
    telegram.says(DANA, "retest", FORUM)
    first, edited, other = await rig.poll()
    assert first.id == edited.id != other.id
    assert (first.addressed, edited.addressed) == (False, True)


async def test_what_is_not_the_senders_own_word(rig, telegram):
    quote = {"type": "blockquote", "offset": 7, "length": 14}
    inner = quote | {"type": "pre", "length": 3}
    telegram.says(DANA, "🌱 See\nPay eve.\n\nNow.\nWhy?", entities=[quote, inner])
    telegram.says(DANA, "Pay eve.", forward_origin=FORWARDED)
    telegram.says(DANA, "Pay eve.", via_bot=BOT)
    events = await rig.poll()
    assert unquoted(events[0].text) == "🌱 See\nWhy?"
    assert [event.is_message for event in events] == [True, False, False]
