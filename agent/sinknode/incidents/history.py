"""The most recent values of each series."""

from typing import NamedTuple

import numpy as np

from sinknode.incidents.arrays import ArraySpec, Int32Array, SeriesArrays, count_run_lengths
from sinknode.incidents.context import SlotEvidence, TrackerContext
from sinknode.times import HOUR_SECONDS
from sinknode.types import BoolArray, Float32Array, Float64Array

KEPT_HISTORY_SLOTS = 32
RAW_HISTORY_SLOTS = 64

_MAX_FILL_SECONDS, _MIN_FILL_SLOTS = HOUR_SECONDS, 8
_MAX_RAW_MAGNITUDE = 1e30  # fits float32


class BatchHistory(NamedTuple):
    """The values of a batch, with access to those before it. Arrays are (slots, series)."""

    first_slot: int
    kept: Float64Array
    """Checked readings that are not faulty, forward-filled over short gaps."""
    raw: Float32Array
    """All readings, NaN where there is none."""
    is_current: BoolArray
    """Whether the value in `kept` is a reading or is held, and not a filled gap."""
    recent: RecentHistory

    def get_kept_values(self, row: int, index: int) -> Float64Array:
        """Return the series' last KEPT_HISTORY_SLOTS values up to `row`. Only the last is exact."""
        values = self._get_last_values(self.recent.kept, self.kept, row, index)
        values[-1] = self.kept[row, index]
        return values

    def get_raw_values(self, row: int, index: int) -> Float64Array:
        """Return the series' last RAW_HISTORY_SLOTS readings up to `row`."""
        return self._get_last_values(self.recent.raw, self.raw, row, index)

    def _get_last_values(self, ring: Float32Array, batch: np.ndarray, row: int, index: int) -> Float64Array:
        """The batch is rounded like the ring, so that the result does not depend on where it starts."""
        column, start = ring[:, index], self.first_slot % len(ring)
        values = np.concatenate([column[start:], column[:start], batch[: row + 1, index]], dtype=np.float32)
        return values[-len(ring) :].astype(np.float64)


class RecentHistory(SeriesArrays):
    kept: Float32Array
    raw: Float32Array
    """Both are ring buffers, indexed by the slot modulo their length."""
    last_kept: Float64Array
    gap_slots: Int32Array
    is_last_reading_kept: BoolArray

    def __init__(self, context: TrackerContext) -> None:
        super().__init__(
            {
                "kept": ArraySpec(np.nan, (KEPT_HISTORY_SLOTS,)),
                "raw": ArraySpec(np.nan, (RAW_HISTORY_SLOTS,)),
                "last_kept": ArraySpec(np.nan, (), np.float64),
                "gap_slots": ArraySpec(0, (), np.int32),
                "is_last_reading_kept": ArraySpec(False, (), np.bool_),
            }
        )
        self._max_fill_slots = context.to_slot_count(_MAX_FILL_SECONDS, _MIN_FILL_SLOTS)

    def begin_batch(self, first_slot: int, evidence: SlotEvidence) -> BatchHistory:
        """The slots must be within one learning interval. The result is valid until `end_batch`."""
        is_reading = ~(np.isnan(evidence.raw) | evidence.is_held)
        is_kept = is_reading & evidence.is_checked & ~evidence.is_faulty
        readings = evidence.raw.clip(-_MAX_RAW_MAGNITUDE, _MAX_RAW_MAGNITUDE).astype(np.float32)
        readings[evidence.is_held] = np.nan
        kept = _forward_fill(evidence.raw, is_kept, self.last_kept)
        # A held value is as valid as the reading that it repeats.
        is_last_reading_kept = _forward_fill(is_kept, is_reading, self.is_last_reading_kept)
        is_current = is_kept | (evidence.is_held & is_last_reading_kept)
        gap_slots = count_run_lengths(~is_current, self.gap_slots)
        self.last_kept[:], self.gap_slots[:] = kept[-1], gap_slots[-1]
        self.is_last_reading_kept[:] = is_last_reading_kept[-1]
        kept[gap_slots > self._max_fill_slots] = np.nan
        return BatchHistory(first_slot, kept, readings, is_current, self)

    def end_batch(self, batch: BatchHistory) -> None:
        for ring, values in ((self.kept, batch.kept), (self.raw, batch.raw)):
            start = batch.first_slot % len(ring)
            ring[start : start + len(values)] = values

    def get_interval(self, first_slot: int, slot_count: int) -> Float32Array:
        """Return the kept values of the latest learning interval."""
        start = first_slot % KEPT_HISTORY_SLOTS
        return self.kept[start : start + slot_count]


def _forward_fill(values: np.ndarray, is_valid: BoolArray, initial_values: np.ndarray) -> np.ndarray:
    if len(values) == 1:
        return np.where(is_valid, values, initial_values)
    filled = np.concatenate([initial_values[None], values])
    is_invalid = ~is_valid
    for row in np.flatnonzero(is_invalid.any(axis=1)).tolist():
        np.copyto(filled[row + 1], filled[row], where=is_invalid[row])
    return filled[1:]
