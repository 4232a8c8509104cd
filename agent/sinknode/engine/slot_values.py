"""Selects one reading per slot and series. The selected value is always one that was received."""

from typing import NamedTuple

import numpy as np

from sinknode.engine.value_buffer import ValueColumns
from sinknode.row_table import RecordArray
from sinknode.types import BoolArray, Float64Array, IndexArray

_MIN_SCATTER_READING_COUNT = 8
_EXCURSION_STEP_COUNT = 10
"""An excursion departs by more than this many of its series' typical steps."""


class CellExtremes(NamedTuple):
    """The lowest and highest valid readings of the cells that have several readings."""

    cells: IndexArray
    """Flat indices into (slots, series), ascending."""
    low: Float64Array
    high: Float64Array
    scatter: Float64Array
    """Substitutes for the series' typical step until the model knows it."""


class SlotValues(NamedTuple):
    """Arrays of (slots, series). NaN is no reading."""

    value: Float64Array
    newest: Float64Array
    """The newest valid reading; NaN if a later one was reported as missing."""
    time: Float64Array
    """Of the newest report; NaN if there was none, not even of a missing value."""
    extremes: CellExtremes | None


def select_slot_values(
    columns: ValueColumns, first_slot: int, slot_count: int, series: RecordArray, *, on_change: bool
) -> SlotValues:
    """Grid the sorted `columns`, all of which lie in the `slot_count` slots from `first_slot`.

    Of several readings in a cell, a periodic series takes the median one. A passed-through or on-change
    series takes the newest. A reading outside the valid range is taken only if the cell has no valid one.
    """
    cells = (columns.slots - first_slot) * len(series) + columns.rows
    newest, time = np.full((2, slot_count, len(series)), np.nan)
    newest.put(cells, columns.values)
    time.put(cells, columns.times)
    is_shared = np.zeros(len(cells), np.bool_)
    is_shared[1:] = cells[1:] == cells[:-1]
    if not is_shared.any():
        return SlotValues(newest, newest, time, None)

    is_shared[:-1] |= is_shared[1:]
    cells, rows, values = cells[is_shared], columns.rows[is_shared], columns.values[is_shared]
    is_valid = (values >= series["low"][rows]) & (values <= series["high"][rows])
    value = newest.copy()
    for mask in (~np.isnan(values), is_valid):
        value.put(cells[mask], values[mask])
    newest = np.where(np.isnan(newest), np.nan, value)

    cells, values = cells[is_valid], values[is_valid]
    values = values[np.lexsort((values, cells))]
    cells, starts, counts = np.unique(cells, return_index=True, return_counts=True)
    rows = np.asarray(cells % len(series), np.intp)
    if not on_change:
        lower: Float64Array = values[starts + (counts - 1) // 2]
        upper: Float64Array = values[starts + counts // 2]
        last: Float64Array = value.take(cells)
        median: Float64Array = np.where(last <= lower, lower, upper)
        is_modelled: BoolArray = ~series["is_passthrough"][rows]
        value.put(cells[is_modelled], median[is_modelled])
    # An inertial quantity cannot jump, so its single most extreme reading is no evidence of an excursion.
    trim_counts: IndexArray = series["is_inertial"][rows] * (counts > 1).astype(np.intp)
    lasts: IndexArray = starts + counts - 1
    low, high = values[starts + trim_counts], values[lasts - trim_counts]
    # The distance from the median to the nearer quartile. An on-change source sends no noise.
    ranks: IndexArray = np.outer([1, 2, 3], counts - 1) // 4
    quartiles: Float64Array = values[starts + ranks]
    scatter: Float64Array = np.diff(quartiles, axis=0).min(axis=0)
    scatter[counts < _MIN_SCATTER_READING_COUNT] = np.inf
    return SlotValues(value, newest, time, CellExtremes(cells, low, high, 0 * low if on_change else scatter))


def find_excursions(
    slot_values: SlotValues, previous: Float64Array, step_scale: Float64Array, series: RecordArray
) -> tuple[IndexArray, Float64Array]:
    """Return the flat cell indices and the peaks of the excursions that begin and end within one slot.

    `previous` is the newest reading before each slot, and `step_scale` the typical step (NaN if unknown).
    Only the slots of `step_scale` are searched. For a passed-through switch, any change is an excursion.
    """
    if slot_values.extremes is None:
        return np.empty(0, np.intp), np.empty(0)
    cells: IndexArray = slot_values.extremes.cells[slot_values.extremes.cells < step_scale.size]
    low, high, scatter = (column[: len(cells)] for column in slot_values.extremes[1:])
    visible = np.stack([array.take(cells) for array in (slot_values.value, slot_values.newest, previous)])
    rise, fall = high - np.fmax.reduce(visible), np.fmin.reduce(visible) - low
    scale = step_scale.take(cells)
    threshold: Float64Array = np.where(np.isnan(scale), scatter, scale) * _EXCURSION_STEP_COUNT
    is_passthrough: BoolArray = series["is_passthrough"][cells % len(series)]
    threshold[is_passthrough] = np.inf
    threshold[is_passthrough & (low == 0) & (high == 1)] = 0
    is_excursion = np.maximum(rise, fall) > threshold
    return cells[is_excursion], np.where(rise >= fall, high, low)[is_excursion]


def get_out_of_range_mask(values: Float64Array, series: RecordArray) -> BoolArray:
    mask: BoolArray = (values < series["low"]) | (values > series["high"])
    return mask
