"""Chooses the time ranges of a report: its initial view, and where it keeps every value."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sinknode.history.incident_table import IncidentSummary
from sinknode.times import DAY_SECONDS
from sinknode.types import Float64Array

# Twice the padding with which the page shows an incident.
PADDING_SLOTS = 60
# A gap that takes more than this fraction of the time axis would flatten the charts. If it is also longer
# than an ordinary outage, the smaller part is left out of the initial view.
MAX_GAP_FRACTION = 0.9
MAX_OUTAGE_SECONDS = 30 * DAY_SECONDS
# A window of an alert takes precedence over an `info` window unless it is this many times as long.
_WEIGHT_BY_SEVERITY = {"info": 1, "warning": 32, "critical": 256}


class NodeDensity(NamedTuple):
    period: float
    """The shortest that the node has had."""
    series_count: int


def find_main_range(times: Float64Array) -> tuple[float, float]:
    """Return the first and last of the sorted `times`, without those that a dominant gap sets apart."""
    while len(times) > 2:
        gaps = np.diff(times)
        index = int(gaps.argmax()) + 1
        if gaps[index - 1] <= max(MAX_GAP_FRACTION * (times[-1] - times[0]), MAX_OUTAGE_SECONDS):
            break
        times = times[:index] if index > len(times) - index else times[index:]
    return float(times[0]), float(times[-1])


def select_detail_bounds(
    incidents: list[IncidentSummary], densities: Mapping[str, NodeDensity], max_point_count: float
) -> dict[str, list[float]]:
    """Return, by node, the ranges around `incidents` to keep in full, as start, end, start, end and so on.

    They hold at most `max_point_count` points. Short windows and those of alerts are chosen first.
    """
    bounds_by_node: dict[str, list[float]] = {}
    windows = (window for incident in incidents for window in _iter_windows(incident, densities))
    for _, node, start, end in sorted(windows):
        bounds = bounds_by_node.get(node, [])
        first, stop = bisect_left(bounds, start), bisect_right(bounds, end)
        # An odd index is inside an existing range.
        overlap = [start] * (first % 2) + bounds[first:stop] + [end] * (stop % 2)
        added_seconds = end - start - (sum(overlap[1::2]) - sum(overlap[::2]))
        period, series_count = densities[node]
        if (point_count := (added_seconds / period + 1) * series_count) <= max_point_count:
            max_point_count -= point_count
            bounds[first:stop] = [start] * (1 - first % 2) + [end] * (1 - stop % 2)
            bounds_by_node[node] = bounds
    return bounds_by_node


def _iter_windows(
    incident: IncidentSummary, densities: Mapping[str, NodeDensity]
) -> Iterator[tuple[float, str, float, float]]:
    """Yield (priority, node, start, end) for the onset, the end and the whole of `incident`. Low is first."""
    start, end = incident.start, incident.updated if incident.end is None else incident.end
    for node in incident.nodes:
        if node in densities:
            period = densities[node].period
            padding = PADDING_SLOTS * period
            whole_padding = max(padding, (end - start) / 2 + period)
            for first, last in (
                (start - padding, start + padding),
                (end - padding, end + padding),
                (start - whole_padding, end + whole_padding),
            ):
                yield (last - first) / period / _WEIGHT_BY_SEVERITY[incident.severity], node, first, last
