import pytest

from sion.client.units import parse_duration_ms, parse_pulses, parse_rate
from sion.errors import SionError


@pytest.mark.parametrize(
    ("text", "length_ms"),
    [("10", 10_000), ("0.5", 500), ("500ms", 500), (" 1.5 Hours ", 5_400_000), ("day", 86_400_000)],
)
def test_durations(text, length_ms):
    assert parse_duration_ms(text) == length_ms


@pytest.mark.parametrize(("text", "pulses"), [("7", 7), ("90d", 777_600), ("11s", 2), ("0", 0)])
def test_pulses(text, pulses):
    assert parse_pulses(text, 10_000) == pulses


@pytest.mark.parametrize(
    ("text", "rate"),
    [("0.05", 50_000), ("20/day", 2314), ("$6 / 2m", 500_000), ("1/Pulse", 10**6), ("0/day", 0)],
)
def test_rates(text, rate):
    assert parse_rate(text, 10_000) == rate


@pytest.mark.parametrize("text", ["", "-5", "1.5", "1,000", "5 fortnights", "0s", "9" * 20, "１"])
def test_bad_pulses(text):
    with pytest.raises(SionError, match=r"not a|too long"):
        parse_pulses(text, 10_000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1/year", "out of range"),
        ("1000000000000/ms", "out of range"),
        ("5/", "length of time"),
        ("1,5/day", "ambiguous"),
    ],
)
def test_bad_rates(text, cause):
    with pytest.raises(SionError, match=cause):
        parse_rate(text, 10_000)
