from random import Random
from threading import Event

import pytest

from sion._native.runs import DamagedRun
from sion.store.files import StoreError
from sion.store.index import SortedIndex


def opened(folder, saved_height=-1):
    return SortedIndex(folder, 40, filtered=True, saved_height=saved_height)


def add(index, height, count=10):
    random = Random(height)
    added = {random.randbytes(32): height << 24 | number for number in range(count)}
    index.add(b"".join(digest + position.to_bytes(8) for digest, position in added.items()))
    return added


def save(index, height):
    index.freeze()
    index.save(height)
    index.confirm(height)


def with_files(folder, count):
    index, plain = opened(folder), {}
    for height in range(count):
        plain |= add(index, height)
        save(index, height)
    return index, plain


def found(index, digests):
    return {each: at for each in digests if (at := index.runs.position_of(each)) is not None}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("seed", range(3))
def test_the_index_agrees_with_a_dict_through_saves_merges_and_crashes(tmp_path, seed):
    random, index = Random(seed), opened(tmp_path)
    ever, plain, saved, saved_height = {}, {}, {}, -1
    for height in range(80):
        plain |= add(index, height, random.randrange(30))
        ever |= plain
        step = random.randrange(10)
        if step < 3:
            save(index, height)
            index.compact(Event())
            saved, saved_height = dict(plain), height
        elif step == 3:  # its file is written, but the checkpoint is not
            index.freeze()
            index.save(height)
            index, plain = opened(tmp_path, saved_height), dict(saved)
        assert found(index, ever) == plain
    assert len(index.runs.runs) < 12


def test_a_merge_that_dies_before_removing_its_sources_is_tidied_up(tmp_path):
    index, plain = with_files(tmp_path, 4)
    sources = {path: path.read_bytes() for path in tmp_path.iterdir()}
    index.compact(Event())
    assert names(tmp_path) == ["0-3.run"]
    for path, content in {**sources, tmp_path / ".x.partial": b"half"}.items():
        path.write_bytes(content)
    assert found(opened(tmp_path, 3), plain) == plain
    assert names(tmp_path) == ["0-3.run"]


def test_a_long_merge_gives_up_when_told_to_stop(tmp_path, monkeypatch):
    index, plain = with_files(tmp_path, 4)
    before, stop = names(tmp_path), Event()
    stop.set()
    monkeypatch.setattr("sion.store.index._CHUNK_RECORDS", 8)
    index.compact(stop)
    assert (names(tmp_path), found(index, plain)) == (before, plain)


def test_a_merge_does_not_give_damage_a_fresh_checksum(tmp_path):
    with_files(tmp_path, 4)
    path = tmp_path / "1-1.run"
    path.write_bytes(bytes(8) + path.read_bytes()[8:])
    with pytest.raises(DamagedRun, match=r"1-1\.run is damaged"):
        opened(tmp_path, 3).compact(Event())
    assert len(names(tmp_path)) == 4


@pytest.mark.parametrize("size", [0, 1, 100, -1])
def test_a_truncated_file_is_named(tmp_path, size):
    with_files(tmp_path, 1)
    path = tmp_path / "0-0.run"
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(DamagedRun, match=r"0-0\.run is damaged"):
        opened(tmp_path, 0)


def test_a_missing_file_is_noticed_and_the_others_stay(tmp_path):
    with_files(tmp_path, 3)
    (tmp_path / "1-1.run").unlink()
    with pytest.raises(StoreError, match="has no run for height 1"):
        opened(tmp_path, 2)
    assert names(tmp_path) == ["0-0.run", "2-2.run"]
