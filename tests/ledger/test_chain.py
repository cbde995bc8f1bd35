"""Checkpoints, crashes and damage."""

import errno
import shutil

import msgspec
import pytest

from sion._native.runs import DamagedRun
from sion._native.tree import DamagedState
from sion.errors import SionError
from sion.ledger import rules
from sion.ledger.chain import BrokenInvariant, Chain, Limits
from sion.ledger.operations import Suspend, Transfer
from sion.ledger.storage import STORAGE_VERSION, read_checkpoint, read_genesis, write_genesis
from sion.store.files import InUse, StoreError
from sion.store.index import SortedIndex
from sion.store.records import Records
from tests.ledger.audit import paged_events
from tests.ledger.harness import account, genesis_of

BLOCKS = 40


def grow(ledger, blocks=BLOCKS):
    """Each block pays 32 new accounts, whose ids rise so that old pages are not needed again."""
    for block in range(blocks):
        payees = (bytes([0, block, number + 1]).ljust(32, b"\0") for number in range(32))
        outcomes = ledger.submit(ledger.sign("alice", *(Transfer(each, 1) for each in payees)))
        assert all(outcome.ok for outcome in outcomes)


def contents(ledger):
    return ledger.chain.head, ledger.objects(), paged_events(ledger.chain, account("alice"), 500)


def keep_only_the_log(ledger):
    ledger.close()
    shutil.rmtree(ledger.folder / "state")
    shutil.rmtree(ledger.folder / "index")


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def stored_records(ledger):
    return Records(ledger.folder / "state", STORAGE_VERSION, ["pages", "checkpoint"])


@pytest.fixture
def sealed(monkeypatch):
    """For each block that runs: the blocks not yet in a checkpoint, and the state's memory."""
    seen, seal = [], Chain._seal

    def watching(chain, *arguments):
        seal(chain, *arguments)
        checkpoint = chain._storage.checkpoint
        saved = checkpoint.header.height if checkpoint else -1
        seen.append((chain.head.height - saved, chain._state.resident_bytes))

    monkeypatch.setattr(Chain, "_seal", watching)
    return seen


@pytest.mark.parametrize("limits", [Limits(tail_blocks=2), Limits(tail_bytes=8000)])
def test_a_rebuild_from_the_log_saves_checkpoints_as_it_goes(ledger, sealed, limits):
    grow(ledger)
    before = contents(ledger)
    keep_only_the_log(ledger)
    sealed.clear()
    ledger.limits = limits
    ledger.open()
    assert len(sealed) == BLOCKS
    # The tail under way to disk, and the one after it, are each about twice the limit at most.
    assert max(unsaved for unsaved, _ in sealed) <= 10
    assert contents(ledger) == before


def test_a_rebuild_from_the_log_evicts_as_it_goes(ledger, sealed):
    grow(ledger)
    before, (_, whole_state) = contents(ledger), sealed[-1]
    keep_only_the_log(ledger)
    sealed.clear()
    ledger.limits = Limits(tail_blocks=1, resident_bytes=whole_state // 8)
    ledger.open()
    assert max(resident for _, resident in sealed) < whole_state // 2
    assert contents(ledger) == before


@pytest.mark.parametrize(
    ("owner", "step", "call", "resumes"),
    [
        (SortedIndex, "save", 2, False),
        (SortedIndex, "save", 11, True),
        (Records, "write", 5, True),
        (SortedIndex, "confirm", 10, True),
        (Chain, "_run", 25, True),
    ],
)
def test_a_rebuild_that_dies_goes_on_from_its_last_checkpoint(
    ledger, sealed, monkeypatch, owner, step, call, resumes
):
    grow(ledger)
    before, log = contents(ledger), (ledger.folder / "blocks.log").read_bytes()
    keep_only_the_log(ledger)
    ledger.limits = Limits(tail_blocks=2, resident_bytes=40_000)
    calls, original = [], getattr(owner, step)

    def dying(*arguments):
        calls.append(step)
        if len(calls) >= call:
            raise OSError(errno.EIO, "the power failed")
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, dying)
        with pytest.raises(OSError, match="power"):
            ledger.open()
    sealed.clear()
    ledger.open()
    assert (0 < len(sealed) < BLOCKS) == resumes
    assert contents(ledger) == before
    assert (ledger.folder / "blocks.log").read_bytes() == log


def test_a_clean_stop_leaves_nothing_to_run_again(ledger, sealed):
    grow(ledger, 3)
    ledger.restart()
    assert len(sealed) == 3


def test_a_log_cut_at_any_byte_of_its_last_block_loses_only_that_block(ledger):
    log = ledger.folder / "blocks.log"
    ledger.must("alice", Transfer(account("bob"), 1))
    head, start = ledger.chain.head, log.stat().st_size
    envelope = ledger.sign("alice", Transfer(account("bob"), 2))
    outcomes = ledger.submit(envelope)
    whole = log.read_bytes()
    for size in range(start, len(whole)):
        ledger.close(crash=True)
        log.write_bytes(whole[:size])
        ledger.open()
        assert (ledger.chain.head, log.stat().st_size) == (head, start)
    assert ledger.submit(envelope) == outcomes
    assert log.read_bytes() == whole


@pytest.mark.parametrize("amount", [1, -1])
def test_a_rule_that_changes_the_money_supply_stops_the_chain(ledger, monkeypatch, amount):
    def mint(context, _):
        context.credit(context.sender, amount)
        return []

    monkeypatch.setitem(rules.RULES, Suspend, mint)
    ledger.restart()
    before = contents(ledger)
    honest = ledger.sign("bob", Transfer(account("alice"), 5))
    later = ledger.admission.admit([honest])
    with pytest.raises(BrokenInvariant, match=f"block 1 would change the money supply by {amount}"):
        ledger.execute([honest, ledger.sign("alice", Suspend(bytes(32)))], 0)
    with pytest.raises(StoreError, match="has stopped"):
        ledger.chain.execute(later, 0)
    with pytest.raises(StoreError, match="has stopped"):
        ledger.balance("alice")
    ledger.restart()
    assert contents(ledger) == before


@pytest.mark.parametrize(
    ("table", "key"),
    [("pages", bytes(9)), ("pages", b"\3" + bytes(8)), ("checkpoint", b"latest")],
    ids=["objects", "hashes", "checkpoint"],
)
def test_damaged_state_names_the_way_out_which_works(ledger, table, key):
    grow(ledger, 3)
    before = contents(ledger)
    ledger.close()
    with stored_records(ledger) as records:
        value = records.get(table, key)
        records.write(lambda tables: tables.put(table, key, bytes([value[0] ^ 64]) + value[1:]))

    def read_everything():
        ledger.open()
        ledger.objects()

    with pytest.raises(DamagedState, match="delete state/ and index/"):
        read_everything()
    keep_only_the_log(ledger)
    ledger.open()
    assert contents(ledger) == before


def test_a_checkpoint_that_ends_within_its_block_does_not_cut_the_log(ledger):
    grow(ledger, 2)
    ledger.close()
    log = (ledger.folder / "blocks.log").read_bytes()
    with stored_records(ledger) as records:
        early = msgspec.structs.replace(records.read(read_checkpoint), log_end=len(log) - 3)
        records.write(
            lambda tables: tables.put("checkpoint", b"latest", msgspec.msgpack.encode(early))
        )
    with pytest.raises(DamagedState, match="does not end where block 2 does"):
        ledger.open()
    assert (ledger.folder / "blocks.log").read_bytes() == log


@pytest.mark.parametrize("index", ["slots", "digests", "accounts"])
def test_a_damaged_run_is_named_and_never_answers(ledger, index):
    outcome = ledger.must("alice", Transfer(account("bob"), 1))
    ledger.close()
    (path,) = (ledger.folder / "index" / index).iterdir()
    flip(path, 3)

    def open_and_read():
        ledger.open()  # which looks up the next storage round
        contents(ledger), ledger.chain.history.find(outcome.digest, ledger.chain.head)

    with pytest.raises(DamagedRun, match=f"{index}/0-1.run is damaged; restore"):
        open_and_read()


def test_a_damaged_block_in_the_tail_stops_the_start_and_is_left_alone(ledger):
    log = ledger.folder / "blocks.log"
    grow(ledger, 2)
    ledger.close(crash=True)
    flip(log, 1000)
    damaged = log.read_bytes()
    with pytest.raises(StoreError, match=r"blocks\.log is damaged at byte \d+.*untouched"):
        ledger.open()
    assert log.read_bytes() == damaged


def test_a_damaged_block_before_the_checkpoint_never_answers(ledger):
    log = ledger.folder / "blocks.log"
    start = log.stat().st_size
    damaged = ledger.must("alice", Transfer(account("bob"), 1))
    end = log.stat().st_size
    whole = ledger.must("alice", Transfer(account("bob"), 2))
    ledger.restart()
    chain = ledger.chain
    for at in range(start, end):
        flip(log, at)
        with pytest.raises(StoreError, match=f"blocks.log is damaged at byte {start}; restore"):
            chain.history.find(damaged.digest, chain.head)
        assert chain.history.find(whole.digest, chain.head).outcome == whole
        flip(log, at)


@pytest.mark.parametrize("crash", [False, True])
def test_another_genesis_cannot_open_the_folder(ledger, crash):
    ledger.close(crash=crash)
    with pytest.raises(StoreError, match=r"another genesis|mixes two chains"):
        Chain(ledger.folder, genesis_of({"alice": 1}))
    ledger.open()


def test_a_second_chain_cannot_open_the_folder(ledger):
    with pytest.raises(InUse, match=r"in use by process \d+; stop that node"):
        Chain(ledger.folder, ledger.genesis)


@pytest.mark.parametrize("part", ["log", "state"])
def test_a_newer_format_is_refused_and_left_untouched(ledger, part):
    def files():
        paths = (path for path in ledger.folder.rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths if "lock" not in path.stem.split(".")}

    grow(ledger, 2)
    ledger.close()
    if part == "log":
        log = ledger.folder / "blocks.log"
        log.write_bytes(b"sion log\2" + log.read_bytes()[9:])
    else:
        with stored_records(ledger) as records:
            records.write(lambda tables: tables.put("format", b"version", b"2"))
    before = files()
    with pytest.raises(StoreError, match=r"format version 2.*upgrade sion"):
        ledger.open()
    assert files() == before


def test_a_newer_genesis_is_refused(tmp_path):
    genesis = genesis_of({"alice": 1})
    write_genesis(tmp_path, genesis)
    assert read_genesis(tmp_path) == genesis
    _, *fields = msgspec.msgpack.decode(genesis.encode())
    (tmp_path / "genesis").write_bytes(msgspec.msgpack.encode([2, *fields, "more"]))
    with pytest.raises(SionError, match=r"untouched.*version 2 needs a newer sion"):
        read_genesis(tmp_path)
