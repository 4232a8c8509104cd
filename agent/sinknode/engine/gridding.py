"""The engine's gridding, for tools that need a whole trace as arrays."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sinknode.engine.registry import create_series_rows
from sinknode.engine.settings import MAX_ABSOLUTE_VALUE
from sinknode.engine.slot_values import select_slot_values
from sinknode.engine.slots import SlotTimeline
from sinknode.engine.value_buffer import ValueColumns
from sinknode.errors import InputError
from sinknode.records import Reading, ReadingBatch
from sinknode.types import Float64Array

MAX_CELL_COUNT = 200_000_000
_CHUNK_CELL_COUNT = 1 << 20


class Grid(NamedTuple):
    start: float
    """The start time of the first slot."""
    nodes: list[str]
    """Sorted."""
    values: dict[str, Float64Array]
    """By quantity, in order of first appearance: (slots, nodes), NaN where there is no finite reading."""


def grid_readings(readings: Iterable[Reading], period: float) -> Grid:
    """Reduce `readings`, in any order, to the one value per slot and series that the pipeline would get."""
    batch, timeline = ReadingBatch.from_readings(readings), SlotTimeline(period)
    is_valid = np.abs(batch.values) <= MAX_ABSOLUTE_VALUE
    if not is_valid.any():
        raise InputError("the trace holds no readings")
    keys = {index: batch.series[index] for index in np.unique(batch.series_indices[is_valid]).tolist()}
    nodes = {node: index for index, node in enumerate(sorted({node for _, node, _ in keys.values()}))}
    quantities = list(dict.fromkeys(quantity for _, _, quantity in keys.values()))
    rows = np.zeros(len(batch.series), np.intp)
    rows[list(keys)] = [
        quantities.index(quantity) * len(nodes) + nodes[node] for _, node, quantity in keys.values()
    ]
    columns = ValueColumns.from_times(timeline, rows[batch.series_indices], batch.times, batch.values)
    columns = columns[is_valid].sort_unique(Counter())

    first_slot, stop_slot = int(columns.slots[0]), int(columns.slots[-1]) + 1
    slot_count, series = stop_slot - first_slot, create_series_rows(len(quantities) * len(nodes))
    if slot_count * len(series) > MAX_CELL_COUNT:
        raise InputError(
            f"{slot_count:,} slots of {len(nodes):,} nodes are over the limit of {MAX_CELL_COUNT:,} values; "
            "use a part of the trace, or a longer --period"
        )
    grids = np.empty((len(quantities), slot_count, len(nodes)))
    chunk_size = max(_CHUNK_CELL_COUNT // len(series), 1)
    for offset in range(0, slot_count, chunk_size):
        slot, count = first_slot + offset, min(chunk_size, slot_count - offset)
        chunk = select_slot_values(
            columns.select_slots(slot, slot + count), slot, count, series, on_change=False
        )
        grids[:, offset : offset + count] = chunk.value.reshape(count, len(quantities), -1).swapaxes(0, 1)
    return Grid(timeline.get_start(first_slot), list(nodes), dict(zip(quantities, grids, strict=True)))
