import os
import stat
from pathlib import Path

import pytest

from sion.errors import SionError
from sion.store.files import InUse, locked, sion_home, write_file


def test_files_and_their_new_folders_are_private(tmp_path):
    path = tmp_path / "a" / "b" / "file"
    write_file(path, iter([b"in ", b"parts"]))
    assert path.read_bytes() == b"in parts"
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (path, *path.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]


def test_a_file_is_replaced_only_if_it_may_be(tmp_path):
    path = tmp_path / "file"
    write_file(path, b"first", overwrite=False)
    with pytest.raises(FileExistsError):
        write_file(path, b"second", overwrite=False)
    assert path.read_bytes() == b"first"
    write_file(path, b"third")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"third", [path])


def test_a_write_that_fails_halfway_changes_nothing(tmp_path):
    def failing():
        yield b"half"
        raise OSError("disk full")

    path = tmp_path / "file"
    write_file(path, b"old")
    with pytest.raises(OSError, match="disk full"):
        write_file(path, failing())
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_a_lock_names_its_holder_and_is_free_afterwards(tmp_path):
    for _ in range(2):
        with (
            locked(tmp_path / "lock", wait=False),
            pytest.raises(InUse, match=f"in use by process {os.getpid()}$"),
            locked(tmp_path / "lock", wait=False),
        ):
            pass


@pytest.mark.parametrize(
    ("value", "expected"),
    [("", "/people/me/.sion"), (" /data ", "/data"), ("~/x", "/people/me/x")],
)
def test_the_home_folder(monkeypatch, value, expected):
    monkeypatch.setenv("HOME", "/people/me")
    monkeypatch.setenv("SION_HOME", value)
    assert sion_home() == Path(expected)


def test_an_unknown_users_home_is_an_error(monkeypatch):
    monkeypatch.setenv("SION_HOME", "~no-such-user/sion")
    with pytest.raises(SionError, match="give the full path"):
        sion_home()
