import asyncio

import pytest

from sion.channels import SendFailed, Throttled, messenger
from sion.channels.adapters import Fatal
from sion.channels.irc import adapter, connection
from sion.channels.irc.lines import folded, parse
from sion.channels.messages import Address
from sion.channels.splitting import Chunk
from tests.certificates import certified
from tests.channels.hearing import texts, until
from tests.channels.programs import Proxy, first_trouble


async def post(agent, address, text):
    await agent.account.post(address, Chunk(text, text), "key")


async def until_whois(rig, nick, holds):
    async with asyncio.timeout(30):
        while not holds(await rig.dana.send(f"WHOIS {nick}")):  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_only_an_account_names_a_person_or_a_direct_chat(agent, rig, caplog):
    impostor = await rig.person(rig.handle)
    await impostor.send(f"PRIVMSG {rig.chat} :open\r\nPRIVMSG {rig.nick} :!approve")
    await rig.say("mine", direct=True)
    in_channel, direct = await agent.heard()
    assert (in_channel.author.name, in_channel.author.handles) == (rig.handle, ())
    assert (direct.text, direct.author.handles) == ("mine", (rig.handle,))
    assert direct.address == Address(rig.handle, reply=rig.dana.nick)
    assert f"{rig.handle} wrote on IRC without an account" in caplog.text


async def test_a_bare_nick_has_a_chat_only_if_it_is_wanted(agent, rig):
    guest = await rig.person()
    agent.reader.want([rig.chat, f"~{guest.nick}"])
    await guest.send(f"PRIVMSG {rig.nick} :hello")
    (message,) = await agent.heard()
    assert (message.address, message.author.handles) == (Address(f"~{guest.nick}"), ())
    await post(agent, message.address, "Hi.")
    assert await guest.texts_to(guest.nick) == [(rig.nick, "Hi.")]


async def test_a_nick_that_changes_hands_before_the_whois_proves_nothing(agent, rig):
    line = f":{rig.dana.nick}!~eve@elsewhere PRIVMSG {rig.chat} :!approve\r\n"
    rig.proxy.passages[-1].client.write(line.encode())
    assert [(m.text, m.author.handles) for m in await agent.heard()] == [("!approve", ())]


async def test_an_answer_waits_for_its_account_and_goes_to_no_other_holder_of_the_nick(agent, rig):
    address = Address(rig.handle, reply=(nick := rig.dana.nick))
    await rig.dana.send(f"NICK {nick}x")
    impostor = await rig.person(nick)
    with pytest.raises(Throttled):
        await post(agent, address, "Secret.")
    await rig.say("back", direct=True)
    await agent.heard()
    await agent.post(address, "Secret.")
    assert await rig.dana.texts_to(f"{nick}x") == [(rig.nick, "Secret.")]
    assert await impostor.texts_to(nick) == []


async def test_what_is_heard_and_what_is_addressed(agent, rig):
    nick, start = rig.nick, f"PRIVMSG {rig.chat.upper()} :"
    await rig.dana.send(f"NOTICE {rig.chat} :{nick}: notice\r\nPRIVMSG {nick} :\x01VERSION\x01")
    cases = {
        f"{nick.upper()}, \x02\x034,1!stop\x0f": ("!stop", True),
        f"ask @{nick}.": (f"ask @{nick}.", True),
        f"{nick}x: @{nick}_": (f"{nick}x: @{nick}_", False),
        f"{nick} is slow": (f"{nick} is slow", False),
        "\x01ACTION waves\x01": (f"* {rig.dana.nick} waves", False),
    }
    for text in cases:
        await rig.dana.send(start + text)
    await rig.dana.send(f"{start}café €".encode("cp1252"))
    heard = await agent.heard()
    assert [(m.text, m.addressed) for m in heard] == [*cases.values(), ("café €", False)]
    assert {message.address for message in heard} == {Address(rig.chat)}


async def test_its_words_stay_text_and_the_longest_line_comes_whole(agent, rig):
    await post(agent, Address(rig.chat), "\x01DCC SEND x\x01\r\nQUIT\0")
    await agent.post(Address(rig.chat), "a&#13;QUIT\n\n\x01\n\n:)\n" + "é" * 160)
    posts = [each.text for each in await rig.posts()]
    assert posts == ["DCC SEND xQUIT", "aQUIT", ":)", "é" * 160]
    assert 460 < max(map(len, rig.dana.heard)) <= 512
    assert " 335 " in await rig.dana.send(f"WHOIS {rig.nick}")


async def test_a_post_counts_only_once_the_server_has_it(agent, rig, monkeypatch):
    await rig.dana.send(f"MODE {rig.chat} +m")
    for chat, reason in ((rig.chat, "Cannot send"), ("~nobody", "No such nick")):
        with pytest.raises(SendFailed, match=reason) as refused:
            await agent.post(Address(chat), "Hello.")
        assert refused.value.final
    monkeypatch.setattr(connection, "ANSWER_SECONDS_MAX", 0.05)
    rig.proxy.freeze()
    with pytest.raises(SendFailed, match="no answer") as lost:
        await agent.post(Address(rig.chat), "Hello.")
    assert (lost.value.in_doubt, lost.value.final) == (True, False)


async def test_channels_are_joined_and_left_and_a_closed_one_is_tried_again(
    agent, rig, monkeypatch
):
    monkeypatch.setattr(adapter, "TENDING_SECONDS", 0.02)
    other, troubles = f"#{rig.handle}", agent.account.listener.chat_troubles
    await rig.dana.send(f"JOIN {other}\r\nMODE {other} +i")
    agent.reader.want([other])
    await until(lambda: "Invited users only" in troubles.get(other, ""))
    await rig.dana.send(f"MODE {other} -i")
    await until(lambda: not troubles)
    assert f" KICK {other} {rig.nick}" in await rig.dana.send(f"KICK {other} {rig.nick}")
    await until_whois(rig, rig.nick, lambda reply: f":{other}\r\n:irc.test" in reply)


async def test_a_taken_nick_is_replaced_and_later_regained(agent, rig, monkeypatch):
    monkeypatch.setattr(adapter, "TENDING_SECONDS", 0.02)
    monkeypatch.setenv("IRC_NICK", nick := f"h{rig.handle}")
    holder = await rig.person(nick)
    await agent.start()
    await rig.dana.send(f"PRIVMSG {rig.chat} :{nick}: one\r\nPRIVMSG {rig.chat} :{nick}_: two")
    assert [message.addressed for message in await agent.heard()] == [False, True]
    await holder.send(f"NICK {nick}x")
    await until_whois(rig, nick, lambda reply: " 335 " in reply)


async def test_pings_go_both_ways_and_a_silent_server_is_given_up(agent, rig, monkeypatch):
    rig.proxy.passages[-1].client.write(b"\xff\r\n\r\n:x\r\nKICK\r\nPING :are you there\r\n")
    await until(lambda: b"PONG :are you there\r\n" in rig.sent)
    monkeypatch.setattr(connection, "SILENCE_SECONDS_MAX", 0.05)
    await agent.heard()
    await until(lambda: b"PING alive\r\n" in rig.sent)
    count = len(rig.proxy.passages)
    rig.proxy.freeze()
    await until(lambda: len(rig.proxy.passages) > count)


async def test_sasl_and_tags(agent, rig, monkeypatch):
    monkeypatch.setenv("IRC_ACCOUNT", "Helper")
    monkeypatch.setenv("IRC_SASL_PASSWORD", password := "é" * 296)  # two full pieces
    assert "offers no SASL" in await first_trouble(agent)
    rig.capabilities = "sasl=PLAIN,EXTERNAL account-tag message-tags batch"
    with pytest.raises(Fatal, match="IRC_SASL_PASSWORD"):
        await agent.start()
    rig.passwords["Helper"] = password
    await agent.start()
    rig.sent.clear()
    for rig.tags in (";account=Erin", ";bot", ";account=helper", ";batch=1", ";account=\u212aim"):
        await rig.say(rig.tags)
        await until(lambda: rig.last.endswith(f"{rig.tags}\r\n".encode()))
    heard = [(m.author.handles, m.author.is_bot) for m in await agent.heard()]
    assert heard == [(("erin",), False), ((), True), ((), False)]
    assert not any(line.startswith(b"WHOIS") for line in rig.sent)


async def test_tls_is_verified(agent, rig, tmp_path, monkeypatch):
    tls = certified("localhost", path := tmp_path / "localhost.pem")
    async with Proxy(rig.server.port, tls=tls) as proxy:
        monkeypatch.setenv("IRC_URL", f"ircs://localhost:{proxy.port}")
        assert "certificate" in await first_trouble(agent)
        monkeypatch.setenv("SSL_CERT_FILE", str(path))
        await agent.start()
        await rig.say("hello")
        assert texts(await agent.heard()) == ["hello"]
        monkeypatch.setenv("IRC_URL", f"ircs://127.0.0.1:{proxy.port}")
        assert "mismatch" in await first_trouble(agent)


def test_names_fold_as_the_server_says():
    mappings = ("ascii", "strict-rfc1459", "rfc1459")
    assert [folded("É[A\\^", each) for each in mappings] == ["É[a\\^", "É{a|^", "É{a|~"]
    assert messenger("irc").parse_chat(" IRC:#Ops ") == "#ops"


def test_a_lines_parts():
    line = parse(b"@a=1;bot :dana!~d@host  privmsg #ops  ::) a :b\r\n")
    assert (line.tags, line.nick, line.user, line.host) == (
        {"a": "1", "bot": ""},
        "dana",
        "~d",
        "host",
    )
    assert (line.command, line.parameters, line[5]) == ("PRIVMSG", ("#ops", ":) a :b"), "")
