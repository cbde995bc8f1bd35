"""Making segments, and merging them in tiers so that a search meets few."""

from collections.abc import Iterable, Mapping, Sequence

from sion._native.bm25_builder import Builder
from sion._native.bm25_segment import Segment

# A merge takes about five times its result in memory. A document takes at least 16 bytes, so this
# also keeps a segment within the 2 ** 24 documents that its postings can name.
MERGED_BYTES_MAX = 1 << 27
_UNSAVED = "a segment in memory"


def from_texts(texts: Mapping[bytes, str]) -> Segment:
    builder = Builder()
    for id, text in texts.items():
        builder.add_text(id, text)
    return Segment(builder.image(), _UNSAVED)


def tidied(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    """The same documents, largest segment first, after the merges that are due."""
    kept = [
        _merged([segment]) if segment.removed_count > len(segment) else segment
        for segment in segments
        if len(segment)
    ]
    kept.sort(key=_live_bytes, reverse=True)
    start = _merge_start([_live_bytes(segment) for segment in kept])
    if start < len(kept) - 1:
        kept[start:] = [_merged(kept[start:])]
    return tuple(kept)


def for_saving(segments: Sequence[Segment]) -> Sequence[Segment]:
    """Joins those that are about to be written anyway, which saves files and searching."""
    unsaved = [segment for segment in segments if isinstance(segment.content, bytes)]
    if len(unsaved) < 2 or sum(map(_live_bytes, unsaved)) > MERGED_BYTES_MAX:
        return segments
    saved = [segment for segment in segments if segment not in unsaved]
    return sorted([*saved, _merged(unsaved)], key=_live_bytes, reverse=True)


def _merged(segments: Iterable[Segment]) -> Segment:
    builder = Builder()
    for segment in segments:
        builder.add_segment(segment)
    return Segment(builder.image(), _UNSAVED)


def _live_bytes(segment: Segment) -> int:
    return len(segment.content) * len(segment) // (len(segment) + segment.removed_count)


def _merge_start(sizes: Sequence[int]) -> int:
    """A segment joins a merge once the smaller ones hold 2.5 times as much.

    Equal segments then merge in fours, so a document is rewritten about log4(n) times.
    """
    start, smaller = len(sizes), 0
    for index in reversed(range(len(sizes))):
        if sizes[index] + smaller > MERGED_BYTES_MAX:
            break
        if 5 * sizes[index] <= 2 * smaller:
            start = index
        smaller += sizes[index]
    return start
