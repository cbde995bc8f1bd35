"""What tools/overload.py sends, from a process of its own. None of it heeds Retry-After."""

import asyncio
import itertools
import socket
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import uvloop

from sion import api
from sion.client import Suspend, Transfer
from sion.crypto.keys import LATTICE_SIGNATURE_BYTES, SEED_BYTES, KeyPolicy, SigningKeys
from sion.ledger.transactions import frame

LACKS_RETRY_AFTER = "429 without Retry-After"
NEW_KEYS = 10_000
"""More than any of the node's caches holds, so each is new whenever its turn comes."""


@dataclass(frozen=True)
class Flood:
    requests: list[bytes]
    connections: int
    reads: str = "all"
    """Of each answer: all, only its head, or nothing before hanging up."""
    must_shed: bool = True
    """Not if all its connections' requests fit the queue together."""


def post(envelopes, *, missing_bytes=0):
    body = frame(envelopes)
    head = f"Content-Type: {api.FRAMES}\r\nContent-Length: {len(body) + missing_bytes}"
    return f"POST /v1/transactions HTTP/1.1\r\nHost: node\r\n{head}\r\n\r\n".encode() + body


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: node\r\n\r\n".encode()


def floods(overseer, agent, height, chance):
    """By name, what makes each. `overseer` has dual keys, and `height()` is a large block's."""

    def stranger(policy):
        keys = SigningKeys(chance.randbytes(SEED_BYTES), policy)
        return replace(overseer, account=keys.public.digest, keys=keys, keys_on_ledger=False)

    def signed(signer, operation=Transfer(agent, 1)):  # noqa: B008
        return signer.sign([operation]).envelope

    def spoiled(envelope, from_end=1):
        """With one bit wrong. The last is in a dual signature's hash half."""
        wrong = bytearray(envelope)
        wrong[-from_end] ^= 1
        return bytes(wrong)

    def filling(size, envelope):
        return [envelope] * min(api.ENVELOPES_MAX, size // (len(envelope) + 4))

    def new_keys():
        envelopes = [signed(stranger(KeyPolicy.LATTICE)) for _ in range(NEW_KEYS)]
        return Flood([post(envelopes[at : at + 250]) for at in range(0, NEW_KEYS, 250)], 100)

    lattice = spoiled(signed(stranger(KeyPolicy.LATTICE)), LATTICE_SIGNATURE_BYTES)
    dual, forged = spoiled(signed(overseer)), spoiled(signed(overseer, Suspend(agent)))
    meddling = signed(stranger(KeyPolicy.DUAL), Suspend(agent))
    endless_head = get("/v1/status")[:-2] + b"".join(
        b"X-%d: %s\r\n" % (number, b"x" * 8000) for number in range(120)
    )

    def slow_readers():
        reads = "/v1/feed", f"/v1/blocks/{height()}/signatures", "/v1/events/stream?from=0"
        return Flood(list(map(get, reads)), 900, "head")

    return {
        "slow-readers": slow_readers,
        "bad-lattice": lambda: Flood([post(filling(1 << 20, lattice))], 100),
        "bad-dual": lambda: Flood([post(filling(1 << 20, dual))], 100),
        "new-keys": new_keys,
        "empty-envelopes": lambda: Flood([post(filling(1 << 20, b""))], 100),
        "urgent-large": lambda: Flood([post(filling(1 << 20, forged))], 100),
        "urgent-forged": lambda: Flood([post([forged])], 1500, must_shed=False),
        "urgent-strangers": lambda: Flood([post([meddling])], 1500, must_shed=False),
        "urgent-hanging-up": lambda: Flood([post([forged])], 200, "nothing", must_shed=False),
        "maximal-bodies": lambda: Flood([post(filling(api.REQUEST_BYTES_MAX, dual))], 200),
        "unfinished-bodies": lambda: Flood([post(filling(15 << 20, dual), missing_bytes=1)], 200),
        "unfinished-heads": lambda: Flood([endless_head], 1500),
        "silent-connections": lambda: Flood([b""], 3000),
    }


def run(flood, address, stop, results):
    results.send(uvloop.run(_run(flood, address, stop)))


async def _run(flood, address, stop):
    answers, requests = Counter(), itertools.cycle(flood.requests)

    async def keep_sending():
        while True:
            try:
                await _converse(flood, address, requests, answers)
            except (OSError, asyncio.IncompleteReadError):
                answers["cut off"] += 1
            await asyncio.sleep(0.01 if flood.reads == "nothing" else 0.5)

    tasks = [asyncio.create_task(keep_sending()) for _ in range(flood.connections)]
    await asyncio.to_thread(stop.wait)
    for task in tasks:
        task.cancel()
    for ending in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(ending, Exception):
            raise ending
    return answers


async def _converse(flood, address, requests, answers):
    """For as long as the node keeps the connection."""
    reader, writer = await asyncio.open_connection(*address)
    try:
        if flood.reads == "head":
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        for request in requests:
            writer.write(request)
            if flood.reads == "nothing":
                await asyncio.sleep(0.005)
                answers["not waited for"] += 1
                return
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            status = head.split()[1]
            lacking = status == "429" and "\nretry-after: " not in head
            answers[LACKS_RETRY_AFTER if lacking else status] += 1
            if status == "200" and flood.reads == "head":
                await asyncio.Event().wait()
            await reader.readexactly(int(head.partition("content-length: ")[2].split()[0]))
            if "connection: close" in head:
                return
            if status == "429":
                await asyncio.sleep(0.1)
    finally:
        with suppress(OSError):
            writer.transport.abort()
