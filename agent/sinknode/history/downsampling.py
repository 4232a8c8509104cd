"""Min/max downsampling. Every retained point is an original point; nothing is averaged."""

import math

import numpy as np

from sinknode.history.points import POINT_DTYPE, PointArray, get_faulty_mask
from sinknode.records import Quality

# Longer than any range of timestamps: at this spacing, each series has one bucket.
_MAX_SPACING_SECONDS = 2.0**35
# Below this, the fixed cost of a reduction outweighs the memory that it frees.
_MIN_REDUCED_POINT_COUNT = 100_000
# The buffer is reduced at this multiple of `max_point_count`, which amortizes the sort.
_MAX_BUFFER_FACTOR = 1.5
# A bucket of one or two slots would retain all of its points.
_MIN_BUCKET_SLOTS = 2.5


class Downsampler:
    """Reduces a stream of points to at most `max_point_count`, or to one bucket per series if that is more.

    `spacing` is the bucket length in seconds, or 0 while every point is retained. It is a power of two, so
    buckets nest when it doubles. Empty buckets cost nothing, so an outlying timestamp does not affect it.
    """

    def __init__(self, max_point_count: int) -> None:
        self.spacing = 0.0
        self._max_point_count = max_point_count
        self._arrays = [np.zeros(0, POINT_DTYPE)]
        self._point_count = 0

    def add_points(self, points: PointArray) -> None:
        """Add `points`, in which each series is contiguous."""
        if self.spacing and len(points) > _MIN_REDUCED_POINT_COUNT:
            points = select_extremes(points, self.spacing)
        self._arrays.append(points)
        self._point_count += len(points)
        if self._point_count > _MAX_BUFFER_FACTOR * self._max_point_count + _MIN_REDUCED_POINT_COUNT:
            self.get_points()

    def get_points(self) -> PointArray:
        """Return the retained points, sorted by series and time, and update `spacing`."""
        points = merge_points(self._arrays)
        if self.spacing:
            points = select_extremes(points, self.spacing)
        while len(points) > self._max_point_count and self.spacing < _MAX_SPACING_SECONDS:
            min_spacing = _MIN_BUCKET_SLOTS * points["period"].min()
            self.spacing = 2 * self.spacing or 2.0 ** math.ceil(math.log2(min_spacing))
            points = select_extremes(points, self.spacing)
        self._arrays, self._point_count = [points], len(points)
        return points


def merge_points(arrays: list[PointArray]) -> PointArray:
    """Return the points of `arrays` sorted by series and time. Of duplicates, the last is kept."""
    points = np.concatenate(arrays)
    # Complex numbers sort lexicographically. Unlike np.lexsort, a stable sort exploits the sorted runs.
    keys = points["series"] + 1j * points["time"]
    order = keys.argsort(kind="stable")
    is_last = np.ones(len(points), bool)
    is_last[:-1] = np.diff(keys[order]) != 0
    merged: PointArray = points.take(order[is_last])
    return merged


def select_extremes(points: PointArray, spacing: float) -> PointArray:
    """Return at most six points for each series and bucket of `spacing` seconds, in their original order.

    They are the lowest and highest value, the lowest and highest faulty reading, the first suspect reading
    and the first missing value.
    """
    is_first = np.ones(len(points), bool)
    is_first[1:] = (np.diff(points["series"]) != 0) | (np.diff(np.floor(points["time"] / spacing)) != 0)
    buckets = is_first.cumsum()
    is_selected = np.zeros(len(points), bool)
    value, raw, quality = points["value"], points["raw"], points["quality"]
    for mask, scores in (
        (~np.isnan(value), (value, -value)),
        (get_faulty_mask(points), (raw, -raw)),
        (quality == Quality.SUSPECT, (quality,)),
        (quality == Quality.MISSING, (quality,)),
    ):
        candidates = np.flatnonzero(mask)
        starts = np.flatnonzero(np.diff(buckets[candidates], prepend=0))
        sizes = np.diff(starts, append=len(candidates))
        for all_scores in scores:
            score = all_scores[candidates]
            maxima = candidates[score == np.fmax.reduceat(score, starts).repeat(sizes)]
            is_selected[maxima[np.diff(buckets[maxima], prepend=0) != 0]] = True
    return points.compress(is_selected)
