"""Detects a series that has the values of several sensors, by comparing file order with time order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sinknode.names import quote_text
from sinknode.records import SeriesKey
from sinknode.times import HOUR_SECONDS, format_iso_time
from sinknode.traces.external_sort import concatenate_records
from sinknode.traces.series import RECORD_DTYPE, Records
from sinknode.types import BoolArray, Float64Array

_MIN_STEP_COUNT = 5
_ROUGHNESS_RATIO = 3
# Concatenated files have long runs of steps in one direction of time.
_MIN_STEPS_PER_REVERSAL = 10
_MIN_CONFLICT_FRACTION = 0.25
# The variation of monotonic values equals their range, apart from rounding.
_MAX_MONOTONIC_VARIATION_RATIO = 1.001
# A rewind is reported as a clock change only if other backward steps are rare.
_MIN_STEPS_PER_BACKWARD_STEP = 20
# Clocks go back to a time between 23:00 and 04:00.
_CLOCK_CHANGE_START_HOUR, _CLOCK_CHANGE_WINDOW_HOURS = -1, 5
# Sums of larger values could overflow.
_MAX_MAGNITUDE = 1e100
_SUMS = (
    "count",
    "variation",
    "backward_count",
    "conflict_count",
    "conflict_variation",
    "transition_count",
    "transition_variation",
)
_MINIMA = ("min_time", "min_value", "min_time_step")
_MAXIMA = ("max_time", "max_value", "max_time_step", "rewind_time")
_INITIAL_VALUES = dict.fromkeys(_SUMS, 0.0) | dict.fromkeys(_MINIMA, np.inf) | dict.fromkeys(_MAXIMA, -np.inf)


def _compute_absolute_steps(values: Float64Array) -> Float64Array:
    steps = np.diff(values, prepend=0)
    return np.abs(steps)


class _StepStatistics:
    """Statistics of the steps between successive values of each series, in the order of `update` calls.

    A variation is a sum of absolute value changes. A conflict is a step with a value change and no time
    change. A transition is a step between the lowest values of two times. A rewind is a time step of
    -0.5 to -1 hour.
    """

    def __init__(self) -> None:
        self._table = {name: np.empty(0) for name in _INITIAL_VALUES}
        self._last_records = np.zeros(0, RECORD_DTYPE)

    def get_table(self, series_count: int) -> dict[str, Float64Array]:
        """Return each statistic by name, with one element per series."""
        if added_count := series_count - len(self._table["count"]):
            for name, initial_value in _INITIAL_VALUES.items():
                self._table[name] = np.append(self._table[name], np.full(added_count, initial_value))
        return self._table

    def update(self, records: Records, series_count: int) -> None:
        if not (is_usable := np.abs(records["value"]) < _MAX_MAGNITUDE).any():
            return
        records = concatenate_records(
            [self._last_records, records if is_usable.all() else records[is_usable]]
        )
        # numpy sorts integers of up to 16 bits in linear time.
        series = records["series"].astype(np.min_scalar_type(series_count))
        order = np.argsort(series, kind="stable")
        series = series[order]
        times: Float64Array = records["time"][order]
        values: Float64Array = records["value"][order]
        is_first: BoolArray = np.append(True, series[1:] != series[:-1])
        starts = np.flatnonzero(is_first)
        ends = np.append(starts[1:], len(order))
        self._last_records = records[order[ends - 1]]
        table, rows = self.get_table(series_count), series[starts]

        def accumulate(operation: np.ufunc, **terms: NDArray[np.float64 | np.bool_]) -> None:
            for name, column in terms.items():
                totals = operation.reduceat(column, starts)
                table[name][rows] = operation(table[name][rows], totals)

        time_steps, value_steps = np.diff(times, prepend=0), _compute_absolute_steps(values)
        time_steps[starts] = value_steps[starts] = 0
        table["count"][rows] += ends - starts - 1
        accumulate(np.add, variation=value_steps, backward_count=time_steps < 0)
        accumulate(np.minimum, min_time=times, min_value=values, min_time_step=time_steps)
        accumulate(np.maximum, max_time=times, max_value=values, max_time_step=time_steps)
        if (is_rewind := (time_steps <= -HOUR_SECONDS / 2) & (time_steps >= -HOUR_SECONDS)).any():
            accumulate(np.maximum, rewind_time=np.where(is_rewind, times, -np.inf))
        is_tie: BoolArray = (time_steps == 0) & ~is_first
        if is_tie.any():
            time_start_indices = np.flatnonzero(~is_tie)
            min_values: Float64Array = np.minimum.reduceat(values, time_start_indices)
            transition_steps = np.zeros(len(order))
            transition_steps[time_start_indices] = _compute_absolute_steps(min_values)
            transition_steps[starts] = 0
            accumulate(
                np.add, conflict_count=is_tie & (value_steps > 0), conflict_variation=value_steps * is_tie
            )
            accumulate(np.add, transition_count=time_steps != 0, transition_variation=transition_steps)


class MergedSensorCheck:
    """Receives all records in file order, then all in time order. `keys` may grow during the first pass."""

    def __init__(self, keys: Sequence[SeriesKey]) -> None:
        self._keys = keys
        self._by_file, self._by_time = _StepStatistics(), _StepStatistics()

    def add_in_file_order(self, records: Records) -> None:
        self._by_file.update(records, len(self._keys))

    def add_in_time_order(self, records: Records) -> None:
        is_reordered: BoolArray = self._find_reordered_series().take(records["series"])
        self._by_time.update(records.compress(is_reordered), len(self._keys))

    def check_series(self, has_unzoned_times: bool) -> list[str]:
        """Raise ValueError if a series has the values of several sensors. Return notes on conflicts."""
        by_file = self._by_file.get_table(len(self._keys))
        is_reordered, sorted_table = self._find_reordered_series(), self._by_time.get_table(len(self._keys))
        by_time: dict[str, Float64Array] = {
            name: np.where(is_reordered, sorted_table[name], by_file[name]) for name in by_file
        }
        count, backward_count = by_file["count"], by_file["backward_count"]
        conflict_count = by_time["conflict_count"]

        reversal_count = np.minimum(backward_count, count - backward_count)
        has_long_runs = _MIN_STEPS_PER_REVERSAL * (reversal_count - 1) <= count
        value_range = by_file["max_value"] - by_file["min_value"]
        is_sorted_by_value = by_file["variation"] <= _MAX_MONOTONIC_VARIATION_RATIO * value_range
        is_rougher_by_time = ~is_sorted_by_value & (
            by_time["variation"] > _ROUGHNESS_RATIO * by_file["variation"]
        )
        has_new_conflicts = conflict_count - by_file["conflict_count"] > _MIN_CONFLICT_FRACTION * count
        is_concatenated = has_long_runs & (is_rougher_by_time | has_new_conflicts)
        # With times rounded to the minute, one sensor varies no more within a time than between two.
        is_interleaved = (conflict_count > _MIN_CONFLICT_FRACTION * count) & (
            by_time["conflict_variation"] * by_time["transition_count"]
            > _ROUGHNESS_RATIO * by_time["transition_variation"] * conflict_count
        )
        zone_hint = " If the times are local, name their zone with --timezone." if has_unzoned_times else ""
        if (is_merged := (is_concatenated | is_interleaved) & (count >= _MIN_STEP_COUNT)).any():
            raise ValueError(
                f"{self._describe_first(is_merged)} has different sets of values for the same period, as if "
                "from several sensors. Name the column that distinguishes them with --node-column, "
                f"or give each sensor's file as a separate argument, without --node.{zone_hint}"
            )
        is_ascending = _MIN_STEPS_PER_BACKWARD_STEP * backward_count <= count
        rewind_times = by_file["rewind_time"][(by_file["rewind_time"] > 0) & is_ascending]
        window_hours = (rewind_times / HOUR_SECONDS - _CLOCK_CHANGE_START_HOUR) % 24
        night_times = rewind_times[window_hours < _CLOCK_CHANGE_WINDOW_HOURS]
        if has_unzoned_times and len(night_times):
            time = format_iso_time(night_times[0]).removesuffix("Z")
            return [f"time runs backwards to {time}, as it does when the clocks change.{zone_hint}"]
        if conflict_count.any():
            return [
                f"{int(conflict_count.sum()):,} values share their time with another value of their series, "
                f"for example in {self._describe_first(conflict_count > 0)}.{zone_hint}"
            ]
        return []

    def _find_reordered_series(self) -> BoolArray:
        """Return True for each series whose rows jump against their direction by more than a clock change."""
        table = self._by_file.get_table(len(self._keys))
        is_descending = 2 * table["backward_count"] > table["count"]
        jump = np.where(is_descending, table["max_time_step"], -table["min_time_step"])
        return jump > np.minimum(HOUR_SECONDS, (table["max_time"] - table["min_time"]) / 2)

    def _describe_first(self, mask: BoolArray) -> str:
        _, node, quantity = self._keys[int(mask.argmax())]
        return f"{quote_text(quantity)} of node {quote_text(node)}"
