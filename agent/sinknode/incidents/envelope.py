"""The level-duration envelope: for each duration, the most extreme level that a series has held that long.

A defrost is high but short, and a failed compressor is lower but long, so each duration has a threshold.
Row `k` learns from levels held for two aligned blocks of 2**k slots, and is breached by a level that
exceeds its threshold for three such blocks. Arrays are (row, side, series).
"""

import numpy as np
from numpy.typing import NDArray

from sinknode.incidents.arrays import (
    ArraySpec,
    Int32Array,
    SeriesArrays,
    count_run_lengths,
    iter_series_slices,
    to_sides,
)
from sinknode.times import HOUR_SECONDS
from sinknode.types import BoolArray, Float32Array, Float64Array

_MIN_ROW_COUNT, _MAX_ROW_COUNT = 4, 10
_MAX_DURATION_SECONDS = 13 * HOUR_SECONDS
_BREACH_BLOCK_COUNT = 3

_TYPICAL_MEMORY_DAYS, _EXTREME_MEMORY_DAYS = 7, 60
_MAX_ROUTINE_SECONDS = 3.5 * HOUR_SECONDS  # a longer breach is not learnt in full, however often it recurs

# The tolerance above the extreme level is the largest of these terms, plus a term for short histories.
_RANGE_TOLERANCE = 0.25  # times the row's range
_MIN_RANGE_FRACTION = 0.25  # of the series' whole range, as a lower bound for the row's range
_TAIL_TOLERANCE = 0.5  # times the distance from the typical daily extreme to the extreme level
_MAX_BREACH_FACTOR = 2.0
FLOAT32_TOLERANCE = 1e-6  # times the level
_SHORT_HISTORY_TOLERANCE = 1.5  # times the whole range, at one day of history
_SHORT_HISTORY_EXPONENT = 2  # of its decay after the first day
_MIN_AGE_DAYS = 1e-6  # avoids a division by zero


def get_row_durations(period: float) -> Int32Array:
    """Return the number of slots that breaches each row."""
    durations = _BREACH_BLOCK_COUNT << np.arange(_MAX_ROW_COUNT, dtype=np.int32)
    return durations[: max(_MIN_ROW_COUNT, int((durations * period <= _MAX_DURATION_SECONDS).sum()))]


class Envelope(SeriesArrays):
    extreme: Float32Array
    """The most extreme level held; it decays towards `typical`."""
    typical: Float32Array
    """The moving average of the daily extreme."""
    pending: Float32Array
    """The extreme since the last commit."""
    breach_level: Float32Array
    """The level of the latest breach, which counts once a second breach confirms it."""
    last_block: Float32Array
    threshold: Float32Array
    run_slots: NDArray[np.int16]

    LEARNT_FIELDS = ("extreme", "typical", "pending", "breach_level", "threshold")

    def __init__(self, period: float) -> None:
        self.durations = get_row_durations(period)
        shape = (len(self.durations), 2)
        level_names = ("extreme", "typical", "pending", "breach_level", "last_block")
        specs = dict.fromkeys(level_names, ArraySpec(np.nan, shape))
        super().__init__(
            specs | {"threshold": ArraySpec(np.inf, shape), "run_slots": ArraySpec(0, shape, np.int16)}
        )
        self._routine_row_count = max(1, int((self.durations * period <= _MAX_ROUTINE_SECONDS).sum()))

    def detect_breaches(self, sides: Float64Array) -> tuple[BoolArray, BoolArray]:
        """Return where `sides` (slots, side, series) exceeds any threshold, and where for long enough."""
        is_beyond = sides > self.threshold.min(axis=0)
        is_breach = np.zeros_like(is_beyond)
        side, series = is_beyond.any(axis=0).nonzero()
        initial_lengths = self.run_slots[:, side, series].astype(np.int32)
        self.run_slots.fill(0)
        if len(series):
            is_exceeded = sides[:, None, side, series] > self.threshold[:, side, series]
            run_slots = count_run_lengths(is_exceeded, initial_lengths)
            self.run_slots[:, side, series] = np.minimum(run_slots[-1], self.durations[:, None])
            is_breach[:, side, series] = (run_slots >= self.durations[:, None]).any(axis=1)
        return is_beyond, is_breach

    def update(self, values: Float32Array, end_slot: int) -> None:
        """Record the levels held in `values` (slots, series), whose length divides `end_slot`."""
        for series in iter_series_slices(values.shape[1]):
            blocks = to_sides(values[:, series])
            pending, last_block = self.pending[..., series], self.last_block[..., series]
            for row in range(len(self.durations)):
                pairs = np.minimum(np.concatenate([last_block[row, None], blocks[:-1]]), blocks)
                np.fmax(pending[row], np.fmax.reduce(pairs), out=pending[row])
                last_block[row] = blocks[-1]
                if end_slot % (2 << row):
                    break
                blocks = pairs[1::2] if len(pairs) > 1 else pairs

    def commit(
        self,
        indices: np.ndarray,
        has_breached: BoolArray,
        is_routine: BoolArray,
        days: Float64Array,
        age_days: Float64Array,
    ) -> None:
        """Learn the pending levels of the series at `indices`, which cover `days` of their `age_days`.

        `has_breached` is (side, selected series). A single breach is not learnt, so that a failure cannot
        hide the next. What two short breaches have in common is routine. A repeated long breach
        moves the extreme level only as far as the threshold, except in the first week. A breach
        marked `is_routine` is learnt at once.
        """
        pending, extreme, typical, breach_level, threshold = (
            array[..., indices]
            for array in (self.pending, self.extreme, self.typical, self.breach_level, self.threshold)
        )
        clipped = np.minimum(pending, threshold)
        is_long = (pending > threshold)[self._routine_row_count :].any(axis=0) & (
            age_days > _TYPICAL_MEMORY_DAYS
        )
        repeated = np.minimum(np.where(is_long, clipped, pending), breach_level)
        level = np.where(has_breached, np.where(is_routine, pending, repeated), clipped)
        daily_level = np.where(has_breached | np.isnan(level), typical, level)
        weight = np.minimum(days / np.minimum(age_days, _TYPICAL_MEMORY_DAYS), 1)
        typical[:] = np.where(np.isnan(typical), daily_level, typical + weight * (daily_level - typical))
        decay = np.minimum(days / _EXTREME_MEMORY_DAYS, 1)
        self.extreme[..., indices] = np.fmax(extreme + decay * (typical - extreme), level)
        self.typical[..., indices] = typical
        self.breach_level[..., indices] = np.where(
            has_breached, pending, breach_level + decay * (typical - breach_level)
        )
        self.pending[..., indices] = np.nan

    def compute_thresholds(
        self, min_tolerance: Float64Array, age_days: Float64Array, tolerance_factor: Float64Array
    ) -> Float64Array:
        """Return the thresholds that follow from the series' own history; NaN for a row without one."""
        row_ranges = self.extreme.sum(axis=1, keepdims=True)
        whole_range = np.maximum(row_ranges[0], 0)
        range_tolerance = _RANGE_TOLERANCE * np.maximum(row_ranges, _MIN_RANGE_FRACTION * whole_range)
        tolerance = np.maximum(range_tolerance, _TAIL_TOLERANCE * (self.extreme - self.typical))
        # A recent breach raises the tolerance towards its level, but never so far that a failure is hidden.
        tolerance = np.fmax(
            tolerance, np.minimum(self.breach_level - self.extreme, _MAX_BREACH_FACTOR * tolerance)
        )
        min_tolerance = min_tolerance + FLOAT32_TOLERANCE * np.abs(self.extreme[0])
        age_factor = np.where(
            age_days < 1, np.maximum(age_days, _MIN_AGE_DAYS), age_days**_SHORT_HISTORY_EXPONENT
        )
        short_history_tolerance = _SHORT_HISTORY_TOLERANCE * (whole_range + min_tolerance) / age_factor
        thresholds: Float64Array = tolerance * tolerance_factor
        np.maximum(thresholds, min_tolerance, out=thresholds)
        thresholds += short_history_tolerance
        thresholds += self.extreme
        return thresholds
