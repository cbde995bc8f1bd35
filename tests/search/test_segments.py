from sion.search import segments
from sion.search.segments import from_texts, tidied


def grown(count):
    held, most = (), 0
    for number in range(count):
        held = tidied([*held, from_texts({b"%d" % number: f"note number {number}"})])
        most = max(most, len(held))
    return held, most


def test_adding_one_at_a_time_leaves_few_segments():
    held, most = grown(3000)
    assert sum(map(len, held)) == 3000
    assert most <= 20


def test_merging_stops_at_a_size(monkeypatch):
    monkeypatch.setattr(segments, "MERGED_BYTES_MAX", 4000)
    held, _ = grown(600)
    assert sum(map(len, held)) == 600
    assert max(len(segment.content) for segment in held) <= 4000


def test_a_small_addition_leaves_a_large_segment_alone():
    large = from_texts({b"%d" % number: f"note {number}" for number in range(1000)})
    assert tidied([from_texts({b"new": "note"}), large])[0] is large


def test_a_segment_is_rewritten_once_most_of_it_is_removed():
    segment = from_texts({b"a": "one", b"b": "two", b"c": "three"})
    segment.remove(b"a")
    assert tidied([segment]) == (segment,)
    segment.remove(b"b")
    (rewritten,) = tidied([segment])
    assert (len(rewritten), rewritten.removed_count, b"c" in rewritten) == (1, 0, True)
    rewritten.remove(b"c")
    assert tidied([rewritten]) == ()
