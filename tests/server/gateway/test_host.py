import asyncio
import base64
import shutil
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from sion.agent import Level
from sion.errors import SionError
from sion.profiles.store import Profiles
from sion.server.gateway import gateway, host, place, reporting
from sion.server.gateway.lines import SILENCE_SECONDS
from sion.server.gateway.standing import STANDING_SECONDS
from tests.agent.rigs import call
from tests.server.gateway.rig import soon
from tests.server.served import PAY, events_of

pytestmark = pytest.mark.usefixtures("home")


async def test_a_conversation_passes_through_streamed_and_with_files(
    gate, scripted, tmp_path, monkeypatch
):
    monkeypatch.setattr(host, "FILES_BYTES_MAX", 10)
    (workspace := tmp_path / "workspace").mkdir()
    (workspace / "large.txt").write_text("More than ten bytes.")
    script = scripted(
        call("ledger_balance"),
        {"say": "I have twenty.", "pace_ms": 1},
        {"calls": [call("share_file", path=name) for name in ("inbox/a.txt", "large.txt")]},
        {"say": "Here."},
    )
    gate.keep(script, workspace=str(workspace))
    async with gate.hosting():
        assert gate.told == [f"hosting helper at the gateway gate, {gate.wire_url}"]
        body = {"text": "What do you have?", "stream": True}
        async with gate.request("/v1/profiles/HELPER/messages", body) as response:
            (_, began), tool, *deltas, (last, done) = await events_of(response)
        assert tool == ("tool", {"tool": "ledger_balance", "input": {}})
        assert len(deltas) > 1
        assert "".join(data["text"] for _, data in deltas) == done["said"] == "I have twenty."
        assert (last, done["session"]) == ("done", began["session"])

        file = {"name": "a.txt", "content": base64.b64encode(b"Small.").decode()}
        answer = await gate.say("Send it back.", conversation=began["conversation"], files=[file])
        assert answer["session"] == done["session"]
        assert answer["files"] == [file | {"size": 6}, {"name": "large.txt", "size": 20}]


async def test_callers_approve_only_if_the_host_lets_them(gate, scripted, helper):
    gate.keep(scripted(PAY, {"say": "Paid."}), level=Level.L5)
    async with gate.hosting():
        assert (await gate.say("Pay bob."))["waiting"]["tool"] == "ledger_pay"
        assert "--approve" in await gate.say("/approve", 403)
    assert await helper.remaining_usd() == 20
    async with gate.hosting(may_decide=True):
        assert (await gate.say("/approve"))["said"] == "Paid."
    assert await helper.remaining_usd() == 18


async def test_broken_polls_and_reports_lose_and_repeat_nothing(gate, listener):
    gate.keep("local:any")
    async with gate.hosting():
        gate.wire.losing = [b'"number"', b'"number"', b'"events"', b'"said"', b"\r\n\r\n{}"]
        body = {"text": "First words.", "conversation": "talk", "stream": True}
        async with gate.request("/v1/profiles/helper/messages", body) as response:
            events = await events_of(response)
        assert (await gate.say("Second words."))["said"] == "Noted."
    assert gate.wire.losing == []
    assert "".join(data["text"] for name, data in events if name == "delta") == "Noted."
    assert len(listener.server.requests) == 2
    assert listener.last_read.count("First words.") == 1


async def test_a_host_that_restarts_goes_on_with_its_messages(gate, listener):
    gate.keep("local:any")
    listener.go.clear()
    async with gate.hosting():
        first = gate.say("First words.")
        await listener.asked.wait()
        second = gate.say("Second words.")
        await soon(lambda: b"Second words." in gate.wire.passed)
        assert "running" in (await gate.say("/status"))["said"]
    listener.go.set()
    async with gate.hosting():
        assert [(await each)["said"] for each in (first, second)] == ["Noted."] * 2
    read = listener.last_read
    assert (read.count("First words."), read.count("Second words.")) == (1, 1)


async def test_an_answer_that_was_never_reported_is_given_again(gate, scripted, helper):
    gate.keep(scripted(PAY, {"say": "Paid."}, {"say": "Welcome."}))
    async with gate.hosting():
        gate.wire.losing = [b'"said"'] * 10_000
        first = gate.say("Pay bob.")
        await soon(lambda: len(gate.wire.losing) < 10_000)
        second = gate.say("Thanks.")
        await soon(lambda: b"Thanks." in gate.wire.passed)
        left = len(gate.wire.losing)
        await soon(lambda: len(gate.wire.losing) < left - 5)
    gate.wire.losing = []
    async with gate.hosting():
        assert [(await each)["said"] for each in (first, second)] == ["Paid.", "Welcome."]
    assert await helper.remaining_usd() == 18


async def test_a_long_turn_is_not_taken_for_silence(gate, listener, monkeypatch):
    monkeypatch.setattr(reporting, "HEARTBEAT_SECONDS", 0.01)
    gate.keep("local:any")
    listener.go.clear()
    async with gate.hosting():
        asking = gate.say("Think long.")
        await listener.asked.wait()
        for _ in range(3):
            gate.now += SILENCE_SECONDS - 1
            gate.wire.passed.clear()
            await soon(lambda: gate.wire.passed.count(b'"attempt"') > 1)
        listener.go.set()
        assert (await asking)["said"] == "Noted."


async def test_it_comes_back_after_a_restart_and_a_rotation(gate, scripted, sion):
    gate.keep(scripted(*({"say": each} for each in "ABC")))
    async with gate.hosting():
        assert (await gate.say("One."))["said"] == "A"
        await gate.stop()
        await soon(lambda: "cannot reach" in gate.told[-1])
        await gate.start()
        assert (await gate.say("Two."))["said"] == "B"
        await sion("keys rotate helper --new-seed")
        gate.now += STANDING_SECONDS
        assert (await gate.say("Three."))["said"] == "C"
        assert "rotated" in gate.told[-2]


async def test_new_words_are_heard_whatever_a_gateway_begins_to_count_at(
    gate, scripted, sion_home, monkeypatch
):
    """The clock goes back as well, and at last the host loses its files instead."""
    gate.keep(scripted(*({"say": each} for each in "ABC")))
    for said, first_number, now_seconds, lost in (
        ("A", 9000, 500, "gateways"),
        ("B", 0, 100, "hosts"),
        ("C", 0, 600, "gateways"),
    ):
        monkeypatch.setattr(gateway.secrets, "randbits", Mock(return_value=first_number))
        monkeypatch.setattr(place, "time", Mock(time_ns=Mock(return_value=now_seconds * 10**9)))
        await gate.start()
        async with gate.hosting():
            assert (await gate.say("Next."))["said"] == said
        shutil.rmtree(sion_home / lost)


async def test_a_keyless_subagent_is_hosted_while_its_whole_lineage_stands(gate, helper, sion):
    await sion("agent spawn helper helper --count 1 --budget 1 --prefix kid --keyless")
    agent = (await helper.client.account(helper.wallets.load("kid-1").account)).agent.hex()
    kid = replace(gate.profile, wallet="kid-1", agent=agent, lineage=(agent, helper.agent.hex()))
    Profiles().save(kid, overwrite=True)
    async with gate.hosting(kid) as hosting:
        await sion("agent suspend alice helper")
        gate.now += STANDING_SECONDS
        assert "suspended" in await gate.say("Hello?", 403)
        await sion("agent resume alice helper")
        gate.now += STANDING_SECONDS
        assert (await gate.say("Hello?"))["said"] == "Hello."
        await sion("agent revoke alice helper")
        gate.now += STANDING_SECONDS
        assert "revoked" in await gate.say("Hello?", 403)
        await gate.start()
        with pytest.raises(SionError, match="revoked on the ledger, for good"):
            await hosting


async def test_a_host_that_loses_the_route_answers_what_it_has_and_ends(gate, listener):
    gate.keep("local:any")
    listener.go.clear()
    async with gate.hosting() as hosting:
        with pytest.raises(SionError, match="another process here"):
            await gate.host()
        asking = gate.say("Hello?")
        await listener.asked.wait()
        await gate.lease()
        await soon(lambda: b"409" in gate.wire.passed.rpartition(b"HTTP/1.1 ")[2][:3])
        listener.go.set()
        assert (await asking)["said"] == "Noted."
        with pytest.raises(SionError, match="another host"):
            await hosting


async def test_it_signs_nothing_for_another_chain(gate, monkeypatch):
    runtime = await gate.chats.runtimes.of(gate.profile)
    monkeypatch.setattr(gate.chats.runtimes, "of", lambda _: asyncio.sleep(0, runtime))
    with pytest.raises(SionError, match="follows chain"):
        await gate.host(replace(gate.profile, chain="c" * 64))
    assert b"signature" not in gate.wire.passed
