import pytest

from sion.channels import SendFailed
from sion.channels.adapters import Mark
from sion.channels.messages import Address, Attachment
from sion.channels.slack import posting
from tests.channels.slack.server import CHANNEL, CLOSED, DANA

MAIN = Address(CHANNEL)


@pytest.fixture
async def thread(agent, rig):
    await rig.say("And?", thread=await rig.begin_thread())
    return (await agent.heard())[-1].address


def written(slack):
    return [each["text"] for each in slack.own()]


def methods(slack):
    return [each.removeprefix("chat.") for each in slack.calls if each.startswith("chat.")]


async def test_in_a_thread_a_reply_is_a_stream(agent, slack, thread):
    shown = None
    for text in ("It **is", "It **is**", "It **is**", "It **is** so"):
        shown = await agent.preview(thread, text, shown)
        assert written(slack) == [text]
    await agent.post(thread, "It **is** so.", preview=shown)
    assert written(slack) == ["It *is* so."]
    assert methods(slack) == ["startStream", "appendStream", "appendStream", "stopStream", "update"]


@pytest.mark.parametrize("cause", ["expired", "rewritten", "refused"])
async def test_a_stream_that_cannot_go_on_is_edited(agent, slack, thread, cause):
    slack.faults["chat.startStream"] += ["channel_type_not_supported"] * (cause == "refused")
    shown = await agent.preview(thread, "Let me look" if cause == "rewritten" else "It is")
    if cause == "expired":
        slack.streams.clear()
    shown = await agent.preview(thread, "It is **so**", shown)
    assert written(slack) == ["It is *so*"]
    await agent.post(thread, "It is so.", preview=shown)
    assert written(slack) == ["It is so."]


async def test_a_long_reply_takes_its_previews_place_within_the_limit_of_edits(agent, slack):
    reply = "café & " * 900
    shown = await agent.preview(MAIN, "café")
    await agent.post(MAIN, reply, preview=await agent.preview(MAIN, reply, shown))
    assert " ".join(written(slack)) == reply.strip().replace("&", "&amp;")
    assert methods(slack) == ["postMessage", "update", "update", "postMessage", "postMessage"]


async def test_a_reply_outlives_its_deleted_preview(agent, slack):
    shown = await agent.preview(MAIN, "It is")
    slack.chats[CHANNEL].clear()
    await agent.post(MAIN, "It is so.", preview=shown)
    assert written(slack) == ["It is so."]


async def test_previews_leave_room_for_finished_replies(agent, slack, monkeypatch):
    monkeypatch.setitem(posting.PREVIEWS_A_MINUTE, "chat.update", 2)
    poster = posting.Poster(agent.account._adapter._api, lambda: now)
    shown, seen = None, []
    for now in (0, 1, 2, 3, 61):
        [chunk] = await agent.account.chunks(f"At {now}")
        shown = await poster.preview(MAIN, chunk, shown)
        seen += written(slack)
    assert seen == ["At 0", "At 1", "At 2", "At 2", "At 61"]


@pytest.mark.parametrize("streams", [True, False])
async def test_nobody_is_called_and_no_link_is_fetched_at_any_step(agent, slack, thread, streams):
    address, shown = thread if streams else MAIN, None
    reply = "<!channel> <@UDANA> ![a](https://example.org/a.png)"
    for end in (1, 12, 31, len(reply)):
        shown = await agent.preview(address, reply[:end], shown)
        assert [each.pings_everyone for each in await agent.rig.posts()] == [False]
    await agent.post(address, reply, preview=shown)
    assert written(slack) == ["&lt;!channel&gt; &lt;@UDANA&gt; <https://example.org/a.png|a>"]
    assert slack.unfurled == []


async def test_refusals_say_whether_another_try_may_help(agent, slack):
    with pytest.raises(SendFailed, match=r"not_in_channel\); invite the app") as raised:
        await agent.post(Address(CLOSED), "Hello")
    assert raised.value.final
    slack.faults["chat.postMessage"] += ["internal_error", "ratelimited", 429]
    with pytest.raises(SendFailed) as raised:
        await agent.post(MAIN, "Hello")
    assert (raised.value.final, raised.value.in_doubt) == (False, True)
    await agent.post(MAIN, "Hello")
    assert written(slack) == ["Hello"]


async def test_a_mark_takes_the_last_ones_place(agent, rig, slack):
    await slack.says(DANA, "Hello")
    [message] = await agent.heard()
    seen = []
    for mark in (Mark.SEEN, Mark.SEEN, Mark.FAILED, Mark.ANSWERED):
        await agent.account.react(message, mark)
        seen += slack.reactions[message.id]
    assert seen == ["eyes", "eyes", "warning", "white_check_mark"]


async def test_a_file_goes_to_its_thread(agent, rig, thread):
    await agent.account.upload(thread, 'ré "port".csv', b"a,b", "key")
    [post] = await rig.posts()
    assert (post.thread, post.file) == (thread.thread, ('ré "port".csv', b"a,b"))
    with pytest.raises(SendFailed, match="no empty file"):
        await agent.account.upload(thread, "empty.csv", b"", "key")


async def test_only_slacks_own_files_are_fetched_and_only_so_large(agent, slack, dead_url):
    linked = slack.keep_file("plan", b"", url_private=f"{dead_url}/plan")
    large = slack.keep_file("large", bytes(11))
    for file, said in [(linked, "not kept at Slack"), (large, "larger than 10 bytes")]:
        with pytest.raises(SendFailed, match=said):
            await agent.account.download(Attachment(file["name"], file["id"]), 10)
