"""Detection of a cycle that stops, such as a compressor that no longer switches on.

A phase is a run of slots on one side of the series' mean. A cycle has stopped when a phase lasts much
longer than any before it and the value has been at rest for half of it. Arrays are (side, series).
"""

import numpy as np

from sinknode.incidents.arrays import ArraySpec, Int32Array, SeriesArrays, count_run_lengths
from sinknode.incidents.context import TrackerContext
from sinknode.times import HOUR_SECONDS
from sinknode.types import BoolArray, Float32Array, Float64Array

_MIN_CYCLE_COUNT = 8  # the history must be this many times the longest cycle
_MIN_HISTORY_DAYS = 2
_MIN_TIMEOUT_SECONDS, _MIN_TIMEOUT_SLOTS = HOUR_SECONDS / 2, 6
_TIMEOUT_FACTOR = 2.0  # times the longest phase
# Phases of many hours follow people or the weather, and vary more than those of a machine.
_LONG_PHASE_SECONDS, _LONG_PHASE_TIMEOUT_FACTOR = 4 * HOUR_SECONDS, 4.0
_GROWTH_PER_STOP = 1.25  # of the longest phase, so that one failure cannot hide the next
_MEMORY_DAYS = 60
_REST_AMPLITUDE_FRACTION = 0.15


class CycleMonitor(SeriesArrays):
    longest_phase: Float32Array
    """In slots."""
    pending_phase: Int32Array
    """The longest phase that has ended since the last update."""
    timeout: Float32Array
    """The phase length, in slots, that counts as a stop."""
    rest_level: Float64Array
    rest_tolerance: Float64Array
    rest_slots: Int32Array
    """Consecutive slots within `rest_tolerance` of `rest_level`."""

    def __init__(self, context: TrackerContext, day_slots: int) -> None:
        super().__init__(
            {
                "longest_phase": ArraySpec(0, (2,)),
                "pending_phase": ArraySpec(0, (2,), np.int32),
                "timeout": ArraySpec(np.inf, (2,)),
                "rest_level": ArraySpec(np.nan, (), np.float64),
                "rest_tolerance": ArraySpec(np.nan, (), np.float64),
                "rest_slots": ArraySpec(0, (), np.int32),
            }
        )
        self._day_slots = day_slots
        self._min_timeout_slots = context.to_slot_count(_MIN_TIMEOUT_SECONDS, _MIN_TIMEOUT_SLOTS)
        self._long_phase_slots = context.to_slot_count(_LONG_PHASE_SECONDS)

    def detect_stops(
        self, values: Float64Array, phase_slots: Int32Array, initial_phase_slots: Int32Array
    ) -> BoolArray:
        """`phase_slots` is (slots, side, series): the length of the current phase, 0 on the other side."""
        ended_phases = np.concatenate([initial_phase_slots[None], phase_slots[:-1]])
        ended_phases *= phase_slots == 0
        np.maximum(self.pending_phase, ended_phases.max(axis=0), out=self.pending_phase)
        rest_slots = count_run_lengths(
            np.abs(values - self.rest_level) <= self.rest_tolerance, self.rest_slots
        )
        self.rest_slots[:] = rest_slots[-1]
        return np.asarray((phase_slots > self.timeout) & (2 * rest_slots[:, None] >= phase_slots))

    def update(
        self,
        values: Float32Array,
        phase_slots: Int32Array,
        amplitude: Float64Array,
        age_slots: Int32Array,
        has_breached: BoolArray,
    ) -> None:
        """`values` is (slots, series). `amplitude` is the normal range's width; NaN disables detection."""
        self.rest_tolerance = _REST_AMPLITUDE_FRACTION * amplitude
        has_moved = self.rest_slots < len(values)
        is_near_latest = np.abs(values[::-1] - values[-1]) <= self.rest_tolerance
        trailing_slots = np.logical_and.accumulate(is_near_latest).sum(axis=0, dtype=np.int32)
        self.rest_slots = np.where(has_moved, trailing_slots, self.rest_slots)
        self.rest_level = np.where(has_moved, values[-1], self.rest_level)

        # A phase that has timed out while the value kept moving shows that the series drifts.
        is_drifting = (phase_slots > self.timeout) & (2 * self.rest_slots < phase_slots)
        phase = np.maximum(self.pending_phase, phase_slots * is_drifting)
        was_stop = has_breached & (phase > self.timeout)
        phase = np.where(was_stop, _GROWTH_PER_STOP * self.longest_phase * ~is_drifting, phase)
        decay = 1 - len(values) / (_MEMORY_DAYS * self._day_slots)
        self.longest_phase[:] = np.maximum(decay * self.longest_phase, phase)
        self.pending_phase.fill(0)

        # The current phase is no evidence of a cycle, however long it lasts.
        cycle_history_slots = age_slots - phase_slots.max(axis=0) * ~has_breached.any(axis=0)
        is_cyclic = (
            (cycle_history_slots >= _MIN_CYCLE_COUNT * self.longest_phase.sum(axis=0))
            & (age_slots >= _MIN_HISTORY_DAYS * self._day_slots)
            & (self.longest_phase.min(axis=0) > 0)
            & (amplitude > 0)
        )
        is_long = self.longest_phase > self._long_phase_slots
        timeout = self.longest_phase * np.where(is_long, _LONG_PHASE_TIMEOUT_FACTOR, _TIMEOUT_FACTOR)
        self.timeout[:] = np.where(is_cyclic, np.maximum(timeout, self._min_timeout_slots), np.inf)
