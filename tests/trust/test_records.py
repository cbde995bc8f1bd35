import pytest

from sion.trust.records import Record, score, window_start


@pytest.mark.parametrize(
    ("delivered", "failed", "released", "trust"),
    [
        (0, 0, 0, 0),
        (1, 0, 0, 0.25),
        (12, 0, 0, 0.8),
        (20, 0, 0, 0.869565),
        (20, 3, 2, 0.184453),
        (4, 1, 0, 0),
        (0, 1, 5, 0),
    ],
)
def test_trust(delivered, failed, released, trust):
    assert round(Record(delivered, released=released, failed=failed).trust, 6) == trust


def test_a_proven_agent_leads_a_better_fit():
    assert (score(1, 0), round(score(0.323954, 0.8), 6)) == (0.5, 0.561977)


def test_the_window_is_the_last_hundred_thousand_pulses():
    assert [window_start(now) for now in (0, 99_999, 100_000)] == [0, 0, 1]
