"""Received values, as columns, until their slots have been through the pipeline."""

from collections import Counter
from typing import Self

import msgspec
import numpy as np

from sinknode.engine import drops
from sinknode.engine.slots import SlotTimeline
from sinknode.records import Reading
from sinknode.types import BoolArray, Float64Array, IndexArray

MAX_VALUES_PER_SLOT = 1_000_000
_MIN_UNSORTED_CAPACITY = 1 << 16
# Of the sorted values: the unsorted ones that cause a sort, and the least that are merged at once.
_MAX_UNSORTED_FRACTION, _MIN_MERGED_FRACTION = 1 / 4, 1 / 16


class ValueColumns(msgspec.Struct):
    """One element per received value."""

    slots: IndexArray
    rows: IndexArray
    """The row of each value's series."""
    times: Float64Array
    values: Float64Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: slice | BoolArray | IndexArray) -> ValueColumns:
        return ValueColumns(*(column[selection] for column in msgspec.structs.astuple(self)))

    def __add__(self, other: ValueColumns) -> ValueColumns:
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return ValueColumns(*map(np.concatenate, pairs))

    @classmethod
    def from_lists(cls, slots: list[int], rows: list[int], times: list[float], values: list[float]) -> Self:
        indices = np.array(slots, np.intp), np.array(rows, np.intp)
        return cls(*indices, np.array(times, np.float64), np.array(values, np.float64))

    @classmethod
    def from_times(
        cls, timeline: SlotTimeline, rows: IndexArray, times: Float64Array, values: Float64Array
    ) -> Self:
        return cls(timeline.get_slots(times), rows, times, values)

    def select_slots(self, first_slot: int, stop_slot: int) -> ValueColumns:
        """Return a view of the slots from `first_slot` up to `stop_slot`. The columns must be sorted."""
        return self[slice(*self.slots.searchsorted((first_slot, stop_slot)))]

    def sort_unique(self, drop_counts: Counter[str]) -> ValueColumns:
        """Sort by slot, row and time, stably, and drop and count repeats of a row, time and value."""
        columns = self[np.lexsort((self.times, self.rows, self.slots))]
        is_repeat = np.zeros(len(columns), np.bool_)
        is_repeat[1:] = (columns.times[1:] == columns.times[:-1]) & (columns.rows[1:] == columns.rows[:-1])
        if is_repeat.any():
            bits = columns.values.view(np.int64)
            is_repeat[1:] &= bits[1:] == bits[:-1]
        return columns.drop_values(is_repeat, drops.DUPLICATE, drop_counts)

    def drop_values(self, mask: BoolArray, cause: str, drop_counts: Counter[str]) -> ValueColumns:
        if not mask.any():
            return self
        drop_counts[cause] += int(np.count_nonzero(mask))
        return self[~mask]


class ValueBuffer:
    """Appending a reading costs a few list operations; sorting waits until the values are read."""

    def __init__(self, drop_counts: Counter[str], columns: ValueColumns | None = None) -> None:
        self._drop_counts = drop_counts
        self._sorted = ValueColumns.from_lists([], [], [], []) if columns is None else columns
        self._unsorted: tuple[list[int], list[int], list[float], list[float]] = ([], [], [], [])

    def append_reading(self, slot: int, rows: list[int], reading: Reading) -> None:
        slots, unsorted_rows, times, values = self._unsorted
        slots += [slot] * len(rows)
        unsorted_rows += rows
        times += [reading.time] * len(rows)
        values += reading.values.values()
        if len(values) > _MIN_UNSORTED_CAPACITY and len(values) > int(
            _MAX_UNSORTED_FRACTION * len(self._sorted)
        ):
            self.get_values()

    def append_columns(self, columns: ValueColumns) -> None:
        if len(columns) < int(_MIN_MERGED_FRACTION * len(self._sorted)):
            # Sorting the whole buffer for each of many small parts would take quadratic time.
            slots, rows, times, values = self._unsorted
            slots += columns.slots.tolist()
            rows += columns.rows.tolist()
            times += columns.times.tolist()
            values += columns.values.tolist()
        else:
            self._merge_columns(self._take_unsorted() + columns)

    def get_values(self) -> ValueColumns:
        """Return all values, sorted by slot, row and time."""
        if self._unsorted[0]:
            self._merge_columns(self._take_unsorted())
        return self._sorted

    def take_slots_through(self, last_slot: int) -> ValueColumns:
        columns = self.get_values()
        count = int(columns.slots.searchsorted(last_slot, "right"))
        self._sorted = columns[count:]
        return columns[:count]

    def take_rows(self, rows: list[int]) -> ValueColumns:
        columns = self.get_values()
        is_taken = np.isin(columns.rows, rows)
        self._sorted = columns[~is_taken]
        return columns[is_taken]

    def _take_unsorted(self) -> ValueColumns:
        unsorted, self._unsorted = self._unsorted, ([], [], [], [])
        return ValueColumns.from_lists(*unsorted)

    def _merge_columns(self, new_columns: ValueColumns) -> None:
        columns = (self._sorted + new_columns).sort_unique(self._drop_counts)
        if len(columns) > MAX_VALUES_PER_SLOT:
            columns = columns.drop_values(_get_overflow_mask(columns), drops.SLOT_LIMIT, self._drop_counts)
        self._sorted = columns


def _get_overflow_mask(columns: ValueColumns) -> BoolArray:
    """Return True for the values after a slot's earliest MAX_VALUES_PER_SLOT, except each series' first."""
    is_overflow = np.empty(len(columns), np.bool_)
    rank_in_slot = np.arange(len(columns)) - columns.slots.searchsorted(columns.slots)
    is_overflow[np.lexsort((columns.times, columns.slots))] = rank_in_slot >= MAX_VALUES_PER_SLOT
    is_overflow[0] = False
    is_overflow[1:] &= (columns.rows[1:] == columns.rows[:-1]) & (columns.slots[1:] == columns.slots[:-1])
    return is_overflow
