from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from sion.skills.evolution.front import Front
from sion.skills.evolution.subjects import Candidate


def front_of(versions):
    first, *others = (
        Candidate(at, None, size, SimpleNamespace(passed=frozenset(passed)))
        for at, (passed, size) in enumerate(versions)
    )
    front = Front(first)
    for each in others:
        front.add(each)
    return front


@given(st.lists(st.tuples(st.frozensets(st.integers(0, 2)), st.integers(1, 4)), min_size=1))
def test_the_front_holds_the_earliest_of_each_that_nothing_beats(versions):
    def is_beaten(one):
        return any(each != one and each[0] >= one[0] and each[1] <= one[1] for each in versions)

    front = front_of(versions)
    expected = {versions.index(each) for each in versions if not is_beaten(each)}
    assert {each.generation for each in front.members} == expected
    best = min(versions, key=lambda each: (-len(each[0]), each[1]))
    assert front.best.generation == versions.index(best)


def test_each_member_is_drawn_in_turn_from_the_best():
    front = front_of([("a", 5), ("ab", 9), ("a", 7), ("ac", 8)])
    assert [front.draw().generation for _ in range(4)] == [3, 1, 0, 3]
