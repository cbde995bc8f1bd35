from types import SimpleNamespace

import pytest

from sion.channels.adapters import Fatal
from sion.channels.cursors import Cursor, cursor_of, latest


class Counted(Cursor):
    count: int = 0


def read(stored):
    return cursor_of(SimpleNamespace(cursor=stored), Counted)


def test_a_cursor_is_stored_with_its_version_and_a_newer_one_is_refused():
    assert (read(None), read(bytes(Counted(3)))) == (Counted(0), Counted(3))
    assert b'"version":1' in bytes(Counted())
    with pytest.raises(Fatal, match="upgrade sion"):
        read(b'{"version":2,"count":"another shape"}')


def test_the_latest_are_kept_once_each():
    assert latest("abc", "ad", 3) == tuple("cad")
