"""Builders and accessors for tests of trace files."""

import csv
import io
import math
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from sinknode.times import format_iso_time

START = datetime(2026, 3, 14, tzinfo=UTC)


def format_csv(rows, delimiter=",", **dialect):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n", **dialect).writerows(rows)
    return file.getvalue()


def make_times(count, interval_seconds=300, start=START):
    return [start + timedelta(seconds=interval_seconds * index) for index in range(count)]


def make_values(count, level):
    """Return a slow wave around `level`, rounded as a sensor would."""
    return [round(level + 0.5 * math.sin(index / 9 + level), 2) for index in range(count)]


def collect_series(trace):
    """Return the values of `trace` in time order, by (node, quantity)."""
    series = defaultdict(list)
    for reading in trace:
        for quantity, value in reading.values.items():
            series[reading.node, quantity].append(value)
    return dict(series)


def get_warnings(trace):
    return "\n".join(trace.warnings)


def format_readings(readings):
    """Return `readings`, which all have the same quantities, as a trace with a column per quantity."""
    rows = [[format_iso_time(reading.time), reading.node, *reading.values.values()] for reading in readings]
    return format_csv([["time", "node", *readings[0].values], *rows])
