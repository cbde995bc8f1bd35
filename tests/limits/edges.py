import jsonschema
import pytest

from sion.errors import SionError


def check_edge(make, limit, error=SionError, match=None):
    """`make` takes a size: the limit must pass, and one more must raise."""
    make(limit)
    with pytest.raises(error, match=match):
        make(limit + 1)


def check_schema_edge(tool, given, limit):
    """For a limit in a tool's schema, which the loop checks before any call."""
    check_edge(
        lambda n: jsonschema.validate(given(n), tool.schema), limit, jsonschema.ValidationError
    )


def nested(depth, inner=0):
    for _ in range(depth):
        inner = [inner]
    return inner


def file_of(path, size, start=b""):
    path.write_bytes(start.ljust(size))
    return path
