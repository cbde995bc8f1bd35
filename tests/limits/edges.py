import pytest

from sion.errors import SionError


def check_edge(make, limit, error=SionError, match=None):
    """`make` takes a size: the limit must pass, and one more must raise."""
    make(limit)
    with pytest.raises(error, match=match):
        make(limit + 1)


def nested(depth, inner=0):
    for _ in range(depth):
        inner = [inner]
    return inner


def file_of(path, size, start=b""):
    path.write_bytes(start.ljust(size))
    return path
