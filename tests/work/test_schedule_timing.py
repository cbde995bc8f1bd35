from datetime import UTC, datetime
from itertools import islice

import pytest

from sion.errors import SionError
from sion.work.schedules.timing import parse_timing

MADRID = "Europe/Madrid"


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("kind", "text", "now", "times"),
    [
        ("cron", "15 7 * * *", "2027-03-27 06:15", ["2027-03-28 05:15", "2027-03-29 05:15"]),
        ("cron", "30 2 * * *", "2027-10-30 12:00", ["2027-10-31 00:30", "2027-11-01 01:30"]),
        ("cron", "30 2 * * *", "2027-10-31 01:10", ["2027-11-01 01:30", "2027-11-02 01:30"]),
        ("cron", "30 2 * * *", "2027-03-27 12:00", ["2027-03-28 01:00", "2027-03-29 00:30"]),
        ("cron", "0,30 2 * * *", "2027-03-27 12:00", ["2027-03-28 01:00", "2027-03-29 00:00"]),
        ("cron", " @Hourly", "2027-10-31 00:00", ["2027-10-31 01:00", "2027-10-31 02:00"]),
        ("every", "1d", "2027-03-27 12:00", ["2027-03-28 12:00", "2027-03-29 12:00"]),
        ("at", "2027-07-01 09:00", "2027-01-01", ["2027-07-01 07:00"]),
        ("at", "2027-07-01t09:00z", "2027-01-01", ["2027-07-01 09:00"]),
    ],
)
def test_times_follow_the_zones_clocks(kind, text, now, times):
    timing = parse_timing(kind, text, " europe/madrid", seconds(now))
    assert timing.zone == MADRID
    assert list(islice(timing.since(timing.first_seconds), 2)) == list(map(seconds, times))


@pytest.mark.parametrize(
    ("kind", "text", "zone", "cause"),
    [
        ("at", "2026-12-31 23:00", MADRID, "has passed: it is 2027-01-01 01:00:00 in Europe"),
        ("at", "2027-03-28 02:30", MADRID, "skip"),
        ("at", "tomorrow", "UTC", "not a date"),
        ("at", "0001-01-01", "Asia/Tokyo", "not a date"),
        ("cron", "0 0 30 2 *", "UTC", "never fires"),
        ("cron", "0 0 */20 2 1#2", "UTC", "no day fits"),
        ("cron", "61 * * * *", "UTC", "bad minute"),
        ("cron", "* * * * * *", "UTC", "five fields"),
        ("every", "10ms", "UTC", "from 1 second"),
        ("every", "9999y", "UTC", "to 10 years"),
        ("every", "often", "UTC", "not a length"),
        ("every", "1h", "Europe", "no time zone"),
    ],
)
def test_a_time_that_cannot_be_kept_is_refused(kind, text, zone, cause):
    with pytest.raises(SionError, match=cause):
        parse_timing(kind, text, zone, seconds("2027-01-01"))
