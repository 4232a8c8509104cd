"""The results of the departure detector."""

from typing import NamedTuple

import msgspec

from sinknode.incidents.arrays import SIDE_SIGNS, Int32Array
from sinknode.types import BoolArray, Float64Array


class DepartureBatch(NamedTuple):
    """Arrays are (slots, side, series)."""

    is_breach: BoolArray
    """A level has been held, or a phase has lasted, for longer than the history allows."""
    is_beyond: BoolArray
    """A breach, or a level that would become one if it lasted."""
    is_stop: BoolArray
    phase_slots: Int32Array
    abnormal_slots: Int32Array
    sides: Float64Array
    initial_peak: Float64Array
    """(side, series): `abnormal_peak` before the first slot."""

    def get_abnormal_peak(self, row: int, side: int, index: int) -> float:
        """Return the most extreme value since the series left its normal range, up to `row`."""
        first_row = row + 1 - max(int(self.abnormal_slots[row, side, index]), 1)
        peak = self.sides[max(first_row, 0) : row + 1, side, index].max()
        if first_row < 0:
            peak = max(peak, self.initial_peak[side, index])
        return float(SIDE_SIGNS[side, 0] * peak)


class Breach(msgspec.Struct):
    """What was normal for a series when it breached."""

    direction: int
    baseline: float
    critical_level: float
    longest_phase_seconds: float | None
    """Set if a cycle has stopped."""
