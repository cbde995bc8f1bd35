from sion.channels.discord.limits import REFUSALS_MAX, Limits


def test_routes_with_one_bucket_share_it_in_each_channel():
    limits = Limits(lambda: 100)
    limits.note("PUT", "1", 204, {"X-RateLimit-Bucket": "b"})
    empty = {"X-RateLimit-Bucket": "b", "X-RateLimit-Remaining": "0"}
    limits.note("DELETE", "1", 204, {**empty, "X-RateLimit-Reset-After": "2.5"})
    limits.note("DELETE", "2", 204, {**empty, "X-RateLimit-Reset-After": "nan"})
    asked = [("PUT", "1"), ("PUT", "2"), ("GET", "1")]
    assert [limits.wait_seconds(*each) for each in asked] == [2.5, 0, 0]


def test_requests_stop_before_refusals_would_bar_the_address():
    limits = Limits(lambda: 100)
    for _ in range(REFUSALS_MAX):
        assert limits.wait_seconds("GET", "1") == 0
        limits.note("GET", "1", 403, {})
    assert limits.wait_seconds("POST", "2") == 600
