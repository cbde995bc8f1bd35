import pytest

from sion.channels import Author
from sion.channels.adapters import Fatal
from sion.channels.messages import Address
from tests.channels.hearing import texts
from tests.channels.mattermost.server import BOT, CHANNEL, DANA, DIRECT, ERIN, LINT


async def test_what_is_said_to_the_agent(agent, server):
    own, others = server.keep(BOT, "Tag 1.4 or 1.5?")["id"], server.keep(ERIN, "Lunch?")["id"]
    cases = [
        (True, "Ask @Sion.", {}),
        (True, "_@sion_, is it so?", {}),
        (True, "Hello", {"chat": DIRECT}),
        (False, "@sion.two @sion_x @sion-3 me@sion @all @channel", {}),
        (False, "`@sion`\n```\n@sion\n```\n> @sion said so", {}),
        (True, "the second", {"thread": own}),
        (False, "Yes", {"thread": others}),
    ]
    for _, text, more in cases:
        await server.says(DANA, text, **more)
    heard = await agent.heard()
    assert [each.addressed for each in heard] == [case[0] for case in cases]
    assert [each.address for each in heard if each.is_direct] == [Address(DIRECT)]
    assert [(each.address.thread, each.context) for each in heard[-2:]] == [
        (own, "Tag 1.4 or 1.5?"),
        (others, "Lunch?"),
    ]


async def test_who_wrote_it(agent, server):
    server.names[ERIN] = DANA
    hooked = {"from_webhook": "true", "override_username": "dana"}
    await server.says(DANA, "Hello", props={"override_username": "erin"})
    await server.says(ERIN, "Hello")
    await server.says(LINT, "Hello")
    await server.says(DANA, "", props=hooked | {"attachments": [{"title": "CI", "text": "Red"}]})
    await server.says(DANA, "Hello", props={"from_plugin": "true"})
    await server.says(DANA, "dana joined the channel.", type="system_join_channel")
    heard = await agent.heard()
    assert [each.author for each in heard] == [
        Author("dana", (DANA, "dana")),
        Author(DANA, (ERIN,)),
        Author("lint", (LINT, "lint"), is_bot=True),
        Author("dana", (), is_bot=True),
        Author("dana", (DANA, "dana"), is_bot=True),
    ]
    assert heard[3].text == "CI\nRed"


async def test_only_an_edit_that_adds_a_mention_counts(agent, server):
    own, plain = await server.says(BOT, "So far"), await server.says(DANA, "Hm")
    await agent.heard()
    await server.changes(own, "So far, @sion")
    await server.changes(plain, "Hmm")
    await server.changes(plain, "Hm, @sion?")
    await server.changes(plain, "Hm, @sion??")
    assert [(each.text, each.is_edit) for each in await agent.heard()] == [("Hm, @sion?", True)]


async def test_a_gap_of_many_pages_is_read_in_order(agent, server):
    old = (await server.says(ERIN, "Long ago"))["id"]
    await agent.heard()
    await agent.stop()
    said = [str(number) for number in range(1100)]
    for text in said:
        server.keep(DANA, text, thread=old * (text == "7"))
    missed = await agent.start()
    assert texts(missed) == said
    assert (missed[7].address, missed[7].context) == (Address(CHANNEL, old), "Long ago")


async def test_a_passing_failure_of_a_look_up_costs_nobody_their_name(agent, server):
    server.faults["user"].append(500)
    await server.says(ERIN, "Hello")
    assert [each.author.handles for each in await agent.heard()] == [(ERIN, "erin")]


async def test_a_malformed_event_holds_up_no_other(agent, server):
    post = server.keep(DANA, "Odd", props={"attachments": 5, "from_webhook": []})
    for each in (None, post | {"id": "../me"}, post | {"message": 5}, post):
        await server.push("posted", each)
    for socket in server.sockets:
        await socket.send_str("{")
    assert texts(await agent.heard()) == ["Odd"]
    assert agent.troubles == []


async def test_a_token_that_is_revoked_stops_it(agent, server):
    server.token = "another"
    server.drop()
    with pytest.raises(Fatal, match=r"401 .*; set MATTERMOST_TOKEN"):
        await agent.heard()


@pytest.mark.parametrize("end", ["/", "/api/v4/"])
async def test_the_url_may_be_written_in_other_ways(agent, server, monkeypatch, end):
    monkeypatch.setenv("MATTERMOST_URL", server.url + end)
    await agent.start()
    await server.says(DANA, "Hello")
    assert texts(await agent.heard()) == ["Hello"]
