"""The life cycle of a group's slots.

A slot ends; `lookahead` slots later it is scored by the pipeline; `lag` slots after its end it is final and
is output. Any number of slots can take these steps together, with the same result as one at a time.
"""

import math
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

import msgspec
import numpy as np

from sinknode.engine import drops
from sinknode.engine.group_state import GroupState
from sinknode.engine.node_values import count_merged_values
from sinknode.engine.registry import NodeEntry
from sinknode.engine.series_activity import record_delayed_reading
from sinknode.engine.settings import Settings
from sinknode.engine.silence import SilenceDetector
from sinknode.engine.slot_rows import CleanSlotBuilder, SlotRows
from sinknode.engine.slot_window import SlotWindow
from sinknode.engine.value_buffer import ValueBuffer, ValueColumns
from sinknode.pipeline import LOOKAHEAD, MAX_ESTIMATE_AGE_SLOTS, Pipeline
from sinknode.records import CleanSlot, IncidentMessage, Output, Reading
from sinknode.types import BoolArray

_MAX_STEP_SLOTS, _MAX_STEP_CELLS = 256, 1 << 17

TimedOutput = tuple[float, Output]
"""An output, after the end time of the slot whose end caused it."""


class SlotProcessor:
    def __init__(
        self, state: GroupState, pipeline: Pipeline, settings: Settings, drop_counts: Counter[str]
    ) -> None:
        self.state, self.pipeline = state, pipeline
        self.registry, self.timeline = state.registry, state.timeline
        self.buffer, state.values = ValueBuffer(drop_counts, state.values), None
        self.is_period_inferred = settings.get_period(state.source) is None
        self.silence = SilenceDetector(
            state.silence,
            self.registry,
            self.timeline,
            settings.rules,
            is_period_inferred=self.is_period_inferred,
        )
        self.source = settings.get_source(state.source)
        self.lag = settings.get_lag(self.period)
        self.lookahead = min(self.lag, LOOKAHEAD)
        self.heartbeat_slots = self.source.heartbeat / self.period if state.on_change else None
        self.limit_rows: set[int] = set()
        """The on-change series that have a limit alarm with a duration."""
        self._drop_counts = drop_counts
        self._builder: CleanSlotBuilder | None = None
        pipeline.time_offset = self.timeline.get_start(0)

    @property
    def period(self) -> float:
        return self.timeline.period

    @property
    def deadline(self) -> float:
        """When the next slot ends."""
        return self.timeline.get_start(self.state.ended_slot + 2)

    @property
    def max_step_slots(self) -> int:
        return min(max(_MAX_STEP_CELLS // max(len(self.registry.series), 1), 1), _MAX_STEP_SLOTS)

    def advance_to(self, now: float) -> Iterator[TimedOutput]:
        return self._end_slots_through(self.timeline.get_slot(now) - 1)

    def flush_slots(self) -> list[Output]:
        """Make every slot final that has ended or holds a value."""
        state = self.state
        last_slot = int(self.buffer.get_values().slots.max(initial=state.ended_slot))
        outputs = list(self._end_slots_through(last_slot))
        was_silent = self.registry.nodes["was_silent"].T
        outputs += self._order_outputs(
            self._process_slots(state.ended_slot, state.ended_slot, was_silent), state.ended_slot
        )
        return [output for _, output in outputs]

    def flush_node(self, entry: NodeEntry) -> list[CleanSlot]:
        """Take one node's rows out of the slots that are scored and not final."""
        rows, clean_slots = list(entry.series.values()), []
        for slot_rows in self._get_scored_rows():
            is_output = slot_rows.is_output & (self.registry.series["node"] == entry.row)
            node_rows = msgspec.structs.replace(slot_rows, is_output=is_output)
            clean_slots += [clean_slot for _, clean_slot in self._get_builder().build_slots(node_rows)]
            slot_rows.clear_series(rows)
        return clean_slots

    def store_scored_reading(self, slot: int, rows: list[int], reading: Reading) -> None:
        """Put a reading in a slot that is scored and not final. Only its range can be checked."""
        slot_rows = next(candidate for candidate in self._get_scored_rows() if candidate.slots[-1] >= slot)
        index, series = slot - int(slot_rows.slots[0]), self.registry.series
        for row, value in zip(rows, reading.values.values(), strict=True):
            if math.isnan(value):
                continue
            if slot_rows[index : index + 1].get_reading_mask()[0, row]:
                self._drop_counts[drops.MERGED] += 1
            else:
                slot_rows.set_cell(index, row, value, series)
                record_delayed_reading(series, row, reading.time, slot_rows, index)

    def record_digests(self, columns: ValueColumns) -> None:
        """Record the digests of values that have left the buffer, so that their redelivery is recognized."""
        series_count, node_count = self.registry.series_table.allocated_count, len(self.registry.entries)
        values_per_reading = math.ceil(series_count / max(node_count, 1))
        self.state.duplicate_filter.add_values(columns, max(values_per_reading, 1))

    def _end_slots_through(self, last_slot: int) -> Iterator[TimedOutput]:
        state = self.state
        # After this many slots without a report, nothing is left to hold, estimate or announce.
        active_slot_count = MAX_ESTIMATE_AGE_SLOTS + self.lag + 1 + (self.heartbeat_slots or 0)
        while state.ended_slot < last_slot:
            stop_slot = min(
                last_slot, state.ended_slot + self.max_step_slots, state.active_slot + active_slot_count
            )
            if int(stop_slot) > state.ended_slot:
                yield from self._step_through(int(stop_slot))
                continue
            next_slot = self._find_next_active_slot(last_slot + 1)
            self._skip_through(next_slot - 1)
            if next_slot <= last_slot:
                yield from self._step_through(next_slot)

    def _find_next_active_slot(self, max_slot: int) -> int:
        state = self.state
        if state.reporting_rows:
            return state.ended_slot + 1
        value_slot = int(self.buffer.get_values().slots[:1].min(initial=max_slot))
        return max(int(min(value_slot, self.silence.get_next_slot(state.ended_slot))), state.ended_slot + 1)

    def _skip_through(self, last_slot: int) -> None:
        """Skip empty slots without the pipeline."""
        state = self.state
        state.silence.timer.skip_slots(self.registry.nodes, state.ended_slot + 1, last_slot)
        state.ended_slot, state.final_slot = last_slot, max(state.final_slot, last_slot - self.lag)
        state.scored_slot = max(state.scored_slot, state.final_slot)
        self._take_final_rows()

    def _step_through(self, last_slot: int) -> list[TimedOutput]:
        state, nodes = self.state, self.registry.nodes
        first_slot = state.ended_slot + 1
        columns = self.buffer.get_values().select_slots(first_slot, last_slot + 1)
        is_reported = np.zeros((last_slot + 1 - first_slot, len(nodes)), np.bool_)
        is_reported[columns.slots - first_slot, self.registry.series["node"][columns.rows]] = True
        if state.reporting_rows:
            is_reported[0, list(state.reporting_rows)] = True
            state.active_slot, state.reporting_rows = first_slot, set()
        if len(columns):
            state.active_slot = int(columns.slots[-1])

        was_silent = nodes["was_silent"].T.copy()
        track = state.silence.timer.track_slots(
            nodes, first_slot, is_reported, self.period, self.heartbeat_slots
        )
        state.ended_slot = last_slot
        is_silent = np.vstack([was_silent, track.is_silent])
        outputs = self._process_slots(last_slot - self.lookahead, last_slot - self.lag, is_silent)
        return self._order_outputs([*outputs, *self.silence.process_slots(first_slot, track)], first_slot)

    def _order_outputs(self, outputs: list[tuple[int, Output]], min_slot: int) -> list[TimedOutput]:
        """Sort by the slot whose end causes each output. None of them is caused before `min_slot`."""
        get_start = self.timeline.get_start
        return sorted(
            ((get_start(max(slot, min_slot) + 1), output) for slot, output in outputs), key=itemgetter(0)
        )

    def _process_slots(
        self, scored_slot: int, final_slot: int, is_silent: BoolArray
    ) -> list[tuple[int, Output]]:
        """Score and finalize through the given slots. `is_silent` is (slots, nodes), up to `ended_slot`."""
        state, outputs = self.state, list[tuple[int, Output]]()
        if scored_slot > state.scored_slot:
            outputs += self._score_slots(range(state.scored_slot + 1, scored_slot + 1), is_silent)
        state.final_slot = max(state.final_slot, final_slot)
        for slot_rows in self._take_final_rows():
            outputs += [
                (slot + self.lag, clean) for slot, clean in self._get_builder().build_slots(slot_rows)
            ]
        return outputs

    def _score_slots(self, slots: range, is_silent: BoolArray) -> list[tuple[int, IncidentMessage]]:
        state, series, nodes = self.state, self.registry.series, self.registry.nodes
        window_slots = np.arange(slots.start, slots.stop + self.lookahead)
        silence_indices = np.clip(window_slots - state.ended_slot - 1, -len(is_silent), -1)
        window = SlotWindow(
            self.buffer.get_values(),
            slots,
            self.lookahead,
            series=series,
            counters=state.counters,
            heartbeat_slots=self.heartbeat_slots,
            limit_rows=self.limit_rows,
            is_silent=is_silent[silence_indices][:, series["node"]],
            is_muted=nodes["muted_until_slot"][series["node"]] > window_slots[:, None],
        )
        series_count = self.pipeline.series_count
        result = self.pipeline.process_slots(
            *window.get_pipeline_inputs(series_count), window.get_pipeline_extremes(series_count)
        )
        slot_rows = window.build_rows(result)
        window.activity.select_output_rows(slot_rows, self.timeline, nodes["period"][series["node"]])
        state.scored_rows.append(slot_rows)
        state.scored_slot = slots[-1]

        columns = self.buffer.take_slots_through(slots[-1])
        count_merged_values(columns, window.readings, self._drop_counts)
        self.record_digests(columns)
        return [
            (slot + self.lookahead, message)
            for slot, messages in zip(slots, result.messages, strict=True)
            for message in messages
        ]

    def _get_scored_rows(self) -> list[SlotRows]:
        for slot_rows in self.state.scored_rows:
            slot_rows.widen(len(self.registry.series))
        return self.state.scored_rows

    def _take_final_rows(self) -> list[SlotRows]:
        state, final_rows = self.state, []
        while state.scored_rows and state.scored_rows[0].slots[0] <= state.final_slot:
            slot_rows = state.scored_rows.pop(0)
            slot_rows.widen(len(self.registry.series))
            final_count = state.final_slot + 1 - int(slot_rows.slots[0])
            if final_count < len(slot_rows.slots):
                state.scored_rows.insert(0, slot_rows[final_count:])
                slot_rows = slot_rows[:final_count]
            final_rows.append(slot_rows)
        return final_rows

    def _get_builder(self) -> CleanSlotBuilder:
        index = self.registry.get_index()
        if self._builder is None or self._builder.index is not index:
            self._builder = CleanSlotBuilder(self.state.source, self.timeline, index)
        return self._builder
