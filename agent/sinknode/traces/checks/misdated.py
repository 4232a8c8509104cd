"""Finds the few rows that are dated far from the rest of a trace."""

from collections import Counter

import numpy as np

from sinknode.times import DAY_SECONDS
from sinknode.types import Float64Array

_MIN_GAP_DAYS = 180
_MIN_GAP_INTERVALS = 1000
# An outlier cluster has up to this count or this fraction of all timestamps, whichever is greater.
_MAX_OUTLIER_COUNT, _MAX_OUTLIER_FRACTION = 10, 0.001
_MAX_FRACTION_OF_LARGEST_CLUSTER = 0.25
# A clock that was never set counts from 1970-01-01 or 2000-01-01.
_UNSET_CLOCK_DAYS = (-1, 0, 10_956, 10_957)
_MAX_UNSET_CLOCK_DAYS = 90


class DayHistogram:
    """Counts timestamps by day since 1970."""

    def __init__(self) -> None:
        self._counts = Counter[int]()

    def update(self, times: Float64Array) -> None:
        days, counts = np.unique(
            times[np.diff(times, prepend=np.nan) != 0] // DAY_SECONDS, return_counts=True
        )
        self._counts.update(dict(zip(days.astype(int).tolist(), counts.tolist(), strict=True)))

    def find_misdated_days(self) -> list[int]:
        """Return the days of each isolated cluster that is very small or starts as an unset clock does."""
        if len(self._counts) < 2:
            return []
        days, total = np.array(sorted(self._counts)), self._counts.total()
        gaps = np.diff(days)
        # Only a trace with about one time per day may have intervals of more than a day.
        interval_days = len(days) / total * (np.median(gaps) if total < 2 * len(days) else 1)
        clusters = np.split(
            days, 1 + np.flatnonzero(gaps > max(_MIN_GAP_DAYS, _MIN_GAP_INTERVALS * interval_days))
        )
        counts = [sum(map(self._counts.__getitem__, cluster.tolist())) for cluster in clusters]
        max_outlier_count = min(
            max(_MAX_OUTLIER_COUNT, _MAX_OUTLIER_FRACTION * total),
            _MAX_FRACTION_OF_LARGEST_CLUSTER * max(counts),
        )
        misdated_days = []
        for cluster, count in zip(clusters, counts, strict=True):
            is_unset_clock = (
                cluster[0] in _UNSET_CLOCK_DAYS and cluster[-1] - cluster[0] <= _MAX_UNSET_CLOCK_DAYS
            )
            if count <= max_outlier_count or (is_unset_clock and count < max(counts)):
                misdated_days += cluster.tolist()
        return misdated_days
