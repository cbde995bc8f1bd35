"""A snapshot's pieces: nothing but the chain's own may be taken. An input is a kind and a piece."""

import threading
from contextlib import closing, suppress

import msgspec

from sion.ledger.auditing import check_block
from sion.ledger.bonds import PostBond
from sion.ledger.headers import BadProof
from sion.ledger.money import USD
from sion.ledger.operations import Transfer
from sion.ledger.snapshot_blocks import BlockReader
from sion.ledger.snapshot_import import SnapshotImport
from sion.ledger.snapshots import Blocks, StatePart, export_state
from sion.ledger.transactions import ChainDomains
from sion.ledger.view import View
from sion.store.log import FIRST_RECORD
from targets import decoded, number, scratch, tight
from tests.ledger.harness import Ledger

STATE, HEADERS, BLOCK = range(3)


def prepare(random):
    with scratch() as folder, closing(Ledger(folder)) as ledger:
        ledger.register("agent", receipts=True)
        ledger.pay("agent", USD)
        ledger.pay("agent", 99 * USD)
        ledger.must("dual carol", PostBond("tools", USD))
        ledger.run("alice", PostBond("tools", USD))
        for count in (3, 55):
            transfers = [Transfer(random.randbytes(32), 1) for _ in range(count)]
            ledger.submit(ledger.sign("bob", *transfers))
        ledger.restart()
        storage, head = ledger.chain._storage, ledger.chain.head
        ((_, part),) = export_state(storage._records)
        headers = [ledger.chain.history.header(height) for height in range(head.height + 1)]
        bodies = [each[len(head.encode()) :] for each in storage.log.recover(FIRST_RECORD)]
        fixture = ledger.genesis, headers, bodies, part, ledger.objects()
    whole = msgspec.msgpack.decode(part, type=StatePart)
    parts = part, msgspec.msgpack.encode(StatePart(whole.pages[:1], whole.uppers))
    return fixture, [
        *(bytes([STATE, 0]) + each for each in parts),
        bytes([HEADERS, 0]) + b"".join(header.encode() for header in headers[:-1]),
        *(
            bytes([BLOCK, height]) + msgspec.msgpack.encode(Blocks([body]))
            for height, body in enumerate(bodies)
        ),
    ]


def check(fixture, data):
    genesis, headers, bodies, part, objects = fixture
    kind, height, piece = number(data[:1]) % 3, number(data[1:2]) % len(headers), data[2:]
    with suppress(BadProof):
        if kind == BLOCK:
            header, domains = headers[height], ChainDomains(genesis.chain_id)
            reader = BlockReader(domains, View(lambda key: objects.get(key, b"")))
            for body in decoded(piece, Blocks).bodies:
                assert reader.read(header, tight(body)) == reader.read(header, bodies[height])
                taken, own = (check_block(header, x, domains)[1] for x in (body, bodies[height]))
                policies = sum(one[1] != other[1] for one, other in zip(taken, own, strict=True))
                assert sum(a != b for a, b in zip(body, bodies[height], strict=True)) == policies
            return
        given = decoded(piece, StatePart) if kind == STATE else None
        with (
            scratch() as folder,
            closing(SnapshotImport(folder, genesis, headers[-1], {}, threading.Event())) as taking,
        ):
            if given:
                taking.add_state(given)
                assert given.pages == decoded(part, StatePart).pages[: len(given.pages)]
            else:
                taking.add_headers(piece)
                own = b"".join(header.encode() for header in headers[:-1])
                assert taking.lacks_headers or piece == own
