from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sion.ledger.validators import ValidatorSet
from sion.node.cluster import rounds
from sion.node.cluster.entries import Entry
from sion.node.cluster.rounds import ENTRY_SKEW_MS, SKEW_MS, Round, is_timely, position_in
from tests.ledger.harness import genesis_of

FOUR = genesis_of({"alice": 1}, validators=4).first_validators
HEAD = b"h" * 32
NOW, HOUR = 10**12, 3_600_000


def read(*times, validators=FOUR):
    current = Round(validators, HEAD)
    for author, time_ms in enumerate(times):
        current.add(Entry(0, author, time_ms, HEAD))
    return current


def test_a_round_ends_at_the_latest_time_that_a_quorum_has_reached():
    assert read(NOW, NOW + 2).agreed_ms is None
    assert read(NOW, NOW + 2, NOW + 1).agreed_ms == NOW
    assert read(NOW, NOW + 2, NOW + 1, NOW + 3).agreed_ms == NOW + 1


def test_stake_counts_and_not_heads():
    heavy = ValidatorSet(0, (replace(FOUR.members[0], stake=500_000), *FOUR.members[1:]))
    assert read(NOW, validators=heavy).agreed_ms is None
    assert read(NOW, NOW + 1, validators=heavy).agreed_ms == NOW


def test_a_fast_clock_moves_nothing_even_with_a_validator_down():
    assert read(NOW + HOUR, NOW, NOW + 1).agreed_ms == NOW


def test_a_slow_clock_that_answers_first_does_not_hold_the_time_back():
    assert read(NOW - HOUR, NOW, NOW + 1).agreed_ms is None
    assert read(NOW - HOUR, NOW, NOW + 1, NOW + 2).agreed_ms == NOW


@given(
    honest=st.lists(st.integers(NOW, NOW + SKEW_MS), min_size=3, max_size=3),
    lie=st.integers(0, 2**62),
    order=st.permutations(range(4)),
)
def test_one_clock_can_neither_move_nor_stop_the_time(honest, lie, order):
    current, times = Round(FOUR, HEAD), [*honest, lie]
    for author in order:
        current.add(Entry(0, author, times[author], HEAD))
        if current.agreed_ms is not None:
            break
    assert min(honest) - SKEW_MS <= current.agreed_ms <= max(honest)
    assert all(is_timely(Entry(0, 0, time_ms), current.agreed_ms) for time_ms in honest)


def test_a_reading_for_another_header_does_not_count():
    current = read(NOW, NOW)
    current.add(Entry(0, 2, NOW, b"x" * 32))
    current.add(Entry(0, 1, NOW + 1, HEAD))
    assert current.agreed_ms is None


def test_a_reading_that_has_grown_old_is_replaced_if_the_clock_can_do_better():
    current = read(NOW - HOUR, NOW, NOW)
    assert current.lacks_reading(0, NOW)
    assert not current.lacks_reading(0, NOW - HOUR + 1)
    assert not current.lacks_reading(1, NOW + HOUR)
    assert current.lacks_reading(3, 0)
    current.add(Entry(0, 0, NOW, HEAD))
    current.add(Entry(0, 0, NOW - HOUR, HEAD))  # as anyone may put in again
    assert current.agreed_ms == NOW


def test_work_opens_a_round_and_counts_once():
    current, work = Round(FOUR, HEAD), Entry(0, 1, NOW, requests=[[b"envelope"]])
    assert not current.add(Entry(0, 1, NOW, b"x" * 32))
    assert not current.is_open
    assert [current.add(work), current.add(work)] == [True, False]
    assert current.is_open


def test_a_validator_fills_only_its_own_share_of_a_round(monkeypatch):
    def work(author):
        return Entry(0, author, NOW, requests=[[bytes(1000)]])

    monkeypatch.setattr(rounds, "AUTHOR_BYTES_MAX", 2 * work(0).size)
    monkeypatch.setattr(rounds, "ROUND_BYTES_MAX", 3 * work(0).size)
    current = Round(FOUR, HEAD)
    assert [current.add(work(x)) for x in (0, 0, 0, 1, 2)] == [True, True, False, True, False]


def test_an_entry_is_timely_within_the_skew():
    offsets = -ENTRY_SKEW_MS - 1, -ENTRY_SKEW_MS, ENTRY_SKEW_MS, ENTRY_SKEW_MS + 1
    assert [is_timely(Entry(0, 0, NOW + x), NOW) for x in offsets] == [False, True, True, False]


def test_the_cursor_holds_the_position_and_cannot_be_foreseen():
    first, second = read(NOW, NOW, NOW).cursor(77), read(NOW, NOW, NOW).cursor(77)
    assert position_in(first) == 77
    assert first != second
