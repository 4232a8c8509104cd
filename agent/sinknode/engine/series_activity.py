"""What follows from when each series last reported: held values, which rows are output, and retirement."""

import numpy as np

from sinknode.engine.forward_fill import ForwardFill
from sinknode.engine.registry import SeriesRegistry
from sinknode.engine.slot_rows import SlotRows
from sinknode.engine.slot_values import SlotValues
from sinknode.engine.slots import SlotTimeline
from sinknode.pipeline import MAX_ESTIMATE_AGE_SLOTS
from sinknode.records import Quality
from sinknode.row_table import RecordArray
from sinknode.times import DAY_SECONDS
from sinknode.types import BoolArray, Float64Array, IndexArray

ESTABLISHED_REPORT_COUNT = 2
"""A series reported in fewer slots may be spurious: it is not held, filled or output as missing."""
_RETIREMENT_SECONDS = 30 * DAY_SECONDS
_RETIREMENT_FACTOR = 2  # times the longest that a value is estimated or held
_MIN_RETIREMENT_SLOTS = _RETIREMENT_FACTOR * MAX_ESTIMATE_AGE_SLOTS
_MIN_SUPERSEDED_IDLE_SLOTS, _SUPERSEDING_SERIES_COUNT = 32, 32

# The quality of a held value, by the quality of the reading that it repeats.
_HELD_QUALITY = np.arange(len(Quality), dtype=np.uint8)
_HELD_QUALITY[[Quality.REPLACED, Quality.REJECTED]] = Quality.FILLED, Quality.MISSING


class SeriesActivity:
    """The report history of each series through the slots of `slot_values`, starting from `series`."""

    def __init__(self, series: RecordArray, first_slot: int, slot_values: SlotValues) -> None:
        self._series, self._slot_values = series, slot_values
        self._slots = first_slot + np.arange(len(slot_values.value))[:, None]
        self._is_reported = ~np.isnan(slot_values.time)
        self._fill = ForwardFill(self._is_reported)
        self._report_count = series["report_count"] + self._is_reported.cumsum(axis=0)
        self._last_slot = self._fill.apply(series["last_slot"], self._slots)
        self._last_time = self._fill.apply(series["last_time"], slot_values.time)
        self.last_value: Float64Array = self._fill.apply(series["last_value"], slot_values.newest)
        """(1 + slots, series): the newest reading before each slot."""

    def get_held_mask(self, heartbeat_slots: float, limit_rows: set[int]) -> BoolArray:
        """Return True where a series has no report, and one no older than `heartbeat_slots` to repeat.

        The series at `limit_rows` are held from their first report, so that a limit's duration can elapse.
        """
        is_recent = self._slots - self._last_slot[1:] <= heartbeat_slots
        is_established = self._report_count >= ESTABLISHED_REPORT_COUNT
        is_established[:, list(limit_rows)] = True
        mask: BoolArray = ~self._is_reported & is_established & is_recent & ~np.isnan(self.last_value[1:])
        return mask

    def fill_held_values(self, is_held: BoolArray) -> Float64Array:
        return np.where(is_held, self.last_value[1:], self._slot_values.value)

    def get_unchanged_mask(self) -> BoolArray:
        """Return True where a modelled series has a reading that equals its previous one."""
        mask: BoolArray = (self._slot_values.value == self.last_value[:-1]) & ~self._series["is_passthrough"]
        return mask

    def repeat_outputs(self, rows: SlotRows, is_repeat: BoolArray) -> None:
        """Give each held or unchanged cell the output of the reading that it repeats, faulty or not."""
        is_reported = self._is_reported[: len(rows.slots)]
        fill, is_held = ForwardFill(is_reported & ~is_repeat), is_repeat & ~is_reported
        for array, column in (
            (rows.value, "held_value"),
            (rows.margin, "held_margin"),
            (rows.quality, "held_quality"),
        ):
            history = fill.apply(self._series[column], array)
            self._series[column] = history[-1]
            np.copyto(array, history[1:], where=is_repeat)
        rows.quality[is_held] = _HELD_QUALITY[rows.quality[is_held]]
        np.copyto(rows.raw, rows.value, where=is_held & np.isnan(rows.margin))
        rows.fault_probability[is_repeat], rows.is_held = np.nan, is_held

    def select_output_rows(self, rows: SlotRows, timeline: SlotTimeline, node_periods: Float64Array) -> None:
        """Set `rows.is_output`. `node_periods` has the period of each series' node.

        A run of missing values has one row. A node that is slower than the slots has no rows between the
        slots in which its readings are due.
        """
        slot_count = len(rows.slots)
        is_due: BoolArray = self._report_count[:slot_count] >= ESTABLISHED_REPORT_COUNT
        if (is_slower := node_periods > timeline.period).any():
            starts = timeline.get_start(int(rows.slots[0])) + timeline.period * np.arange(slot_count)[:, None]
            # The microsecond assigns a reading that is due on a boundary to the later slot.
            ages = starts - self._last_time[1 : 1 + slot_count] - 1e-6
            is_between: BoolArray = ages // node_periods == (ages + timeline.period) // node_periods
            is_due &= ~(is_slower & is_between) | self._is_reported[:slot_count]
        is_missing = rows.quality == Quality.MISSING
        was_missing = ForwardFill(is_due).apply(self._series["was_missing"], is_missing)
        self._series["was_missing"] = was_missing[-1]
        is_repeatedly_missing: BoolArray = is_missing & was_missing[:-1]
        has_raw: BoolArray = ~np.isnan(rows.raw)
        rows.is_output = has_raw | (is_due & ~is_repeatedly_missing)

    def commit_slots(self, slot_count: int) -> None:
        """Write the state after the first `slot_count` slots to the series table."""
        self._series["report_count"] = self._report_count[slot_count - 1]
        self._series["last_slot"] = self._last_slot[slot_count]
        self._series["last_time"] = self._last_time[slot_count]
        self._series["last_value"] = self.last_value[slot_count]


def record_delayed_reading(series: RecordArray, row: int, time: float, rows: SlotRows, index: int) -> None:
    """Update `series[row]` for the reading that was put in the cell (`index`, `row`) of `rows`."""
    record = series[row]
    record["report_count"] += 1
    if rows.slots[index] > record["last_slot"]:
        record["last_slot"], record["last_time"] = rows.slots[index], time
        record["last_value"], record["held_value"] = rows.raw[index, row], rows.value[index, row]
        record["held_margin"], record["held_quality"] = np.nan, rows.quality[index, row]


def compute_retirement_slots(period: Float64Array | float) -> Float64Array:
    """Return the idle slots after which an established periodic series is retired."""
    return np.asarray(np.maximum(_MIN_RETIREMENT_SLOTS, _RETIREMENT_SECONDS / period))


def find_retired_series(
    registry: SeriesRegistry, slot: int, period: float, heartbeat_slots: float | None
) -> tuple[IndexArray, IndexArray]:
    """Return the rows of the series that have timed out at `slot`, and of those that newer ones supersede.

    A series is superseded, as when device ids rotate, if it has been idle for longer than it was active and
    many series have appeared since. An outage adds no series, so it supersedes none.
    """
    series = registry.series
    first_slots: Float64Array = series["first_slot"]
    last_slots: Float64Array = series["last_slot"]
    idle_slots: Float64Array = slot - last_slots
    is_established: BoolArray = series["report_count"] >= ESTABLISHED_REPORT_COUNT
    long_timeout = float(compute_retirement_slots(period))
    hold_timeout = _RETIREMENT_FACTOR * (heartbeat_slots or 0)
    timeouts = max(long_timeout, hold_timeout), max(_MIN_RETIREMENT_SLOTS, min(hold_timeout, long_timeout))

    is_silent: BoolArray = registry.nodes["incident"][series["node"]] >= 0
    if heartbeat_slots is None:
        is_silent |= ~is_established
    is_allocated: BoolArray = ~np.isnan(first_slots)
    sorted_slots: Float64Array = np.sort(first_slots[is_allocated])
    older_counts: IndexArray = sorted_slots.searchsorted(last_slots, "right")
    has_successors: BoolArray = older_counts <= len(sorted_slots) - _SUPERSEDING_SERIES_COUNT
    min_idle_slots: Float64Array = np.maximum(last_slots - first_slots, _MIN_SUPERSEDED_IDLE_SLOTS)
    is_idle: BoolArray = idle_slots > min_idle_slots
    is_superseded = is_silent & is_idle & has_successors
    is_expired: BoolArray = idle_slots > np.where(is_established, *timeouts)
    return np.flatnonzero(is_expired), np.flatnonzero(is_superseded)
