"""Data folders of both kinds with a chain in them, and ways to damage one."""

import random
from contextlib import closing
from functools import cache

import msgspec
from msgspec.structs import replace

from sion.crypto.keys import KeyPolicy, SigningKeys
from sion.ledger.chain import Chain, Limits
from sion.ledger.headers import HEADER_BYTES, Certificate, Handover, Header
from sion.ledger.operations import Transfer
from sion.ledger.storage import STORAGE_VERSION, write_genesis
from sion.ledger.validators import Validator
from sion.ledger.view import View
from sion.node.cluster.seals import Seal, Seals
from sion.ops.upkeep.folders import DataFolder
from sion.store.files import write_file
from sion.store.log import FIRST_RECORD, AppendLog
from sion.store.records import Records
from tests.ledger.harness import Ledger, Runner, genesis_of

SEED = bytes(range(32))
OFTEN = Limits(tail_blocks=2)


@cache
def validator_keys(epoch):
    return SigningKeys(SEED, KeyPolicy.DUAL, epoch)


def validator(epoch):
    return Validator(validator_keys(epoch).public.encoded, 1)


class Node(Ledger):
    """Writes what a node of that kind would, with one validator and no API."""

    def __init__(self, path, *, solo, limits=OFTEN, time_ms=0, balances=Ledger.BALANCES):
        self.data = DataFolder(path, solo)
        genesis = replace(genesis_of(balances, time_ms=time_ms), validators=(validator(0),))
        if not (path / "genesis").exists():
            write_genesis(path, genesis)
        if solo:
            write_file(path / "validators.seed", msgspec.json.encode({"version": 1, "seed": SEED}))
        Runner.__init__(self, self.data.chain, genesis, limits)
        self.now, self.view = 0, View(self.get)

    def grow(self, blocks=1, payees=5):
        for _ in range(blocks):
            self.submit(self.payments(payees))
        return self.chain.head

    def payments(self, payees=5):
        return self.sign("alice", *(Transfer(random.randbytes(32), 1) for _ in range(payees)))

    def seal(self):
        head, seals = self.chain.head, Seals(self.folder)
        signature = validator_keys(head.epoch).sign(head.digest, self.domains.header)
        certificate = Certificate(head, {0: signature})
        if self.chain.validators.epoch > head.epoch:
            seals.save_handover(Handover(certificate, self.chain.validators))
        seals.save(Seal(certificate))
        return head

    def end_epoch(self):
        validators = self.chain.validators
        successors = validators.followed_by([validator(validators.epoch + 1)])
        self.chain.commit(self.chain.execute([], 0, successors=successors))
        return self.seal()

    def add_unsealed(self):
        block = self.chain.execute(self.admission.admit([self.payments()]), 0)
        self.chain.commit(block, final=False)

    def leave_a_tail(self, blocks=2):
        """Stops with these blocks after the checkpoint."""
        self.limits = None
        self.restart()
        head = self.grow(blocks)
        if not self.data.solo:
            self.seal()
        self.close(crash=True)
        return head


def contents(path, but=("lock", "lock.mdb")):
    files = (each for each in path.rglob("*") if each.is_file() and each.name not in but)
    return {str(each.relative_to(path)): each.read_bytes() for each in files}


def head_of(data):
    """What a node that started there would have."""
    with Chain(data.chain, data.node.genesis()) as chain:
        return chain.head


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def cut(path, count):
    path.write_bytes(path.read_bytes()[:-count])


def rewrite_block(data, height, change):
    """`change` takes and gives a header and its entries. The log's checksums hold afterwards."""
    with closing(AppendLog(data.log)) as log:
        records = list(log.recover(FIRST_RECORD))
        record = records[height]
        header, entries = change(Header.decode(record[:HEADER_BYTES]), record[HEADER_BYTES:])
        records[height] = header.encode() + entries
        log.cut(FIRST_RECORD)
        for record in records:
            log.append([record])


def rewrite_record(data, table, key, change):
    """A change that gives None deletes it."""
    with Records(data.state, STORAGE_VERSION, [table]) as records:
        value = change(records.get(table, key))
        records.write(lambda x: x.put(table, key, value) if value else x.delete(table, key))
