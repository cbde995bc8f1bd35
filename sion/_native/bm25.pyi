from collections.abc import Callable
from typing import TypeVar

from sion._native.bm25_segment import Segment

_Hit = TypeVar("_Hit")

QUERY_TERMS_MAX: int

def top(
    segments: tuple[Segment, ...],
    terms: tuple[bytes, ...],
    k: int,
    hit: Callable[[str, float, float], _Hit],
) -> list[_Hit]: ...
