"""The output rows of consecutive slots: values with their qualities."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from sinknode.engine.registry import SeriesIndex
from sinknode.engine.slot_values import get_out_of_range_mask
from sinknode.engine.slots import SlotTimeline
from sinknode.records import CleanSlot, Quality
from sinknode.row_table import RecordArray
from sinknode.types import BoolArray, Float64Array, IndexArray

# The content of a cell with no row, by array.
_BLANK_CELL = {
    "value": np.float64(np.nan),
    "raw": np.float64(np.nan),
    "margin": np.float64(np.nan),
    "quality": np.uint8(Quality.MISSING),
    "fault_probability": np.float64(np.nan),
    "is_held": np.False_,
    "is_output": np.False_,
}


class SlotRows(msgspec.Struct):
    """Arrays of (slots, series), with the meanings that they have in CleanSlot."""

    slots: IndexArray
    value: Float64Array
    raw: Float64Array
    margin: Float64Array
    quality: NDArray[np.uint8]
    fault_probability: Float64Array
    is_held: BoolArray
    is_output: BoolArray
    """The cell has a row in its CleanSlot."""

    def __getitem__(self, selection: slice) -> SlotRows:
        return SlotRows(*(array[selection] for array in msgspec.structs.astuple(self)))

    @classmethod
    def from_readings(cls, slots: IndexArray, raw: Float64Array, is_faulty: BoolArray) -> Self:
        """Return rows in which each reading is `unchecked`, or `rejected` where `is_faulty`."""
        rows = cls(slots, *(np.full(raw.shape, blank) for blank in _BLANK_CELL.values()))
        rows.raw[:], rows.value[:], rows.is_output[:] = raw, raw, ~np.isnan(raw)
        rows.quality[rows.is_output] = Quality.UNCHECKED
        rows.value[is_faulty], rows.quality[is_faulty] = np.nan, Quality.REJECTED
        return rows

    def set_estimates(self, mask: BoolArray, estimates: Float64Array, margins: Float64Array) -> None:
        """Give the cells of `mask`, which have no value, `estimates` and `margins` (one element each)."""
        self.value[mask], self.margin[mask] = estimates, margins
        self.quality[mask] = np.where(np.isnan(self.raw[mask]), Quality.FILLED, Quality.REPLACED)

    def set_excursions(self, cells: IndexArray, peaks: Float64Array) -> None:
        """Show `peaks`, which the model has not seen, at the flat indices `cells` that are not faulty."""
        is_kept = self.value.take(cells) == self.raw.take(cells)
        cells, peaks = cells[is_kept], peaks[is_kept]
        self.value.put(cells, peaks)
        self.raw.put(cells, peaks)
        self.quality.put(cells, Quality.UNCHECKED)
        self.fault_probability.put(cells, np.nan)

    def set_cell(self, index: int, row: int, raw: float, series: RecordArray) -> None:
        """Replace one cell by a reading that the model has not seen. Only its range is checked."""
        raws = np.array([[raw]])
        cell = self.from_readings(self.slots[:1], raws, get_out_of_range_mask(raws, series[row : row + 1]))
        for name in _BLANK_CELL:
            getattr(self, name)[index, row] = getattr(cell, name)[0, 0]

    def get_reading_mask(self) -> BoolArray:
        return ~np.isnan(self.raw) & ~self.is_held

    def clear_series(self, rows: list[int]) -> None:
        for name, blank in _BLANK_CELL.items():
            getattr(self, name)[:, rows] = blank

    def widen(self, series_count: int) -> None:
        """Append blank cells for the series that were added after these slots."""
        if extra_count := series_count - self.raw.shape[1]:
            for name, blank in _BLANK_CELL.items():
                padding = np.full((len(self.slots), extra_count), blank)
                setattr(self, name, np.hstack([getattr(self, name), padding]))


def round_estimates(estimates: Float64Array, margins: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Round both to the margin's third significant digit, but never to less than an integer."""
    exponents: Float64Array = np.log10(np.maximum(margins, 1e-200))
    decimal_counts = 2 - np.floor(exponents)
    scale = 10 ** np.maximum(decimal_counts, 0)
    return np.rint(estimates * scale) / scale, np.rint(margins * scale) / scale


class CleanSlotBuilder:
    """Converts SlotRows to CleanSlots, sharing the name lists while the output rows stay the same."""

    def __init__(self, source: str, timeline: SlotTimeline, index: SeriesIndex) -> None:
        self.index = index
        self._source, self._timeline = source, timeline
        self._mask_bytes: bytes | None = None
        self._names: tuple[list[str], list[str]] = ([], [])

    def build_slots(self, rows: SlotRows) -> Iterator[tuple[int, CleanSlot]]:
        """Yield the number and the CleanSlot of each slot that has a row."""
        index, timeline = self.index, self._timeline
        masks = rows.is_output[:, index.rows]
        slot_indices, positions = masks.nonzero()
        cells = slot_indices * rows.raw.shape[1] + index.rows[positions]
        arrays = rows.value, rows.raw, rows.margin, rows.quality, rows.fault_probability, rows.is_held
        columns = [array.take(cells) for array in arrays]
        bounds = pairwise([0, *np.count_nonzero(masks, axis=1).cumsum().tolist()])
        for slot, mask, (start, stop) in zip(rows.slots.tolist(), masks, bounds, strict=True):
            if start == stop:
                continue
            if (mask_bytes := mask.tobytes()) != self._mask_bytes:
                self._mask_bytes = mask_bytes
                self._names = index.nodes[mask].tolist(), index.quantities[mask].tolist()
            value, raw, margin, quality, fault_probability, is_held = [
                column[start:stop] for column in columns
            ]
            time, (nodes, quantities) = timeline.get_start(slot), self._names
            yield (
                slot,
                CleanSlot(
                    time,
                    timeline.period,
                    nodes,
                    quantities,
                    value,
                    raw,
                    margin,
                    quality,
                    fault_probability,
                    is_held,
                    self._source,
                ),
            )
