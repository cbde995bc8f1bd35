import errno
import os
import shutil
import stat
import threading
from contextlib import closing

import pytest

from sion.errors import SionError
from sion.ledger.chain import Chain, Limits
from sion.ops.operators.folders import PROCESSES_FILE
from sion.ops.upkeep import backups, copying
from sion.ops.upkeep.backups import back_up
from sion.ops.upkeep.checking import check
from sion.ops.upkeep.restoring import restore
from tests.ops.upkeep.rig import Node, contents, cut, flip, head_of


@pytest.fixture
def out(tmp_path):
    (path := tmp_path / "out").mkdir()
    return path


def test_backups_under_load_hold_all_that_was_answered(tmp_path, out):
    answered, stop, taken = [], threading.Event(), []
    with closing(Node(tmp_path / "node", solo=True, limits=Limits(tail_blocks=1))) as node:

        def pay():
            while True:
                answered.append(node.submit(node.payments(2))[0])
                if stop.wait(0.004) or len(answered) == 400:
                    return

        (payer := threading.Thread(target=pay)).start()
        try:
            for number in range(6):
                before = list(answered)
                taken.append((before, back_up(node.data.path, out / str(number))))
            assert check(node.data.path).height >= taken[-1][1].height
        finally:
            stop.set()
            payer.join()
    assert taken[-1][0]
    for number, (before, manifest) in enumerate(taken):
        restored = restore(out / str(number), tmp_path / f"restored-{number}").folder
        with Chain(restored.chain, node.genesis) as chain:
            assert chain.head.digest.hex() == manifest.header
            assert [
                chain.history.find(each.digest, chain.head).outcome for each in before
            ] == before


@pytest.mark.parametrize("step", ["_open_runs", "chunks"])
def test_merges_may_delete_the_checkpoints_runs_at_any_step(tmp_path, out, monkeypatch, step):
    with closing(Node(tmp_path / "node", solo=True, limits=Limits())) as node:
        before = node.grow()
        node.restart()
        [run] = (node.data.index / "slots").iterdir()
        original = getattr(copying, step)

        def merge_first(*arguments):
            while run.exists():
                node.grow(payees=20)
                node.restart()
            return original(*arguments)

        monkeypatch.setattr(copying, step, merge_first)
        manifest = back_up(node.data.path, out / "backup")
    assert (f"index/slots/{run.name}" in manifest.files) == (step == "chunks")
    assert check(out / "backup").height > before.height


def test_the_seal_is_read_after_the_checkpoint_and_before_the_log(tmp_path, out, monkeypatch):
    with closing(Node(tmp_path / "node", solo=False)) as node:

        def going_on(step):
            def go_on(*arguments):
                seals.append(node.end_epoch())
                node.restart()
                return step(*arguments)

            return go_on

        seals = []
        monkeypatch.setattr(copying, "_open_state", going_on(copying._open_state))
        monkeypatch.setattr(copying, "Seals", going_on(copying.Seals))
        manifest = back_up(node.data.path, out / "backup")
    assert manifest.header == seals[1].digest.hex()
    assert [name for name in manifest.files if "epochs" in name] == [
        "chain/epochs/0",
        "chain/epochs/1",
    ]
    assert check(out / "backup").certificates == 3


def test_a_chain_that_is_swapped_meanwhile_is_opened_again(member, tmp_path, out, monkeypatch):
    newer = Node(shutil.copytree(member.data.path, tmp_path / "newer"), solo=False)
    head, original = newer.leave_a_tail(), copying._open_state

    def swap_first(*arguments):
        if newer.folder.exists():
            shutil.rmtree(member.data.chain)
            newer.folder.rename(member.data.chain)
        return original(*arguments)

    monkeypatch.setattr(copying, "_open_state", swap_first)
    assert back_up(member.data.path, out / "backup").header == head.digest.hex()


def test_a_validators_backup_has_no_secret_and_no_unsealed_block(member, out):
    with closing(Node(member.data.path, solo=False)) as node:
        node.add_unsealed()
        for name in ("keys/1.seed", "signed", "evidence/ab-3.json", "chain/trust/data.mdb"):
            (path := member.data.path / name).parent.mkdir(exist_ok=True)
            path.write_text(name)
        manifest = back_up(member.data.path, out / "backup")
    held = contents(out / "backup", but=())
    assert set(held) == {*manifest.files, "manifest.json"}
    assert {name for name in held if not name.endswith(".run")} == {
        *("manifest.json", "genesis", "evidence/ab-3.json"),
        *("chain/blocks.log", "chain/state/data.mdb", "chain/seal", "chain/epochs/0"),
    }
    assert held["chain/blocks.log"] == (member.backup / "chain/blocks.log").read_bytes()


def test_a_backup_is_private_and_changes_nothing(either, out):
    before = contents(either.data.path)
    for destination in (out, out.parent / "new" / "deep"):
        assert back_up(either.data.path, destination).header == either.head.digest.hex()
        modes = {
            stat.S_IMODE(path.stat().st_mode) for path in (destination, *destination.rglob("*"))
        }
        assert modes == {0o700, 0o600}
        assert contents(destination) == contents(either.backup)
    assert contents(either.data.path) == before


def test_an_unfinished_block_is_left_out_and_a_log_alone_is_enough(solo, tmp_path, out):
    shutil.rmtree(solo.data.state)
    with solo.data.log.open("ab") as log:
        log.write(solo.data.log.read_bytes()[44:144])
    assert set(back_up(solo.data.path, out).files) == {"genesis", "validators.seed", "blocks.log"}
    assert head_of(restore(out, tmp_path / "restored").folder) == solo.head


def test_destinations_that_are_refused(solo, out):
    (out / "mine").write_text("mine")
    (out / "link").symlink_to(solo.data.path)
    before = contents(solo.data.path)
    for destination, cause in [
        (out, "is not empty"),
        (out / "mine", "is a file"),
        (solo.data.path, "inside the node's folder"),
        (out / "link" / "backups" / "one", "inside the node's folder"),
    ]:
        with pytest.raises(SionError, match=cause):
            back_up(solo.data.path, destination)
    assert (sorted(os.listdir(out)), contents(solo.data.path)) == (["link", "mine"], before)


def test_sources_that_are_refused(member, tmp_path, out):
    (tmp_path / "devnet" / "validator-1").mkdir(parents=True)
    (tmp_path / "devnet" / PROCESSES_FILE).touch()
    (tmp_path / "unstarted").mkdir()
    shutil.copy(member.data.path / "genesis", tmp_path / "unstarted")
    for source, cause in [
        (tmp_path / "absent", "holds no chain"),
        (tmp_path / "devnet", "name one, as in --data-dir .*validator-1"),
        (tmp_path / "unstarted", "holds no blocks yet"),
        (member.backup, "is a backup"),
        (member.data.chain, "only a part"),
    ]:
        with pytest.raises(SionError, match=cause):
            back_up(source, out / "backup")
    assert os.listdir(out) == []


@pytest.mark.parametrize("name", ["", "new"])
def test_a_disk_that_fills_leaves_no_half_backup(solo, out, monkeypatch, name):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(backups, "write_manifest", full)
    with pytest.raises(SionError, match=r"has no room .* no backup was made"):
        back_up(solo.data.path, out / name)
    assert os.listdir(out) == []


def test_a_disk_that_is_too_small_is_not_filled(solo, out, monkeypatch):
    usage = shutil.disk_usage(out)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(SionError, match="MB are free"):
        back_up(solo.data.path, out)


def test_what_a_killed_backup_left_is_cleared_but_not_a_running_ones(solo, out):
    draft = out / "backup.unfinished-backup"
    with backups._drafting(draft), pytest.raises(SionError, match="another backup is being"):
        back_up(solo.data.path, out / "backup")
    (draft / "index").mkdir(parents=True)
    (draft / "index" / "half").touch()
    back_up(solo.data.path, out / "backup")
    assert (os.listdir(out), contents(out / "backup")) == (["backup"], contents(solo.backup))


@pytest.mark.parametrize("damage", [lambda log: flip(log, 3000), lambda log: cut(log, 1)])
def test_a_log_that_lacks_an_answered_block_gives_no_backup(solo, out, damage):
    (solo.data.path / "signatures").mkdir()
    (solo.data.path / "signatures" / str(solo.head.height)).touch()
    damage(solo.data.log)
    with pytest.raises(SionError, match=rf"^{solo.data.log} is .*sion node restore"):
        back_up(solo.data.path, out)
    assert os.listdir(out) == []
