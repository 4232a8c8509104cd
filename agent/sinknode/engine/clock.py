"""Decides which reading times to trust."""

import math

import msgspec

from sinknode.records import Reading
from sinknode.times import DAY_SECONDS

MIN_TIME, MAX_TIME = -5e9, 2e11  # the years 1811 and 8307: every slot in between has a date
MAX_OUTAGE_SECONDS = 367 * DAY_SECONDS
"""A longer jump of the data clock is taken for a wrong date."""
MAX_CONFIRMATION_VALUE_COUNT = 1024
"""This many values in time order confirm any jump."""
_CONFIRMATION_VALUES_PER_SERIES, _CONFIRMATION_BASE_VALUE_COUNT = 3, 20  # a small site needs fewer
MAX_ORDINARY_GAP_FACTOR = 4
"""Times the stride or the period: a gap up to this long is never taken for a wrong date."""


class DataClock(msgspec.Struct):
    """The time according to the readings, which no single node can make jump.

    A reading that is more than `stride` ahead is held. If most nodes follow it, the network was down and the
    clock jumps. If an earlier reading arrives first, the held one was out of order or misdated.
    """

    now: float = -math.inf
    stride: float = 0.0
    """The longest advance, in seconds, that needs no confirmation; 0 until a node is admitted."""
    held_readings: list[Reading] = []
    """In time order."""
    held_counts_by_node: dict[str, int] = {}
    held_value_count: int = 0

    def take_overtaken_readings(self, time: float) -> list[Reading]:
        """Remove and return the held readings that a new one at `time` shows to be early."""
        overtaken = []
        while self.held_readings and self.now < time < self.held_readings[-1].time:
            overtaken.append(self.pop_reading(-1))
        return overtaken[::-1]

    def hold_reading(self, reading: Reading) -> None:
        self.held_readings.append(reading)
        self.held_counts_by_node[reading.node] = self.held_counts_by_node.get(reading.node, 0) + 1
        self.held_value_count += len(reading.values)

    def can_release_reading(self, node_count: int, series_count: int) -> bool:
        """Return whether the clock may move to the first held reading, on a site of the given size."""
        if not self.held_readings:
            return False
        jump = self.held_readings[0].time - self.now
        if jump <= self.stride:
            return True
        if len(self.held_readings) < 2:
            return False
        required_count = _CONFIRMATION_VALUES_PER_SERIES * series_count + _CONFIRMATION_BASE_VALUE_COUNT
        if self.held_value_count >= min(required_count, MAX_CONFIRMATION_VALUE_COUNT):
            return True
        return not self.is_implausible_jump(jump) and len(self.held_counts_by_node) > node_count / 2

    def is_implausible_jump(self, jump: float) -> bool:
        """Until a node is admitted, `now` itself may be wrong, and no jump is implausible."""
        max_jump = max(MAX_OUTAGE_SECONDS, MAX_ORDINARY_GAP_FACTOR * self.stride)
        return self.stride > 0 and max_jump < jump < math.inf

    def pop_reading(self, index: int = 0) -> Reading:
        reading = self.held_readings.pop(index)
        self.held_value_count -= len(reading.values)
        self.held_counts_by_node[reading.node] -= 1
        if not self.held_counts_by_node[reading.node]:
            del self.held_counts_by_node[reading.node]
        return reading


class ClockSkew(msgspec.Struct, frozen=True, gc=False):
    """The start of a consecutive run of late readings from one node, by its clock and by the gateway's."""

    device_time: float
    local_time: float

    def is_constant(self, device_time: float, local_time: float, tolerance: float) -> bool:
        """Return whether the node is still as far behind. A slow clock is, and a backlog is not."""
        return abs((device_time - self.device_time) - (local_time - self.local_time)) <= tolerance
