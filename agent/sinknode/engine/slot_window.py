"""Consecutive slots of a group in the pipeline: from buffered values to output rows."""

import numpy as np

from sinknode.engine.counters import CounterState, find_counter_drops
from sinknode.engine.series_activity import SeriesActivity
from sinknode.engine.slot_rows import SlotRows, round_estimates
from sinknode.engine.slot_values import find_excursions, get_out_of_range_mask, select_slot_values
from sinknode.engine.value_buffer import ValueColumns
from sinknode.pipeline import SlotBatchResult
from sinknode.records import Quality
from sinknode.row_table import RecordArray
from sinknode.types import BoolArray, Float64Array, IndexArray


class SlotWindow:
    """The slots in `slots`, and `lookahead` more. Creating it advances the state in `series` and `counters`.

    `is_silent` and `is_muted` are (slots + lookahead, series), or broadcast to that shape.
    """

    def __init__(
        self,
        columns: ValueColumns,
        slots: range,
        lookahead: int,
        *,
        series: RecordArray,
        counters: dict[int, CounterState],
        heartbeat_slots: float | None,
        limit_rows: set[int],
        is_silent: BoolArray,
        is_muted: BoolArray,
    ) -> None:
        self._slots, self._lookahead, self._series, self._is_muted = slots, lookahead, series, is_muted
        self._on_change = heartbeat_slots is not None
        row_count = len(slots) + lookahead
        columns = columns.select_slots(slots.start, slots.start + row_count)
        self._slot_values = select_slot_values(
            columns, slots.start, row_count, series, on_change=self._on_change
        )
        self.readings = self._slot_values.value[: len(slots)]
        """(slots, series), without held values."""
        self.activity = SeriesActivity(series, slots.start, self._slot_values)
        self.activity.commit_slots(len(slots))

        self._values = values = self._slot_values.value
        self._is_repeat = np.zeros(values.shape, np.bool_)
        if heartbeat_slots is not None:
            is_held = self.activity.get_held_mask(heartbeat_slots, limit_rows) & ~is_silent
            self._values = self.activity.fill_held_values(is_held)
            # A bridge resends its cached fields with each message, so an unchanged reading is no new one.
            self._is_repeat = is_held | self.activity.get_unchanged_mask()
        self._is_out_of_range = get_out_of_range_mask(self._values, series)
        self._counter_drops = None
        if counters:
            valid_values = np.where(self._is_out_of_range | is_muted, np.nan, values)
            self._counter_drops = find_counter_drops(counters, valid_values, lookahead)

    def get_pipeline_inputs(self, series_count: int) -> tuple[int, Float64Array, BoolArray, BoolArray]:
        """Return the required arguments of `Pipeline.process_slots`, for `series_count` series."""
        rows, is_visible = self._map_pipeline_series(series_count)
        offsets = np.arange(len(self._slots))[:, None] + np.arange(1 + self._lookahead)
        windows = np.where(is_visible, self._add_switch_excursions()[:, rows], np.nan)[offsets]
        is_out_of_range = (is_visible & self._is_out_of_range[:, rows])[offsets]
        if self._counter_drops is not None:
            is_out_of_range[:, 0] |= (rows >= 0) & ~np.isnan(self._counter_drops.estimate[:, rows])
        return self._slots.start, windows, is_out_of_range, (is_visible & self._is_repeat[:, rows])[offsets]

    def get_pipeline_extremes(self, series_count: int) -> Float64Array | None:
        """Return the argument `extremes` of `Pipeline.process_slots`, if any cell has several readings."""
        if (extremes := self._slot_values.extremes) is None:
            return None
        rows, is_visible = self._map_pipeline_series(series_count)
        grids = np.full((2, *self._values.shape), np.nan)
        grids[0].put(extremes.cells, extremes.low)
        grids[1].put(extremes.cells, extremes.high)
        visible_grids: Float64Array = np.where(is_visible, grids[..., rows], np.nan)
        return visible_grids.swapaxes(0, 1)[: len(self._slots)]

    def build_rows(self, result: SlotBatchResult) -> SlotRows:
        """Combine the readings with the pipeline's `result`. The caller then selects the output rows."""
        slot_count, pipeline_indices = len(self._slots), self._series["pipeline_index"]
        is_visible = (pipeline_indices >= 0) & ~self._is_muted[:slot_count]
        has_reading = ~np.isnan(self.readings)
        is_scored = is_visible & has_reading

        is_faulty = (has_reading & self._is_out_of_range[:slot_count]) | (
            is_scored & result.is_faulty[:, pipeline_indices]
        )
        rows = SlotRows.from_readings(np.array(self._slots), self.readings, is_faulty)
        is_kept = is_scored & ~is_faulty
        rows.quality[is_kept & result.is_checked[:, pipeline_indices]] = Quality.GOOD
        rows.quality[is_kept & result.is_suspect[:, pipeline_indices]] = Quality.SUSPECT
        np.copyto(rows.fault_probability, result.fault_probability[:, pipeline_indices], where=is_scored)

        estimates, margins = result.estimate[:, pipeline_indices], result.margin[:, pipeline_indices]
        is_estimated = is_visible & ~is_kept & np.isfinite(estimates) & np.isfinite(margins)
        rows.set_estimates(is_estimated, *round_estimates(estimates[is_estimated], margins[is_estimated]))
        if (drops := self._counter_drops) is not None:
            is_drop = ~np.isnan(drops.estimate)
            rows.set_estimates(is_drop, drops.estimate[is_drop], drops.margin[is_drop])
            rows.quality[drops.is_suspect] = Quality.SUSPECT
        if self._on_change:
            self.activity.repeat_outputs(rows, self._is_repeat[:slot_count])
        if self._slot_values.extremes is not None:
            step_scale = np.where(result.is_checked, result.step_scale, np.nan)[:, pipeline_indices]
            excursions = find_excursions(
                self._slot_values, self.activity.last_value, step_scale, self._series
            )
            rows.set_excursions(*excursions)
        return rows

    def _map_pipeline_series(self, series_count: int) -> tuple[IndexArray, BoolArray]:
        """Return the row of each pipeline series, -1 if unused, and the slots in which it is not muted."""
        pipeline_indices = self._series["pipeline_index"]
        is_allocated = pipeline_indices >= 0
        rows = np.full(series_count, -1, np.intp)
        rows[pipeline_indices[is_allocated]] = np.flatnonzero(is_allocated)
        is_visible: BoolArray = (rows >= 0) & ~self._is_muted[:, rows]
        return rows, is_visible

    def _add_switch_excursions(self) -> Float64Array:
        """Return the values with each switch's change within a slot, so that limit alarms see it."""
        if self._slot_values.extremes is None:
            return self._values
        values, infinite_scale = self._values.copy(), np.full(self._values.shape, np.inf)
        values.put(
            *find_excursions(self._slot_values, self.activity.last_value, infinite_scale, self._series)
        )
        return values
