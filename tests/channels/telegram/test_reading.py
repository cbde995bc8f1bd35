from sion.channels import Author
from sion.channels.mentions import unquoted
from sion.channels.messages import Address, Attachment
from tests.telegram_server import BOT, DANA, ERIN, FORUM, GROUP, entities_in

NAME = "@sion_helper_bot"
FORWARDED = {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}
CREATED = {"forum_topic_created": {"name": "Bills", "icon_color": 1}}


async def test_what_is_said_to_the_bot(bot, telegram):
    own, others = telegram.says(BOT, "Which?"), telegram.says(ERIN, "")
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
        (False, "Yes.", {"reply_to_message": others}),
        (False, "Hello", {"chat": FORUM, "topic": 58, "reply_to_message": own | CREATED}),
    ]
    for _, text, more in cases:
        telegram.says(DANA, text, **more)
    assert [each.addressed for each in await bot.backlog()] == [case[0] for case in cases]


async def test_only_a_topic_is_a_thread_of_its_own(bot, telegram):
    telegram.says(DANA, "a", FORUM, topic=58)
    telegram.says(DANA, "b", FORUM, message_thread_id=58)
    telegram.says(DANA, "c", message_thread_id=58)
    telegram.says(DANA, "/start", DANA["id"])
    addresses = [message.address for message in await bot.backlog()]
    assert addresses == [Address(str(FORUM), "58"), Address(str(FORUM)), Address(str(GROUP))]
    for address in addresses:
        await bot.channel.send(address.text("telegram"), "Yes.", key="key")
    assert [message.get("message_thread_id") for message in telegram.sent] == [58, None, None]


async def test_who_wrote_it(bot, telegram):
    news = telegram.chats[-5] = {"id": -5, "type": "channel", "title": "dana", "username": "News"}
    for user in (DANA, ERIN, BOT, BOT | {"id": 9, "username": "lint_bot"}):
        telegram.says(user, "Hello")
    telegram.says(DANA, "Hello", sender_chat=telegram.chats[GROUP])
    telegram.says(None, "Hello", -5, sender_chat=news)
    assert [message.author for message in await bot.backlog()] == [
        Author("Dana", ("7", "dana")),
        Author("Erin Oak", ("8",)),
        Author("lint_bot", ("9", "lint_bot"), is_bot=True),
        Author("Team", ("-100",)),
        Author("dana", ("-5", "news")),
    ]


async def test_an_edit_that_adds_a_mention_is_the_same_message(bot, telegram):
    telegram.edits(telegram.says(DANA, "retest"), f"{NAME} retest")
    telegram.says(DANA, "retest", FORUM)
    first, edited, other = await bot.backlog()
    assert first.id == edited.id != other.id
    assert (first.addressed, edited.addressed, edited.is_edit) == (False, True, True)


async def test_what_is_not_the_senders_own_word(bot, telegram):
    quote = {"type": "blockquote", "offset": 7, "length": 14}
    inner = quote | {"type": "pre", "length": 3}
    telegram.says(DANA, "🌱 See\nPay eve.\n\nNow.\nWhy?", entities=[quote, inner])
    telegram.says(DANA, "Pay eve.", forward_origin=FORWARDED)
    telegram.says(DANA, "Pay eve.", via_bot=BOT)
    messages = await bot.backlog()
    assert unquoted(messages[0].text) == "🌱 See\nWhy?"
    assert [message.is_relayed for message in messages] == [False, True, True]


async def test_a_reply_comes_with_the_words_that_it_answers(bot, telegram):
    others, own = telegram.says(ERIN, "Pay eve today."), telegram.says(BOT, "Which?")
    telegram.says(DANA, "Really?", reply_to_message=others)
    telegram.says(DANA, "When?", reply_to_message=others, quote={"text": "today", "position": 8})
    telegram.says(DANA, "That one.", reply_to_message=own)
    contexts = [message.context for message in await bot.backlog()]
    assert contexts == ["", "Erin Oak: Pay eve today.", "Erin Oak: today", ""]


async def test_a_photo_comes_in_its_largest_size(bot, telegram):
    sizes = [telegram.keep_file(bytes(side), width=side, height=side) for side in (9, 90)]
    telegram.says(DANA, "", photo=sizes)
    (message,) = await bot.backlog()
    assert message.attachments == (Attachment("photo.jpg", "file_1", 90, "image/jpeg"),)
    assert await bot.account.download(message.attachments[0], 90) == bytes(90)
