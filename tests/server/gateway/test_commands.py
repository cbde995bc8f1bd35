import asyncio

import pytest

from sion.errors import SionError
from sion.server.gateway.protocol import gateway_url
from tests.server.gateway.rig import soon


async def test_the_host_answers_until_another_takes_its_route(gate, sion):
    hosting = asyncio.create_task(sion(f"agent host {gate.wire_url}/ --profile Helper", code=1))
    await soon(lambda: b"holding" in gate.wire.passed)
    assert (await gate.say("Hello?"))["said"] == "Hello."
    await gate.lease()
    printed = await hosting
    assert printed.lines == [f"hosting helper at the gateway gate, {gate.wire_url}"]
    assert "another host proved" in printed.err


async def test_the_commands_say_what_they_lack(gate, sion, monkeypatch):
    async def error(command):
        return (await sion(f"agent {command}", code=1)).err

    start = "gateway --listen 127.0.0.1:0 --name"
    monkeypatch.delenv("SION_GATEWAY_TOKEN", raising=False)
    assert "set SION_GATEWAY_TOKEN" in await error(f"{start} g")
    monkeypatch.setenv("SION_GATEWAY_TOKEN", "short")
    assert "16 or more" in await error(f"{start} g")
    monkeypatch.setenv("SION_GATEWAY_TOKEN", "x" * 16)
    for rest, why in (
        ("../g", "cannot name a gateway"),
        ("Gate", "in use"),
        ("g --pin helper", "PROFILE=AGENT"),
        ("g --pin helper=nobody", "no wallet"),
        ("g --pinned-only", "add --pin"),
        ("g --url gate.example", "such as http://"),
    ):
        assert why in await error(f"{start} {rest}")
    assert "no profile" in await error(f"host {gate.url} --profile nobody")


def test_a_gateway_s_url_has_one_form():
    assert gateway_url(" HTTPS://Gate.Example:443/sion/?a=1#b ") == "https://gate.example/sion"
    for text in ("", "ftp://gate", "http://", "http://ann:secret@gate", "http://gate:99999"):
        with pytest.raises(SionError, match="without a user"):
            gateway_url(text)
