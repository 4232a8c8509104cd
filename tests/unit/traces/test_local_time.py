import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from support.traces import format_csv, get_warnings, make_times, make_values

BERLIN = ZoneInfo("Europe/Berlin")


def make_autumn_rows(interval_seconds):
    """Return eight hours of rows in local time around a clock change, and their true times."""
    times = make_times(8 * 3600 // interval_seconds, interval_seconds, datetime(2026, 10, 24, 21, tzinfo=UTC))
    rows = [
        [f"{time.astimezone(BERLIN):%Y-%m-%d %H:%M}", node, value]
        for time, value in zip(times, make_values(len(times), 10), strict=True)
        for node in "ab"
    ]
    return rows, [
        (time.timestamp(), row[1], row[2]) for time, row in zip(sorted(times * 2), rows, strict=True)
    ]


ORDERS = {
    "oldest first": list,
    "newest first": lambda rows: rows[::-1],
    "by node": lambda rows: sorted(rows, key=lambda row: row[1]),
    "by local time": lambda rows: sorted(rows, key=lambda row: row[0]),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("interval_seconds", [60, 600, 3600])
def test_repeated_hour_keeps_all_readings(read_content, interval_seconds, order):
    rows, expected = make_autumn_rows(interval_seconds)
    trace = read_content(format_csv([["time", "node", "v"], *ORDERS[order](rows)]), timezone=BERLIN)
    assert [(reading.time, reading.node, reading.values["v"]) for reading in trace] == expected
    assert trace.warnings == []


def test_repeated_hour_in_shuffled_rows_is_counted(read_content):
    rows, _ = make_autumn_rows(600)
    trace = read_content(
        format_csv([["time", "node", "v"], *random.Random(1).sample(rows, len(rows))]), timezone=BERLIN
    )
    assert (trace.value_count, trace.drops.total()) == (len(rows) - 24, 24)


@pytest.mark.parametrize("interval_seconds", [60, 600, 3600])
def test_repeated_hour_without_zone_gives_a_warning(read_content, interval_seconds):
    rows, _ = make_autumn_rows(interval_seconds)
    trace = read_content(format_csv([["time", "node", "v"], *rows]))
    assert trace.value_count == len(rows)
    assert "--timezone" in get_warnings(trace)


def test_skipped_hour_is_a_bad_line(read_content):
    trace = read_content("time,v\n2026-03-29 01:30,1\n2026-03-29 02:30,2", timezone=BERLIN)
    assert "line 3: Europe/Berlin skips this time" in get_warnings(trace)
    assert trace.start == trace.end == datetime(2026, 3, 29, 0, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("heading", "hours"),
    [
        ("Time (UTC+5:30)", 5.5),
        ("timestamp_utc", 0),
        ("Time [America/Denver]", -7),
        ("Zeit (+02:00)", 2),
        ("time", 1),
    ],
)
def test_zone_in_heading_takes_precedence(read_content, heading, hours):
    trace = read_content(f"{heading},v\n2026-01-02 00:00,1", timezone=BERLIN)
    assert trace.start == datetime(2026, 1, 2, tzinfo=UTC).timestamp() - 3600 * hours
