"""A target is a module with two functions.

`prepare(random)` returns a fixture that can be pickled, and the inputs to start from.
`check(fixture, data)` gives one input to the product, and raises if that misbehaves.
"""

import ctypes
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from sion.ledger.headers import BadProof

CUT = b"\xfa\xce<>"
"""Between an input's fields. Unlike a length, it stays right when the fuzzer inserts bytes."""

_CONTENT_AT = bytes.__basicsize__ - 1
_poison = getattr(ctypes.CDLL(None), "__asan_poison_memory_region", lambda *_: None)


def tight(data: bytes) -> bytes:
    """A copy whose closing NUL is out of bounds, or a read one byte too far would not show."""
    copy = bytes(memoryview(data))
    if len(copy) > 1:  # Python shares the shorter ones
        _poison(ctypes.c_void_p(id(copy) + _CONTENT_AT + len(copy)), ctypes.c_size_t(1))
    return copy


def fields(data: bytes, count: int) -> list[bytes]:
    return [tight(each) for each in (*data.split(CUT, count - 1), *[b""] * count)[:count]]


def number(data: bytes) -> int:
    return int.from_bytes(data[:8], "little")


def decoded(content: bytes, kind: type):
    try:
        return msgspec.msgpack.decode(content, type=kind)
    except (ValueError, RecursionError):
        raise BadProof("a client or a node takes this as no answer") from None


@contextmanager
def scratch() -> Iterator[Path]:
    """In memory where possible, so that no input waits for a disk."""
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="sion-fuzz-", dir=parent) as folder:
        yield Path(folder)


class Credulous:
    """A verifier for reaching what lies behind a signature, as a dishonest signer can."""

    def verify(self, _scheme: str, items: list) -> list[bool]:
        return [True] * len(items)
