import itertools
import json
import os
import shutil
from contextlib import closing

import pytest
from blake3 import blake3

from sion.errors import SionError
from sion.node.cluster.joining import finish_swap
from sion.node.cluster.seals import Seal, Seals
from sion.ops.upkeep import restoring
from sion.ops.upkeep.folders import DataFolder
from sion.ops.upkeep.restoring import restore
from sion.store.files import locked
from tests.ops.upkeep.rig import Node, contents, cut, flip, head_of


def go_on(data):
    return Node(data.path, solo=data.solo).leave_a_tail(1)


def edit_manifest(backup, change):
    manifest = json.loads((path := backup / "manifest.json").read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


def relist(backup, name):
    """As a forger would."""
    content = (backup / name).read_bytes()
    listed = {"size": len(content), "blake3": blake3(content).hexdigest()}
    edit_manifest(backup, lambda manifest: manifest["files"].update({name: listed}))


def refused(backup, data, cause):
    before = contents(data.path)
    with pytest.raises(SionError, match=cause):
        restore(backup, data.path)
    assert contents(data.path) == before


def test_a_new_folder_by_default_is_the_one_for_that_kind(either, sion_home):
    before = contents(either.backup, but=())
    done = restore(either.backup, None)
    assert done.folder.path == sion_home / ("chain" if either.data.solo else "node")
    assert (head_of(done.folder), done.replaced) == (either.head, None)
    assert contents(either.backup, but=()) == before


def test_a_validator_keeps_its_keys_its_guard_and_its_evidence(member):
    own = {"keys/1.seed": b"secret", "signed": b"later", "evidence/a-1.json": b"mine"}
    theirs = {"evidence/a-1.json": b"older", "evidence/b-2.json": b"other"}
    for folder, files in ((member.data.path, own), (member.backup, theirs)):
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
    for name in theirs:
        relist(member.backup, name)
    later = go_on(member.data)
    done = restore(member.backup, member.data.path)
    assert contents(member.data.path).items() >= (theirs | own).items()
    assert head_of(member.data) == member.head
    assert head_of(DataFolder(done.replaced, solo=False)) == later


def test_a_snapshot_that_was_half_swapped_in_does_not_undo_a_restore(member):
    go_on(member.data)
    member.data.chain.rename(member.data.path / "chain.joined-15")
    restore(member.backup, member.data.path)
    finish_swap(member.data.node)
    assert head_of(member.data) == member.head


def test_a_solo_node_goes_back_only_when_told_to(solo):
    later = go_on(solo.data)
    refused(solo.backup, solo.data, f"block {later.height}.*--lose-newer-blocks.*verify --forget")
    done = restore(solo.backup, solo.data.path, go_back=True)
    assert (done.went_back, head_of(solo.data)) == (True, solo.head)
    assert head_of(DataFolder(done.replaced, solo=True)) == later


def test_damage_does_not_hide_that_a_solo_node_went_further(solo):
    later = go_on(solo.data)
    flip(solo.data.log, 3000)
    refused(solo.backup, solo.data, "may have gone further")
    solo.data.log.unlink()
    refused(solo.backup, solo.data, "may have gone further")
    (solo.data.path / "signatures").mkdir()
    (solo.data.path / "signatures" / str(later.height)).touch()
    refused(solo.backup, solo.data, f"has reached block {later.height}")


def test_a_shorter_fork_is_not_replaced_unasked(solo, tmp_path):
    with closing(Node(tmp_path / "fork", solo=True)) as fork:
        fork.grow()
    refused(solo.backup, fork.data, "has another block 1")


@pytest.mark.parametrize("name", ["genesis", "blocks.log"])
def test_damage_is_mended_without_the_flag_if_nothing_is_lost(solo, name):
    flip(solo.data.path / name, 3000)
    first, second = (restore(solo.backup, solo.data.path) for _ in range(2))
    assert (first.went_back, head_of(solo.data)) == (False, solo.head)
    assert first.replaced != second.replaced


def test_folders_that_are_refused(solo, member, tmp_path):
    with locked(member.data.node.lock):
        refused(member.backup, member.data, f"in use by process {os.getpid()}; stop that node")
    refused(member.backup, solo.data, "is a solo devnet's folder")
    refused(solo.backup, member.data, "is a validator's or a follower's folder")
    (other := Node(tmp_path / "other", solo=True, time_ms=1)).close()
    refused(solo.backup, other.data, f"holds the chain {other.genesis.chain_id.hex()}")
    (tmp_path / "work" / "index").mkdir(parents=True)
    refused(solo.backup, DataFolder(tmp_path / "work", solo=True), "is not empty")
    refused(solo.backup, DataFolder(solo.backup, solo=True), "is a backup")
    refused(solo.data.path, solo.data, "is not a backup")


def forge_seal(backup):
    seals = Seals(backup / "chain")
    certificate = seals.latest().certificate
    certificate.signatures[0] = seals.handover(0).certificate.signatures[0]
    seals.save(Seal(certificate))
    relist(backup, "chain/seal")


def break_state(backup):
    cut(backup / "chain/state/data.mdb", 8192)
    relist(backup, "chain/state/data.mdb")


def list_a_guard(backup):
    (backup / "signed").touch()
    relist(backup, "signed")


def list_a_way_out(backup):
    (backup / "evidence").mkdir()
    relist(backup, "evidence/../../node/genesis")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda backup: flip(backup / "chain/blocks.log", 3000), "blocks.log has changed"),
        (lambda backup: cut(backup / "chain/seal", 1), "seal has .* bytes, and had"),
        (lambda backup: (backup / "chain/epochs/0").unlink(), "epochs/0 is missing"),
        (lambda backup: cut(backup / "manifest.json", 9), "manifest.json is damaged.*take another"),
        (
            lambda backup: edit_manifest(backup, lambda x: x.update(version=2)),
            "upgrade sion to open it$",
        ),
        (lambda backup: edit_manifest(backup, lambda x: x.update(height=3)), "does not end at"),
        (lambda backup: edit_manifest(backup, lambda x: x["files"].pop("genesis")), "not list"),
        (list_a_guard, "'signed', which is no part"),
        (list_a_way_out, "which is no part"),
        (forge_seal, "backup/chain/seal does not hold up"),
        (break_state, "backup/chain/state/data.mdb is damaged"),
    ],
)
def test_a_bad_backup_replaces_nothing(member, tmp_path, damage, cause):
    damage(member.backup)
    refused(member.backup, member.data, cause)
    with pytest.raises(SionError):
        restore(member.backup, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_crash_at_any_step_loses_nothing(either, tmp_path, monkeypatch):
    later, move, crashes = go_on(either.data), restoring._move, []

    def move_and_copy(*arguments):
        move(*arguments)
        crashes.append(shutil.copytree(either.data.path, tmp_path / f"crash-{len(crashes)}"))

    with monkeypatch.context() as patched:
        patched.setattr(restoring, "_move", move_and_copy)
        aside = restore(either.backup, either.data.path, go_back=True).replaced.name
    heads = []
    for path in crashes:
        data = DataFolder(path, either.data.solo)
        heads.append(head_of(data) if data.chain.exists() else None)
        assert heads[-1] == later or head_of(DataFolder(path / aside, data.solo)) == later
        restore(either.backup, path, go_back=True)
        assert head_of(data) == either.head
        assert not list(path.glob(".*"))
    stages = [head for head, _ in itertools.groupby(heads)]
    assert stages == [later if either.data.solo else None, either.head]
