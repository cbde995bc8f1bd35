import asyncio

import pytest

from sion.channels import SendFailed, Throttled
from sion.channels.adapters import Fatal, Mark
from sion.channels.messages import Address, Attachment
from tests.channels.discord.server import URL_SECONDS
from tests.channels.discord.world import CHANNEL, DIRECT, OTHER_CHANNEL
from tests.channels.hearing import texts, until

HERE = Address(CHANNEL)


async def test_a_long_block_of_code_is_closed_in_every_message(agent, rig):
    await agent.post(HERE, "```python\n" + "n += 1\n" * 400 + "```")
    posted = texts(await rig.posts())
    assert [(text[:10], text[-4:], text.count("```")) for text in posted] == [
        ("```python\n", "\n```", 2)
    ] * 2
    assert (max(map(len, posted)) <= 2000, "".join(posted).count("n += 1\n")) == (True, 400)


async def test_no_post_or_edit_calls_anyone_or_shows_an_embed(agent, rig):
    loud, asked = "@everyone `<@101> <@&7>` https://example.org", await rig.say("hello")
    address = Address(CHANNEL, "", asked["id"])
    await agent.post(address, loud, "plain")
    await agent.post(address, loud, "edited", await agent.preview(address, "soon"))
    for post in (posts := rig.world.said_in(CHANNEL)[1:]):
        assert (post["content"], post["referenced_message"], post["flags"]) == (loud, asked, 4)
        assert not any(post[name] for name in ("mentions", "mention_roles", "mention_everyone"))
    assert len(posts) == 2


async def test_a_reply_is_posted_though_its_question_and_its_preview_are_deleted(agent, rig):
    address = Address(CHANNEL, "", (await rig.say("hello"))["id"])
    shown = await agent.preview(address, "soon")
    rig.world.messages.clear()
    await agent.post(address, "whole", preview=shown)
    assert texts(await rig.posts()) == ["whole"]


async def test_buckets_are_kept_without_a_refusal(agent, rig):
    rig.time.speed = 10
    rig.time.skip(10_000)
    message = await rig.say("hello")
    (heard,) = await agent.heard()
    for mark in Mark:
        await agent.account.react(heard, mark)
    for number in range(6):
        await agent.post(HERE, str(number), number)
    assert [each["emoji"]["name"] for each in message["reactions"]] == ["❌"]
    assert (texts(await rig.posts()), rig.server.refusals) == (list("012345"), 0)


async def test_a_burst_over_many_channels_stays_within_the_limit_on_all_requests(agent, rig):
    threads = [await rig.begin_thread() for _ in range(60)]
    await agent.open()
    rig.time.speed = 1e-9
    rig.time.skip(10_000)
    typists = [asyncio.create_task(agent.account.typing(Address(CHANNEL, t))) for t in threads]
    await until(lambda: sum(each.done() for each in typists) >= 45)
    assert (rig.server.calls.count("typing"), rig.server.refusals) == (45, 0)
    for typist in typists:
        typist.cancel()


@pytest.mark.parametrize("is_global", [False, True])
async def test_a_pause_holds_up_one_channel_unless_it_is_global(agent, rig, is_global):
    rig.server.pause_is_global = is_global
    await rig.throttle(90_000.5)
    with pytest.raises(Throttled):
        await agent.post(HERE, "first")
    await agent.account.typing(Address(DIRECT))
    assert (await rig.has_typed(), rig.server.refusals) == (not is_global, 1)


async def test_a_refusal_gives_the_way_out_and_a_refused_token_is_not_tried_again(
    agent, rig, monkeypatch
):
    rig.server.hidden.add(OTHER_CHANNEL)
    for address, way_out in (
        (Address(OTHER_CHANNEL), "give the bot the permissions"),
        (Address("999"), "check the channel's id"),
        (Address(CHANNEL, "../../users/@me"), "in digits"),
    ):
        with pytest.raises(SendFailed, match=way_out) as refused:
            await agent.post(address, "hello")
        assert refused.value.final
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "MTAw.nobodys.token")
    await agent.open()
    for _ in range(3):
        with pytest.raises(Fatal, match="DISCORD_BOT_TOKEN"):
            await agent.post(HERE, "hello")
    assert rig.server.refusals == 2


async def test_files_come_only_from_discord_even_a_day_later_and_go_out_once(agent, rig, dead_url):
    message = await rig.say("", direct=True, file=("a.txt", b"12345"))
    (file,) = (await agent.heard())[0].attachments
    rig.time.skip(URL_SECONDS + 1)
    assert await agent.account.download(file, 5) == b"12345"
    with pytest.raises(SendFailed, match="larger than 4"):
        await agent.account.download(file, 4)
    with pytest.raises(SendFailed, match="no such file"):
        await agent.account.download(Attachment("a", dead_url), 5)
    message["attachments"][0]["url"] = f"{dead_url}/a"
    with pytest.raises(SendFailed, match="not a file that Discord keeps"):
        await agent.account.download(file, 5)

    for _ in range(2):
        await agent.account.upload(HERE, name := 'ré"\r\nsumé.txt', b"text", "key")
    assert [post.file for post in await rig.posts()] == [(name, b"text")]
