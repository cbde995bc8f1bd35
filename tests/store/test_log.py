import errno
import os
from contextlib import closing

import pytest

from sion.store.files import StoreError
from sion.store.log import FIRST_RECORD, FRAME_BYTES, AppendLog

RECORDS = [b"first", b"", b"third" * 9]
SECOND_RECORD = FIRST_RECORD + FRAME_BYTES + len(RECORDS[0])


def recovered(path, *more, start=FIRST_RECORD):
    """The records that were there. Then appends more."""
    with closing(AppendLog(path)) as log:
        found = list(log.recover(start))
        for record in more:
            log.append([record[:2], record[2:]])
    return found


@pytest.fixture
def path(tmp_path):
    assert recovered(tmp_path / "log", *RECORDS) == []
    return tmp_path / "log"


def test_records_come_back_from_any_start(path):
    assert recovered(path) == RECORDS
    assert recovered(path, start=SECOND_RECORD) == RECORDS[1:]
    with pytest.raises(StoreError, match="has lost its end"):
        recovered(path, start=path.stat().st_size + 1)


@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["cut", "zeroed"])
def test_a_last_record_unfinished_at_any_byte_is_dropped(path, filler):
    whole = path.read_bytes()
    for lost in range(1, FRAME_BYTES + len(RECORDS[-1]) + 1):
        path.write_bytes(whole[:-lost] + filler * lost)
        assert recovered(path, b"next") == RECORDS[:-1]
        assert recovered(path) == [*RECORDS[:-1], b"next"]


def test_an_unfinished_record_that_holds_another_log_is_still_dropped(path, tmp_path):
    recovered(tmp_path / "other", *RECORDS)
    recovered(path, (tmp_path / "other").read_bytes() + b"end")
    path.write_bytes(path.read_bytes()[:-1])
    assert recovered(path) == RECORDS


def test_damage_at_any_byte_before_the_last_record_is_refused_and_left_alone(path):
    whole = path.read_bytes()
    for at in range(len(whole) - FRAME_BYTES - len(RECORDS[-1])):
        damaged = whole[:at] + bytes([whole[at] ^ 2]) + whole[at + 1 :]
        path.write_bytes(damaged)
        with pytest.raises(StoreError, match=r"restore it from a backup|upgrade sion"):
            recovered(path)
        assert path.read_bytes() == damaged


def test_a_damaged_key_does_not_make_a_lone_record_look_unfinished(path):
    damaged = bytearray(path.read_bytes())
    damaged[FIRST_RECORD - 1] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match="is damaged"):
        recovered(path, start=SECOND_RECORD + FRAME_BYTES)
    assert path.read_bytes() == damaged


def test_records_are_synced_before_they_are_handed_out(path, monkeypatch):
    synced = []
    monkeypatch.setattr("sion.store.log.sync_file", synced.append)
    with closing(AppendLog(path)) as log:
        next(log.recover(FIRST_RECORD))
    assert synced


def test_a_write_that_runs_out_of_room_leaves_the_log_as_it_was(path, monkeypatch):
    whole, pwrite = path.read_bytes(), os.pwrite

    def nearly_full(descriptor, data, at):
        if at > len(whole) + 30:
            raise OSError(errno.ENOSPC, "No space left on device")
        return pwrite(descriptor, data[:7], at)

    monkeypatch.setattr(os, "pwrite", nearly_full)
    with pytest.raises(StoreError, match=r"cannot write .*No space left"):
        recovered(path, bytes(100))
    assert path.read_bytes() == whole
    recovered(path, b"fits")
    assert recovered(path) == [*RECORDS, b"fits"]
