"""The normal level of each series: its mean, its normal range and its resolution."""

import numpy as np

from sinknode.incidents.arrays import ArraySpec, Int32Array, SeriesArrays, to_sides
from sinknode.types import BoolArray, Float32Array, Float64Array, IndexArray

_MEMORY_DAYS = 7
_RANGE_DEVIATIONS = 2.0  # half-width of the normal range, in mean absolute deviations
_ANCHOR_DEVIATIONS_PER_DAY, _ANCHOR_GROWTH_PER_DAY = 0.05, 0.015
_COUNTER_MIN_RISES, _COUNTER_RISES_PER_FALL = 10, 200


class LevelProfile(SeriesArrays):
    """Exponential moving averages over about a week, updated once per learning interval."""

    mean: Float64Array
    deviation: Float64Array
    """The mean absolute deviation from `mean`."""
    slot_count: Int32Array
    resolution: Float64Array
    """The smallest step that is not zero."""
    step_counts: Int32Array
    """(side, series): the number of rises and of falls."""
    anchor_mean: Float64Array
    anchor_deviation: Float64Array
    """Both follow their counterparts at a limited rate, so that a drift over weeks shows against them."""

    def __init__(self, day_slots: int) -> None:
        super().__init__(
            {
                "mean": ArraySpec(0, (), np.float64),
                "deviation": ArraySpec(0, (), np.float64),
                "anchor_mean": ArraySpec(np.nan, (), np.float64),
                "anchor_deviation": ArraySpec(np.nan, (), np.float64),
                "slot_count": ArraySpec(0, (), np.int32),
                "resolution": ArraySpec(np.inf, (), np.float64),
                "step_counts": ArraySpec(0, (2,), np.int32),
            }
        )
        self._memory_slots = _MEMORY_DAYS * day_slots

    def update(self, values: Float32Array, is_paused: BoolArray) -> None:
        """`values` is (slots, series). The mean and deviation of paused series stay as they are."""
        self._update_steps(values[1:] - values[:-1])
        is_skipped = np.isnan(values) | is_paused
        counts = len(values) - is_skipped.sum(axis=0)
        self.slot_count = np.minimum(self.slot_count + counts, self._memory_slots).astype(np.int32)
        weight = 1 / np.maximum(self.slot_count, 1)
        # One buffer serves both sums: at a large site, each array of this shape takes many megabytes.
        errors = values - self.mean
        errors[is_skipped] = 0
        self.mean += weight * errors.sum(axis=0)
        np.abs(np.subtract(values, self.mean, out=errors), out=errors)
        errors -= self.deviation
        errors[is_skipped] = 0
        self.deviation += weight * errors.sum(axis=0)

    def _update_steps(self, steps: Float32Array) -> None:
        self.step_counts[0] += (steps > 0).sum(axis=0)
        self.step_counts[1] += (steps < 0).sum(axis=0)
        sizes = np.abs(steps, out=steps)
        np.minimum(self.resolution, sizes.min(axis=0, where=sizes > 0, initial=np.inf), out=self.resolution)

    def update_anchors(self, indices: IndexArray, days: Float64Array, is_reset: BoolArray) -> None:
        """Move the anchors at `indices` by up to `days` of their rate, or fully where `is_reset`."""
        mean, deviation = self.mean[indices], self.deviation[indices]
        anchor_mean, anchor_deviation = self.anchor_mean[indices], self.anchor_deviation[indices]
        max_move = _ANCHOR_DEVIATIONS_PER_DAY * days * anchor_deviation
        self.anchor_mean[indices] = np.where(
            is_reset, mean, mean.clip(anchor_mean - max_move, anchor_mean + max_move)
        )
        max_deviation = np.where(is_reset, np.inf, anchor_deviation * (1 + _ANCHOR_GROWTH_PER_DAY * days))
        self.anchor_deviation[indices] = np.minimum(deviation, max_deviation)

    def compute_anchor_bounds(self, deviation_count: float) -> Float64Array:
        """Return (side, series) bounds at `deviation_count` deviations from the anchor."""
        return to_sides(self.anchor_mean) + deviation_count * self.anchor_deviation

    def get_counter_mask(self) -> BoolArray:
        """Return True for series that almost never fall, for which a new maximum is normal."""
        rise_count, fall_count = self.step_counts
        return np.asarray(
            (rise_count >= _COUNTER_MIN_RISES) & (rise_count / _COUNTER_RISES_PER_FALL > fall_count)
        )

    def compute_bounds(self) -> Float64Array:
        """Return (side, series) bounds of the normal range, which skewed series never reach on one side."""
        return to_sides(self.mean) + _RANGE_DEVIATIONS * self.deviation

    def compute_peer_shift(self, values: Float32Array, quantity_ids: IndexArray) -> Float64Array:
        """Return (side, series): how far most series of the same quantity are from their means.

        The result is in half-widths of the normal range, and is 0 for a series without peers.
        """
        shift = np.zeros((2, len(values)))
        indices = np.flatnonzero(~np.isnan(values) & (self.deviation > 0))
        ids = quantity_ids[indices]
        counts = np.bincount(ids)
        if counts.max(initial=0) < 2:
            return shift
        scores = (values - self.mean)[indices] / (_RANGE_DEVIATIONS * self.deviation[indices])
        sorted_scores = scores[np.lexsort((scores, ids))]
        starts, sizes = (counts.cumsum() - counts)[ids], counts[ids]
        # Of two middle scores, each side takes the smaller shift, so that one of two series cannot set it.
        medians = np.array([sorted_scores[starts + (sizes - 1) // 2], -sorted_scores[starts + sizes // 2]])
        shift[:, indices] = np.maximum(medians, 0) * (sizes > 1)
        return shift
