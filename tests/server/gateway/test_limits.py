"""What passes between a gateway and its hosts, at each limit and just past it."""

import asyncio

import aiohttp
import msgspec
import pytest
from aiohttp import web

from sion.server.gateway import gateway, lines
from sion.server.gateway import protocol as p
from sion.server.gateway.link import Link
from sion.server.gateway.standing import Watch
from sion.server.messages import MessageBody
from sion.server.refusals import Refused
from tests.server.gateway.rig import MACHINE
from tests.server.gateway.test_lines import FAILURE, report
from tests.storage.rigs import site


async def test_a_report_has_a_size(gate, monkeypatch):
    token, asking = await gate.lease(), gate.say("Hello?", 418)
    (delivery,) = await gate.poll(token)
    body = {"attempt": "a", "start": 0, "events": [], "failure": FAILURE}
    for missing, status in ((1, 413), (0, 200)):
        monkeypatch.setattr(p, "TRANSFER_BYTES_MAX", len(msgspec.json.encode(body)) - missing)
        await gate(p.REPORTS.format(number=delivery["number"]), body, status, token)
    await asking


async def test_a_host_reads_an_answer_only_so_far(monkeypatch):
    body = b'{"messages": []}'

    async def answer(_):
        return web.Response(body=body)

    monkeypatch.setattr(p, "TRANSFER_BYTES_MAX", len(body))
    async with site(answer) as url, aiohttp.ClientSession() as http:
        link = Link(http, url, MACHINE)
        assert await link.poll(frozenset()) == []
        body += b" "
        with pytest.raises(Refused, match="too much"):
            await link.poll(frozenset())


async def test_a_poll_gives_only_so_many_bytes_of_messages(monkeypatch):
    monkeypatch.setattr(lines, "TRANSFER_BYTES_MAX", 20)
    line = lines.Line(watch=None, clock=lambda: 0)
    for number, size_bytes in enumerate((5, 5, 1)):
        line.add(p.Delivery(number, MessageBody("Hi")), size_bytes, print)
    for holding, given in (((), [0, 1]), ((0, 1), [2])):
        assert [each.number for each in line._hand_over(MACHINE, holding)] == given


async def test_even_stops_wait_only_in_such_numbers(gate, monkeypatch):
    monkeypatch.setattr(lines, "HELD_MAX", 1)
    token, stopping = await gate.lease(), gate.say("/stop", 418)
    (delivery,) = await gate.poll(token)
    await gate.say("/stop", 429)
    await report(gate, token, delivery, failure=FAILURE)
    await stopping


async def test_only_so_many_proofs_are_checked_at_once(gate, monkeypatch):
    verdict, checking, go = Watch.verdict, asyncio.Event(), asyncio.Event()

    async def held(*arguments, **options):
        checking.set()
        await go.wait()
        return await verdict(*arguments, **options)

    monkeypatch.setattr(gateway, "PROOFS_MAX", 1)
    await gate.start()
    monkeypatch.setattr(Watch, "verdict", held)
    first = asyncio.create_task(gate.lease())
    await checking.wait()
    await gate(p.PROOFS, await gate.proof(), 429)
    go.set()
    await first
