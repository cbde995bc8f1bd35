import os
from pathlib import Path
from random import Random

import pytest

from sion.store.files import StoreError
from sion.store.records import MAP_BYTES_INITIAL, Records


def scanned(records, prefix=b""):
    return records.read(lambda tables: list(tables.scan("things", prefix)))


def test_a_table_agrees_with_a_dict_across_restarts(tmp_path):
    random, plain = Random(1), {}

    def change(tables):
        for _ in range(50):
            key = bytes(random.choices(b"abc", k=random.randint(1, 4)))
            if random.random() < 0.3:
                tables.delete("things", key)
                plain.pop(key, None)
            else:
                plain[key] = random.randbytes(random.randrange(3))
                tables.put("things", key, plain[key])

    for _ in range(5):
        with Records(tmp_path, 1, ["things", "others"]) as records:
            records.write(change)
            for prefix in (b"", b"a", b"bc", b"d"):
                expected = sorted(each for each in plain.items() if each[0].startswith(prefix))
                assert scanned(records, prefix) == expected
            assert {key: records.get("things", key) for key in plain} == plain
            assert all(records.get("others", key) is None for key in plain)


def test_a_writer_that_raises_commits_nothing(tmp_path):
    def failing(tables):
        tables.put("things", b"key", b"value")
        raise KeyError

    with Records(tmp_path, 1, ["things"]) as records:
        with pytest.raises(KeyError):
            records.write(failing)
        assert scanned(records) == []


def test_a_full_map_grows(tmp_path, monkeypatch):
    monkeypatch.setattr("sion.store.records.MAP_BYTES_INITIAL", 1 << 17)
    large, attempts = [(bytes([number]), bytes([number]) * 20_000) for number in range(100)], []

    def fill(tables):
        attempts.append(None)
        tables.put_many("things", large)

    with Records(tmp_path, 1, ["things"]) as records:
        records.write(fill)
    assert len(attempts) > 1
    with Records(tmp_path, 1, ["things"]) as records:
        assert scanned(records) == large


def test_a_newer_version_is_refused_and_left_untouched(tmp_path):
    Records(tmp_path, 2, ["things"]).close()
    before = (tmp_path / "data.mdb").read_bytes()
    with pytest.raises(StoreError, match="format version 2, and this sion reads version 1"):
        Records(tmp_path, 1, ["others"])
    assert (tmp_path / "data.mdb").read_bytes() == before


def test_a_file_that_is_no_database_is_refused_and_left_untouched(tmp_path):
    (tmp_path / "data.mdb").write_bytes(b"junk" * 4096)
    with pytest.raises(StoreError, match="cannot use the database in"):
        Records(tmp_path, 1, [])
    assert (tmp_path / "data.mdb").read_bytes() == b"junk" * 4096


def test_the_lock_file_has_its_disk_space_before_it_is_mapped(tmp_path):
    with Records(tmp_path, 1, []):
        lock = (tmp_path / "lock.mdb").stat()
    assert lock.st_blocks * 512 >= lock.st_size > 0


def test_a_file_that_was_cut_short_is_named_and_one_that_only_looks_so_opens(tmp_path, monkeypatch):
    things = [(number.to_bytes(4, "big"), bytes(100)) for number in range(5000)]
    with Records(tmp_path, 1, ["things"]) as records:
        records.write(lambda tables: tables.put_many("things", things))
    with monkeypatch.context() as patch:
        patch.setattr(
            Path, "stat", lambda path, **_: os.stat_result((*os.stat(path)[:6], *[0] * 4))
        )
        with Records(tmp_path, 1, ["things"]) as records:
            assert scanned(records) == things
    os.truncate(tmp_path / "data.mdb", 100_000)
    with pytest.raises(StoreError, match="cut short"):
        Records(tmp_path, 1, ["things"])


def test_a_slow_read_sees_one_moment_and_gives_way_to_growth(tmp_path):
    def put(value):
        records.write(lambda tables: tables.put_many("a", [(b"1", value), (b"2", value)]))

    with Records(tmp_path, 1, ["a"]) as records:
        put(b"old")
        steady, ended = (records.read_slowly(lambda tables: tables.scan("a")) for _ in range(2))
        assert next(steady) == next(ended) == (b"1", b"old")
        put(b"new")
        assert (records.get("a", b"2"), list(steady)) == (b"new", [(b"2", b"old")])
        put(bytes(MAP_BYTES_INITIAL))
        with pytest.raises(StoreError, match="grew or closed during a long read"):
            next(ended)
