import pytest

from sion.channels import SendFailed
from sion.channels.adapters import Mark
from sion.channels.messages import Address
from tests.channels.mattermost.server import CHANNEL, CLOSED, PENDING_SECONDS

MAIN = Address(CHANNEL)


def written(server):
    return [each["message"] for each in server.own()]


async def test_a_post_whose_answer_was_lost_appears_once_however_late_it_is_repeated(agent, server):
    server.loses_answers = 1
    with pytest.raises(SendFailed) as raised:
        await agent.post(MAIN, "Done.")
    assert raised.value.in_doubt
    agent.rig.time.skip(PENDING_SECONDS)
    await agent.open()
    await agent.post(MAIN, "Done.")
    await agent.post(MAIN, "Done.", key="another")
    assert written(server) == ["Done.", "Done."]


async def test_the_server_drops_a_repeat_that_history_does_not_show_yet(agent, server, monkeypatch):
    server.clock = lambda: 1
    await agent.post(MAIN, "Done.")
    monkeypatch.setattr("sion.channels.mattermost.adapter.POSTS_SEARCHED", 0)
    await agent.post(MAIN, "Done.")
    assert written(server) == ["Done."]


@pytest.mark.parametrize("fate", ["kept", "forgotten", "deleted", "frozen"])
async def test_a_reply_takes_its_previews_place(agent, server, fate):
    shown = await agent.preview(MAIN, "It is so", await agent.preview(MAIN, "It is"))
    assert written(server) == ["It is so"]
    server.is_editable = fate != "frozen"
    if fate == "deleted":
        server.posts.clear()
    for _ in range(2):
        await agent.post(MAIN, "It is so.", preview=None if fate == "forgotten" else shown)
    assert written(server) == ["It is so."]
    assert (shown in server.posts) == (fate in ("kept", "forgotten"))


async def test_typing_marks_and_files_in_a_thread(agent, rig, server):
    await rig.say("See", thread=(root := await rig.begin_thread()), file=("a.txt", b"alpha"))
    message = (await agent.heard())[-1]
    assert await agent.account.download(message.attachments[0], 5) == b"alpha"
    with pytest.raises(SendFailed, match="larger than 4 bytes"):
        await agent.account.download(message.attachments[0], 4)
    await agent.account.typing(message.address)
    assert server.typing == [(CHANNEL, root)]
    for mark, emoji in [(Mark.SEEN, "eyes"), (Mark.FAILED, "warning")]:
        await agent.account.react(message, mark)
        assert server.reactions[message.id] == [emoji]
    for _ in range(2):
        await agent.account.upload(message.address, "ré &port.csv", b"a,b", "key")
    [post] = await rig.posts()
    assert (post.thread, post.file) == (root, ("ré &port.csv", b"a,b"))


async def test_no_link_is_fetched(agent, server):
    await agent.post(MAIN, "![a](https://example.org/a.png)")
    assert (written(server), server.fetched) == (["a (https://example.org/a.png)"], [])


async def test_a_refusal_gives_the_way_out(agent, server, monkeypatch):
    with pytest.raises(SendFailed, match=r"403 .*add the bot") as raised:
        await agent.post(Address(CLOSED), "Hello")
    assert raised.value.final
    monkeypatch.setenv("MATTERMOST_URL", f"{server.url}/team/channels/town-square")
    await agent.open()
    with pytest.raises(SendFailed, match="404; check MATTERMOST_URL"):
        await agent.post(MAIN, "Hello")
