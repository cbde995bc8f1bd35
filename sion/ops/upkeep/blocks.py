"""Checking each stored block against its header and those before it, and the indexes of them."""

from collections.abc import Iterator

from sion._native.block import ACCOUNT_RECORD_BYTES, DIGEST_RECORD_BYTES
from sion._native.state import State
from sion.crypto import merkle
from sion.crypto.hashing import NO_DIGEST
from sion.ledger.auditing import check_block
from sion.ledger.genesis import Genesis
from sion.ledger.headers import HEADER_BYTES, BadProof, Header
from sion.ledger.history import History
from sion.ledger.snapshot_blocks import BlockReader
from sion.ledger.storage import Storage
from sion.ledger.transactions import ChainDomains
from sion.ledger.view import View
from sion.node.cluster.seals import Seals
from sion.ops.upkeep.damage import Damage, found_in
from sion.ops.upkeep.folders import DataFolder
from sion.ops.upkeep.indexes import ExpectedIndex
from sion.store.log import FIRST_RECORD

_RESIDENT_BYTES_MAX = 64 << 20


def check_blocks(copy: DataFolder, storage: Storage, genesis: Genesis) -> int:
    """Returns how many transactions the log holds. The checkpoint's state must be sound."""
    domains, checkpoint, count = ChainDomains(genesis.chain_id), storage.checkpoint, 0
    saved = checkpoint.header.height if checkpoint else -1
    digests = ExpectedIndex(copy.index / "digests", saved, DIGEST_RECORD_BYTES, filtered=True)
    accounts = ExpectedIndex(copy.index / "accounts", saved, ACCOUNT_RECORD_BYTES)
    reader = BlockReader(domains, _saved_state(storage))
    for header, entries, nodes in _linked_blocks(copy, storage, genesis):
        if checkpoint and header.height <= saved:
            _check_saved_history(copy, storage.history, header, nodes)
            is_its_block = (header, storage.log.end) == (checkpoint.header, checkpoint.log_end)
            if header.height == saved and not is_its_block:
                raise Damage(f"the checkpoint in {copy.state} is of another log", derived=True)
        if header.height < storage.history.first_height and not entries:
            continue
        try:
            if header.height > saved:
                check_block(header, entries, domains)
            else:
                records = reader.read(header, entries)
                digests.add(records.digests)
                digests.needed_until(header.height, records.horizon)
                accounts.add(records.accounts)
        except (BadProof, ValueError) as error:
            raise Damage(f"block {header.height} in {copy.log} is damaged: {error}") from None
        count += header.transactions
    digests.check("the transactions in the log")
    accounts.check("the events in the log")
    return count


def _linked_blocks(
    copy: DataFolder, storage: Storage, genesis: Genesis
) -> Iterator[tuple[Header, bytes, list[bytes]]]:
    """Each with its entries, and the nodes that it completes in the tree of headers."""
    chain_id, frontier = genesis.chain_id, merkle.Frontier()
    epoch, validators = 0, genesis.first_validators.digest
    for record in storage.log.recover(FIRST_RECORD):
        header, where = Header.decode(record[:HEADER_BYTES]), f"block {frontier.size} in {copy.log}"
        expected = chain_id, frontier.size, frontier.root
        if (header.chain_id, header.height, header.history_root) != expected:
            raise Damage(f"{where} does not follow the blocks before it")
        if header.epoch != epoch:
            raise Damage(f"{where} is of epoch {header.epoch}, and should be of {epoch}")
        if header.next_validators != validators:
            if not copy.solo and Seals(copy.chain).handover(epoch).certificate.header != header:
                raise Damage(f"{where} ends epoch {epoch}, whose handover is of another block")
            epoch, validators = epoch + 1, header.next_validators
        yield header, record[HEADER_BYTES:], frontier.append(header.digest)


def _check_saved_history(
    copy: DataFolder, history: History, header: Header, nodes: list[bytes]
) -> None:
    height = header.height
    with found_in(copy.path, derived=True):
        stored = [history.subtree(level, height >> level) for level in range(len(nodes))]
        if (history.header(height), stored) != (header, nodes):
            raise Damage(f"{copy.state} is wrong about block {height}", derived=True)


def _saved_state(storage: Storage) -> View:
    saved = storage.checkpoint
    size, root = (saved.state_size, saved.header.state_root) if saved else (0, NO_DIGEST)
    state = State(size, root, storage.slots.runs, storage.read_pages)

    def read(key: bytes) -> bytes:
        if state.resident_bytes > _RESIDENT_BYTES_MAX:
            state.evict()
        return state.get(key)

    return View(read)
