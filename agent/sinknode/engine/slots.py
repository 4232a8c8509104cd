"""Conversion between times and slot numbers."""

import msgspec
import numpy as np

from sinknode.types import Float64Array, IndexArray

_MICROSECONDS_PER_SECOND = 1_000_000


class SlotTimeline(msgspec.Struct):
    """Slots start at multiples of the period. Their numbers stay consecutive when the clock is stepped.

    The arithmetic is in whole microseconds, because 0.3 // 0.1 is 2.
    """

    period: float
    shift: int = 0
    """What clock steps have added to the slot numbers."""

    def get_slot(self, time: float) -> int:
        period = round(self.period * _MICROSECONDS_PER_SECOND)
        return round(time * _MICROSECONDS_PER_SECOND) // period + self.shift

    def get_slots(self, times: Float64Array) -> IndexArray:
        period = round(self.period * _MICROSECONDS_PER_SECOND)
        return np.rint(times * _MICROSECONDS_PER_SECOND).astype(np.intp) // period + self.shift

    def get_start(self, slot: int) -> float:
        return (slot - self.shift) * round(self.period * _MICROSECONDS_PER_SECOND) / _MICROSECONDS_PER_SECOND
