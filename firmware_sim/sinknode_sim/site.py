"""A deployment as grids: a row per slot, a column per node, NaN where nothing arrived."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sinknode.engine.gridding import grid_readings
from sinknode.engine.slots import SlotTimeline
from sinknode.names import normalize_name
from sinknode.records import Reading
from sinknode.types import Float64Array, Locations


@dataclass(frozen=True)
class SiteDataset:
    period: float
    start: float
    nodes: list[str]
    grids: dict[str, Float64Array]
    locations: Locations = field(default_factory=dict)

    @classmethod
    def from_readings(
        cls, readings: Iterable[Reading], period: float, locations: Locations | None = None
    ) -> Self:
        """Grid `readings` as the engine does, with the median of each slot and series."""
        grid = grid_readings(readings, period)
        return cls(period, grid.start, grid.nodes, grid.values, locations or {})

    @property
    def slot_count(self) -> int:
        return len(next(iter(self.grids.values())))

    @property
    def coordinates(self) -> Float64Array:
        """Each node's x and y, NaN where unknown."""
        return np.array(
            [self.locations.get(normalize_name(node), (np.nan, np.nan)) for node in self.nodes], float
        )

    def get_slot_time(self, slot_index: int) -> float:
        """Return the start of row `slot_index`, in seconds since the epoch."""
        return self.start + slot_index * self.period

    def find_cell(self, time: float, node: str) -> tuple[int, int] | None:
        """Return the row and column of a reading, or None if it lies outside the grids."""
        row = SlotTimeline(self.period).get_slot(time - self.start)
        column = self._column_indices.get(node)
        return (row, column) if column is not None and 0 <= row < self.slot_count else None

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    def slice_slots(self, start: int, stop: int | None = None) -> Self:
        grids = {quantity: grid[start:stop] for quantity, grid in self.grids.items()}
        return replace(self, start=self.get_slot_time(start), grids=grids)

    def rank_nodes_by_reading_count(self) -> list[int]:
        """Return the node indices in descending order of reading count."""
        counts = np.sum([np.isfinite(grid).sum(axis=0) for grid in self.grids.values()], axis=0)
        return sorted(range(len(self.nodes)), key=lambda index: -int(counts[index]))

    def select_nodes(self, node_indices: Iterable[int]) -> Self:
        columns = list(node_indices)
        grids = {quantity: grid[:, columns] for quantity, grid in self.grids.items()}
        return replace(self, nodes=[self.nodes[column] for column in columns], grids=grids)

    def select_quantities(self, *quantities: str) -> Self:
        return replace(self, grids={quantity: self.grids[quantity] for quantity in quantities})

    def iter_readings(self) -> Iterator[Reading]:
        """Yield a reading for each slot and node that has a value, in time order."""
        for slot_index, rows in enumerate(zip(*self.grids.values(), strict=True)):
            time = self.get_slot_time(slot_index)
            for node, cells in zip(self.nodes, np.transpose(rows).tolist(), strict=True):
                pairs = zip(self.grids, cells, strict=True)
                if values := {quantity: value for quantity, value in pairs if not math.isnan(value)}:
                    yield Reading(time, node, values)
