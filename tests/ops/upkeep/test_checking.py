import shutil
import struct

import msgspec
import pytest
from msgspec.structs import replace

from sion._native.runs import Merge, sorted_run
from sion.errors import SionError
from sion.ledger.chain import Limits
from sion.ledger.genesis import Genesis
from sion.ledger.headers import Handover
from sion.ledger.storage import Checkpoint
from sion.node.cluster.seals import Seal, Seals
from sion.ops.upkeep.checking import check
from tests.ledger.model import Model
from tests.ledger.trade import Trade
from tests.ledger.traffic import BALANCES, TRADERS
from tests.ops.upkeep.rig import Node, contents, cut, flip, rewrite_block, rewrite_record

REBUILD = "delete both .*state and .*index"
RESTORE = "sion node restore"
WIDTHS = {"slots": 40, "digests": 40, "accounts": 16}


def test_what_a_sound_folder_and_its_backup_hold(either, tmp_path):
    before = contents(either.data.path.parent)
    checked = check(either.data.path)
    assert check(either.backup) == checked
    assert check(either.backup, replay=True).blocks_run == checked.blocks == either.head.height + 1
    assert contents(either.data.path.parent) == before

    node = Node(either.data.path, solo=either.data.solo)
    headers = [node.chain.history.header(height) for height in range(checked.blocks)]
    assert (checked.blocks_run, checked.certificates) == (2, 0 if either.data.solo else 2)
    assert checked.transactions == sum(header.transactions for header in headers)
    assert (checked.objects, checked.supply) == (len(node.objects()), sum(node.BALANCES.values()))
    assert checked.state_root == either.head.state_root.hex()
    node.close()


def test_a_chain_of_random_trade_is_sound(tmp_path):
    node = Node(
        tmp_path / "node", solo=True, limits=Limits(tail_blocks=8), balances=BALANCES | TRADERS
    )
    judge = Model(node.genesis)
    traffic = Trade(2, judge, "claims")
    for _ in range(30):
        envelopes = traffic.block()
        node.execute(envelopes, traffic.now, even_if_empty=True)
        judge.execute(envelopes, traffic.now, node.chain.head.beacon)
    node.close()
    assert check(node.data.path, replay=True).transactions > 100


def flipped(content, at=-1):
    changed = bytearray(content)
    changed[at] ^= 1
    return bytes(changed)


def header_with(height, **changes):
    return lambda data: rewrite_block(data, height, lambda h, e: (replace(h, **changes), e))


def page(tier, index, change):
    key = bytes([tier]) + index.to_bytes(8, "big")
    return lambda data: rewrite_record(data, "pages", key, change)


def history(key):
    return lambda data: rewrite_record(data, "history", key, lambda value: flipped(value, 0))


def checkpoint_with(**changes):
    def change(stored):
        checkpoint = msgspec.msgpack.decode(stored, type=Checkpoint)
        return msgspec.msgpack.encode(replace(checkpoint, **changes))

    return lambda data: rewrite_record(data, "checkpoint", b"latest", change)


def largest_run(data, name):
    return max((data.index / name).iterdir(), key=lambda path: path.stat().st_size)


def run_with(name, change, horizon=None):
    """Writes the run again with other records, and with checksums that hold."""

    def damage(data):
        image, width = (path := largest_run(data, name)).read_bytes(), WIDTHS[name]
        count, _, _, stored_horizon, *_ = struct.unpack("<6Q", image[-48:])
        records = change(image[: count * width])
        run = sorted_run(records, width, stored_horizon if horizon is None else horizon)
        merge = Merge([run], width, name == "digests", checksummed=True)
        path.write_bytes(merge.read(count) + merge.tail())

    return damage


def drop_last_blocks(data):
    cut(data.log, data.log.stat().st_size // 2)


def change_seed(data):
    seed = {"version": 1, "seed": bytes(32)}
    (data.path / "validators.seed").write_bytes(msgspec.json.encode(seed))


@pytest.mark.parametrize(
    ("damage", "cause", "way_out"),
    [
        (lambda data: flip(data.path / "genesis", 3000), "genesis is not the genesis", RESTORE),
        (lambda data: (data.path / "genesis").unlink(), "genesis is missing", RESTORE),
        (change_seed, "does not give this chain's validators", RESTORE),
        (lambda data: data.log.unlink(), "blocks.log is missing", RESTORE),
        (lambda data: flip(data.log, 3000), "blocks.log is damaged at byte", RESTORE),
        (drop_last_blocks, "before the checkpoint", RESTORE),
        (
            lambda data: rewrite_block(data, 2, lambda h, e: (h, flipped(e))),
            "block 2 .* receipts root",
            RESTORE,
        ),
        (header_with(11, claims_root=bytes(32)), "block 11 .* claims root", RESTORE),
        (header_with(3, history_root=bytes(32)), "block 3 .* does not follow", RESTORE),
        (header_with(3, epoch=1), "block 3 .* is of epoch 1", RESTORE),
        (header_with(12, state_root=bytes(32)), "block 12 .* when run again", RESTORE),
        (page(0, 1, flipped), "do not give the state root", REBUILD),
        (page(0, 1, lambda page: page[:1000]), "page 1 of the state", REBUILD),
        (page(0, 1, lambda _: None), "lacks page 0/1", REBUILD),
        (page(2, 0, flipped), "page 2/0 in .* is damaged", REBUILD),
        (history(b"o" + (3).to_bytes(8, "big")), "at byte|wrong about block 3", REBUILD),
        (history(b"n\1" + (1).to_bytes(8, "big")), "wrong about block 3", REBUILD),
        (checkpoint_with(log_end=44), "is of another log", REBUILD),
        (checkpoint_with(header=None), "checkpoint in .* cannot be read", REBUILD),
        (lambda data: cut(data.state / "data.mdb", 40960), "data.mdb cannot be read", REBUILD),
        (lambda data: flip(data.state / "data.mdb", 16), "data.mdb cannot be read", REBUILD),
        (lambda data: largest_run(data, "slots").unlink(), "slots has no run for height", REBUILD),
        (lambda data: flip(largest_run(data, "accounts"), 20), r"\.run is damaged", REBUILD),
        (lambda data: flip(largest_run(data, "digests"), -100), "after its records", REBUILD),
        (run_with("slots", flipped), "do not match the state's keys", REBUILD),
        (run_with("digests", lambda records: records[40:]), "match the transactions", REBUILD),
        (run_with("digests", bytes, horizon=1), "after its records", REBUILD),
        (run_with("accounts", flipped), "do not match the events", REBUILD),
    ],
)
def test_damage_to_a_solo_folder(solo, damage, cause, way_out):
    damage(solo.data)
    with pytest.raises(SionError, match=f"({cause}).*; .*{way_out}") as raised:
        check(solo.data.path)
    assert "scratch" not in str(raised.value)


def test_the_way_out_of_derived_damage_works(solo):
    page(0, 1, flipped)(solo.data)
    shutil.rmtree(solo.data.state)
    shutil.rmtree(solo.data.index)
    assert check(solo.data.path).blocks_run == solo.head.height + 1


def test_money_that_genesis_did_not_make(solo, monkeypatch):
    supply = solo.data.node.genesis().supply
    monkeypatch.setattr(Genesis, "supply", supply - 1)
    with pytest.raises(
        SionError, match=r"hold 4000 USD at block 10, and genesis made 3999\.999999"
    ):
        check(solo.data.path)


def test_only_a_replay_finds_a_stored_block_that_the_rules_would_not_make(tmp_path):
    node = Node(tmp_path / "node", solo=True)
    node.grow()
    with node.chain.reading() as (state, _):
        state.put(b"\x43" * 33, b"from no transaction")
    node.grow(2)
    node.close()
    assert check(node.data.path).height == 3
    with pytest.raises(SionError, match=r"block 2 .* when run again"):
        check(node.data.path, replay=True)


def swap_signatures(into):
    def damage(data):
        seals = Seals(data.chain)
        seal, handover = seals.latest().certificate, seals.handover(0)
        if into == "seal":
            seals.save(Seal(replace(seal, signatures=handover.certificate.signatures)))
        else:
            forged = replace(handover.certificate, signatures=seal.signatures)
            seals.save_handover(Handover(forged, handover.successors))

    return damage


def seal_another_block(data):
    certificate = (seals := Seals(data.chain)).latest().certificate
    seals.save(Seal(replace(certificate, header=replace(certificate.header, time_ms=1))))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: flip(data.chain / "seal", 100), "seal is damaged"),
        (lambda data: (data.chain / "seal").unlink(), "seal ends at block 0"),
        (lambda data: (data.chain / "epochs/0").unlink(), "epochs/0 is missing"),
        (lambda data: cut(data.log, 1), "whole only to block 13, but block 14 was certified"),
        (seal_another_block, "seal is of another block"),
        (swap_signatures("seal"), "seal does not hold up"),
        (swap_signatures("handover"), "epochs/0 does not hold up"),
        (page(0, 1, flipped), "do not give the state root"),
    ],
)
def test_damage_to_a_validators_folder(member, damage, cause):
    damage(member.data)
    with pytest.raises(SionError, match=f"{cause}.*; .*{RESTORE}.* joins again"):
        check(member.data.path)


def test_a_validators_own_files_are_read_too(member):
    member.data.node.signed.write_bytes(b"not a header")
    with pytest.raises(SionError, match="signed is damaged; delete it"):
        check(member.data.path)


def test_a_damaged_backup(solo):
    flip(solo.backup / "state/data.mdb", 9000)
    with pytest.raises(SionError, match=r"data\.mdb has changed .*; this backup cannot be used"):
        check(solo.backup)


@pytest.mark.parametrize(
    "upgrade",
    [
        lambda data: flip(data.log, 9),
        lambda data: rewrite_record(data, "format", b"version", lambda _: b"2"),
    ],
)
def test_a_newer_format_is_no_damage(solo, upgrade):
    upgrade(solo.data)
    with pytest.raises(SionError, match=rf"^{solo.data.path}.* upgrade sion to open it$"):
        check(solo.data.path)
