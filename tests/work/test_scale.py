from sion.work.runner import POLL_SECONDS_DEFAULT
from tests.work.many_watches import HOUR, Size, simulate


def test_requests_are_taken_on_soon_and_a_burst_waits_for_the_limits(tmp_path, monkeypatch):
    """bench/test_watches.py runs the same at full size."""
    size = Size(watches=120, steady_seconds=HOUR // 20, burst=50, points_left_at_burst=150)
    steady, burst = simulate(size, tmp_path, monkeypatch)
    assert max(steady.waits) <= 2 * POLL_SECONDS_DEFAULT
    assert burst.rest_points > size.points_left_at_burst
