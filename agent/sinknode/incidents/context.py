"""The inputs that all incident trackers share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from sinknode.incidents.rules import AlertRules
from sinknode.records import SignalKind
from sinknode.types import BoolArray, Float64Array

NeighborLookup = Callable[[int], list[int]]


class SeriesInfo(msgspec.Struct, frozen=True, array_like=True):
    node: str
    quantity: str
    unit: str | None = None
    kind: SignalKind | None = None
    is_passthrough: bool = False


class SlotEvidence(NamedTuple):
    """Readings and model outputs of consecutive slots. Arrays are (slots, series)."""

    raw: Float64Array
    """Readings, including faulty and held ones; NaN where there is none."""
    lookahead_values: Float64Array
    """(slots, lookahead, series): the in-range readings of the following slots, not yet classified."""
    extremes: Float64Array
    """(slots, 2 or 0, series): the lowest and highest valid reading where a slot has several, else NaN."""
    is_held: BoolArray
    is_faulty: BoolArray
    is_suspect: BoolArray
    is_checked: BoolArray
    expected: Float64Array
    step_scale: Float64Array
    onset_probability: Float64Array
    event_probability: Float64Array

    def slice_slots(self, start: int, stop: int) -> SlotEvidence:
        return SlotEvidence._make(array[start:stop] for array in self)


@dataclass
class TrackerContext:
    """Trackers work in slot time, which is the slot number times `period`."""

    period: float
    rules: AlertRules
    series: list[SeriesInfo | None] = field(default_factory=list)
    time_offset: float = 0.0
    """Seconds from slot time to clock time; it changes when the clock steps."""

    def get_series(self, index: int) -> SeriesInfo:
        series = self.series[index]
        assert series is not None
        return series

    def to_slot_count(self, seconds: float, min_count: int = 1) -> int:
        return max(min_count, math.ceil(seconds / self.period))

    def get_decision_time(self, slot: int, evidence: SlotEvidence) -> float:
        """Return the end of the newest slot that the decision on `slot` uses."""
        return float((slot + 1 + evidence.lookahead_values.shape[1]) * self.period)

    def format_time(self, time: float, now: float) -> str:
        return self.rules.format_time(time + self.time_offset, now + self.time_offset)
