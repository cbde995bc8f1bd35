import errno
import itertools
import os
import random
import subprocess
import sys

import pytest

from sion.search import DamagedIndex, Index
from sion.store.files import InUse, StoreError
from tests.search.plain import zipf_text


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def held(folder):
    with Index(folder) as index:
        return sorted(hit.id for hit in index.search("note", None))


@pytest.fixture
def folder(tmp_path):
    with Index(tmp_path / "index") as index:
        index.add_many([("a", "first note"), ("b", "second note")])
        index.commit()
    return tmp_path / "index"


@pytest.fixture
def large(tmp_path):
    rng = random.Random(0)
    with Index(tmp_path) as index:
        index.add_many((f"d{n}", zipf_text(rng, 20)) for n in range(600))
        index.commit()
    (segment,) = tmp_path.glob("*.segment")
    return segment


def test_what_was_not_committed_is_dropped(folder):
    with Index(folder) as index:
        index.add("c", "third note")
        index.remove("a")
        assert [hit.id for hit in index.search("note")] == ["b", "c"]
    assert held(folder) == ["a", "b"]


def test_a_commit_writes_one_segment_however_many_searches_came_between(tmp_path):
    with Index(tmp_path) as index:
        for id in "abc":
            index.add(id, "note")
            assert index.search("note")[-1].id == id
        index.commit()
    assert len(list(tmp_path.glob("*.segment"))) == 1
    assert held(tmp_path) == ["a", "b", "c"]


def test_a_second_writer_is_refused(folder):
    with Index(folder), pytest.raises(InUse, match=f"in use by process {os.getpid()}"):
        Index(folder)
    assert held(folder) == ["a", "b"]


KILLED_AT_A_STEP = """
import os, sys
from sion.search import Index

index, steps = Index(sys.argv[1]), iter(range(int(sys.argv[2])))

def die_in_time(event, arguments):
    if event in ("open", "os.rename", "os.remove") and next(steps, None) is None:
        os._exit(9)

index.add("c", "third note")
index.remove("a")
index.remove("b")
sys.addaudithook(die_in_time)
index.commit()
os._exit(0)
"""


def test_a_commit_that_is_killed_at_any_step_is_all_or_none(folder):
    before, outcomes = files(folder), []
    for step in itertools.count():
        code = subprocess.run(
            [sys.executable, "-c", KILLED_AT_A_STEP, folder, str(step)]
        ).returncode
        outcomes.append(held(folder))
        assert len(files(folder)) == 3, "the lock, the manifest and one segment"
        if code != 9:
            break
        for name, content in before.items():
            (folder / name).write_bytes(content)
    old = outcomes.count(["a", "b"])
    assert 0 < old < len(outcomes) - 1
    assert (code, outcomes[old:]) == (0, [["c"]] * (len(outcomes) - old))


@pytest.mark.parametrize("failing", ["fdatasync", "fsync", "replace"])
def test_a_commit_that_failed_can_be_tried_again(folder, monkeypatch, failing):
    def disk_full(*_arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with Index(folder) as index:
        index.add("c", "third note")
        with monkeypatch.context() as patch:
            patch.setattr(os, failing, disk_full)
            with pytest.raises(StoreError, match=r"cannot write the index in .*No space left"):
                index.commit()
        index.remove("a")
        index.commit()
    assert held(folder) == ["b", "c"]


def test_a_newer_format_is_refused_untouched(folder):
    (folder / "lock").unlink()
    (folder / "manifest").write_bytes(b"sionbm25\2\0\0\0 and whatever follows")
    before = files(folder)
    with pytest.raises(StoreError, match="format version 2"):
        Index(folder)
    assert files(folder) == before


def test_a_file_is_no_folder(folder):
    with pytest.raises(StoreError, match="cannot open the index"):
        Index(folder / "manifest")


def test_other_files_in_the_folder_stay(folder):
    (folder / "notes.txt").write_text("mine")
    assert held(folder) == ["a", "b"]
    assert "notes.txt" in files(folder)


@pytest.mark.parametrize("pattern", ["manifest", "*.segment"])
def test_a_missing_or_cut_file_is_named_and_nothing_is_deleted(folder, pattern):
    (path,) = folder.glob(pattern)
    content, names = path.read_bytes(), files(folder).keys()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(DamagedIndex, match=path.name):
            Index(folder)
    path.unlink()
    with pytest.raises(DamagedIndex, match=path.name):
        Index(folder)
    assert files(folder).keys() == names - {path.name}


@pytest.mark.parametrize("pattern", ["manifest", "*.segment"])
def test_any_changed_byte_of_a_small_index_shows(folder, pattern):
    (path,) = folder.glob(pattern)
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        with pytest.raises((DamagedIndex, StoreError)):
            held(folder)


def test_another_indexs_segment_is_refused(folder, large):
    (path,) = folder.glob("*.segment")
    path.write_bytes(large.read_bytes())
    with pytest.raises(DamagedIndex):
        Index(folder)


def test_opening_reads_only_a_segments_header(large):
    content = large.read_bytes()
    large.write_bytes(content[:128].ljust(len(content), b"\0"))
    with Index(large.parent) as index:
        assert len(index) == 600
        with pytest.raises(DamagedIndex):
            index.search("w1")


def test_damage_never_changes_an_answer(large):
    def answers():
        with Index(large.parent) as index:
            return [index.search(query) for query in ("w1 w9", "w200")]

    content, expected, refused = large.read_bytes(), answers(), []
    for at in range(0, len(content), 499):
        large.write_bytes(content[:at] + bytes([content[at] ^ 0x10]) + content[at + 1 :])
        try:
            assert answers() == expected
            refused.append(False)
        except DamagedIndex:
            refused.append(True)
    assert set(refused) == {True, False}
