"""The values of one node outside a group: before admission, or between two groups."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from sinknode.engine import drops
from sinknode.engine.forward_fill import ForwardFill
from sinknode.engine.registry import build_series_index, configure_series, create_series_rows
from sinknode.engine.settings import SourceSettings
from sinknode.engine.slot_rows import CleanSlotBuilder, SlotRows
from sinknode.engine.slot_values import find_excursions, get_out_of_range_mask, select_slot_values
from sinknode.engine.slots import SlotTimeline
from sinknode.engine.value_buffer import ValueColumns
from sinknode.records import CleanSlot
from sinknode.types import BoolArray, Float64Array, IndexArray


class NodeValues(NamedTuple):
    source: str
    node: str
    quantities: list[str]
    """The first is the one whose gaps give the node's period."""
    quantity_indices: IndexArray
    times: Float64Array
    values: Float64Array

    def select_values(self, mask: BoolArray) -> NodeValues:
        return self._replace(
            quantity_indices=self.quantity_indices[mask], times=self.times[mask], values=self.values[mask]
        )

    def to_columns(self, timeline: SlotTimeline, rows: IndexArray) -> ValueColumns:
        """`rows` has the series row of each of `quantities`."""
        return ValueColumns.from_times(timeline, rows[self.quantity_indices], self.times, self.values)


def build_unchecked_slots(
    node_values: NodeValues, period: float, source: SourceSettings, drop_counts: Counter[str]
) -> list[CleanSlot]:
    """Return the output for values that no pipeline will see. Only their range is checked."""
    if not len(node_values.values):
        return []
    quantities, timeline = node_values.quantities, SlotTimeline(period)
    series = create_series_rows(len(quantities))
    for row, quantity in enumerate(quantities):
        configure_series(series, row, quantity, source)
    columns = node_values.to_columns(timeline, np.arange(len(quantities))).sort_unique(drop_counts)
    # Slots without a value are left out of the grid.
    slots, columns.slots = np.unique(columns.slots, return_inverse=True)
    slot_values = select_slot_values(columns, 0, len(slots), series, on_change=source.on_change)
    raw, is_reported = slot_values.value, ~np.isnan(slot_values.time)
    count_merged_values(columns, raw, drop_counts)

    rows = SlotRows.from_readings(slots, raw, get_out_of_range_mask(raw, series))
    previous = ForwardFill(is_reported).apply(series["last_value"], slot_values.newest)
    rows.set_excursions(*find_excursions(slot_values, previous, np.full(raw.shape, np.nan), series))
    rows.is_output = is_reported
    index = build_series_index({node_values.node: {name: row for row, name in enumerate(quantities)}})
    return [slot for _, slot in CleanSlotBuilder(node_values.source, timeline, index).build_slots(rows)]


def count_merged_values(columns: ValueColumns, selected: Float64Array, drop_counts: Counter[str]) -> None:
    """Count the readings in `columns` beyond the one per cell that `selected` holds."""
    if merged_count := np.count_nonzero(~np.isnan(columns.values)) - np.count_nonzero(~np.isnan(selected)):
        drop_counts[drops.MERGED] += int(merged_count)
