"""The nodes of one source that share a slot length: their membership, commands and notices."""

import math
from collections import Counter
from typing import Self

import msgspec
import numpy as np

from sinknode.engine import drops
from sinknode.engine.cadence import CadenceChange
from sinknode.engine.counters import CounterState, is_counter_name
from sinknode.engine.group_state import GroupState
from sinknode.engine.registry import NodeEntry, configure_series
from sinknode.engine.series_activity import find_retired_series
from sinknode.engine.settings import Settings
from sinknode.engine.silence_timer import NODE_OFFLINE, SOURCE_OFFLINE
from sinknode.engine.slot_processor import SlotProcessor
from sinknode.engine.slots import SlotTimeline
from sinknode.models import Models
from sinknode.pipeline import Pipeline
from sinknode.records import Availability, IncidentMessage, Output
from sinknode.times import to_datetime

_MUTE_PADDING_SLOTS = 2  # the slot in progress, and the part of a slot at the end


class Group(SlotProcessor):
    def __init__(
        self, state: GroupState, pipeline: Pipeline, settings: Settings, drop_counts: Counter[str]
    ) -> None:
        super().__init__(state, pipeline, settings, drop_counts)
        self._duration_limits = [rule for rule in settings.rules.limits if rule.get_duration_seconds()]
        # The settings may have changed since the state was saved.
        if not self.is_period_inferred:
            self.registry.nodes["period"] = self.period
        for node, entry in self.registry.entries.items():
            for quantity, row in entry.series.items():
                self._configure_series(node, quantity, row)

    @classmethod
    def create(
        cls,
        source: str,
        period: float,
        start: float,
        settings: Settings,
        models: Models,
        drop_counts: Counter[str],
    ) -> Self:
        """Return an empty group whose first slot to end contains the time `start`."""
        timeline = SlotTimeline(period)
        ended_slot = timeline.get_slot(start) - 1
        final_slot, on_change = ended_slot - settings.get_lag(period), settings.get_source(source).on_change
        state = GroupState(source, on_change, timeline, ended_slot, final_slot, final_slot, ended_slot)
        return cls(state, Pipeline(models, period, settings.locations, settings.rules), settings, drop_counts)

    def get_state(self) -> GroupState:
        return msgspec.structs.replace(self.state, values=self.buffer.get_values())

    def get_open_messages(self) -> list[IncidentMessage]:
        return self.pipeline.get_open_messages() + self.silence.get_open_messages()

    def add_node(self, node: str, period: float) -> NodeEntry:
        entry = self.registry.add_node(node)
        self.registry.nodes["period"][entry.row] = period
        self.state.silence.timer.start_timer(
            self.registry.nodes, entry.row, self.period, on_change=self.state.on_change
        )
        return entry

    def add_series(self, node: str, quantity: str) -> None:
        entry = self.registry.entries[node]
        row = self.registry.add_series(entry, quantity, self.state.ended_slot)
        if len(entry.series) == 1:
            self.registry.nodes["reference_row"][entry.row] = row
        self._configure_series(node, quantity, row)

    def remove_series(self, rows: list[int], *, has_moved: bool = False) -> None:
        """Remove the series at `rows`, and count the readings that they have in open slots as dropped."""
        state, registry = self.state, self.registry
        for node in registry.find_emptied_nodes(rows):
            node_row = registry.entries[node].row
            self.silence.release_node(node_row, state.ended_slot, is_abandoned=not has_moved)
            state.cadence.remove_node(node)
            state.reporting_rows.discard(node_row)
        for row in rows:
            self.pipeline.remove_series(int(registry.series["pipeline_index"][row]))
            state.counters.pop(row, None)
            self.limit_rows.discard(row)
        dropped_count = len(self.buffer.take_rows(rows))
        for slot_rows in self._get_scored_rows():
            dropped_count += int(np.count_nonzero(slot_rows.get_reading_mask()[:, rows]))
            slot_rows.clear_series(rows)
        if dropped_count:
            self._drop_counts[drops.NODE_FORGOTTEN] += dropped_count
        registry.remove_series(rows)
        state.active_slot = state.ended_slot  # the closing messages come with the next slots

    def retire_series(self) -> None:
        expired_rows, superseded_rows = find_retired_series(
            self.registry, self.state.final_slot, self.period, self.heartbeat_slots
        )
        if not len(expired_rows) and not len(superseded_rows):
            return
        self.silence.record_superseded_series(superseded_rows)
        buffered_rows = set(self.buffer.get_values().rows.tolist())
        rows = {*expired_rows.tolist(), *superseded_rows.tolist()} - buffered_rows
        if rows:
            self.remove_series(sorted(rows))

    def reset_node(self, entry: NodeEntry) -> None:
        for row in entry.series.values():
            self.pipeline.reset_series(int(self.registry.series["pipeline_index"][row]))
            if row in self.state.counters:
                self.state.counters[row] = CounterState()
        self.state.active_slot = self.state.ended_slot

    def mute_node(self, entry: NodeEntry, seconds: float) -> None:
        until_slot = self.state.ended_slot + _MUTE_PADDING_SLOTS + seconds / self.period
        self.registry.nodes["muted_until_slot"][entry.row] = until_slot if seconds > 0 else -math.inf
        self.state.active_slot = self.state.ended_slot

    def get_mute_seconds(self, muted_until_slot: float) -> float:
        """Return the `seconds` for which `mute_node` would set `muted_until_slot` now."""
        return (muted_until_slot - self.state.ended_slot - _MUTE_PADDING_SLOTS) * self.period

    def receive_availability(self, notice: Availability) -> list[IncidentMessage]:
        state, nodes, entries = self.state, self.registry.nodes, self.registry.entries
        flag = SOURCE_OFFLINE if notice.node is None else NODE_OFFLINE
        selected = entries.values() if notice.node is None else [entries[notice.node]]
        rows = np.array([entry.row for entry in selected], np.intp)
        if notice.is_online:
            rows = rows[nodes["offline_flags"][rows] & flag > 0]
            nodes["offline_flags"][rows] -= flag
            rows = rows[nodes["offline_flags"][rows] == 0]
            nodes["last_report"][rows] = state.silence.timer.uptime_slots
            state.reporting_rows.update(rows.tolist())
            return []
        if notice.node is None:
            # A node that has timed out must stay silent when its source is online again.
            rows = rows[(nodes["incident"][rows] < 0) | (nodes["offline_flags"][rows] > 0)]
        nodes["offline_flags"][rows] |= flag
        nodes["offline_slot"][rows] = max(self.timeline.get_slot(notice.time), state.ended_slot + 1)
        state.active_slot = state.ended_slot
        rows = rows[nodes["muted_until_slot"][rows] <= state.ended_slot + 1]
        return self.silence.add_offline_nodes(rows, state.ended_slot, notice.time)

    def find_cadence_change_time(self, now: float) -> float:
        """Return the end of the first slot, up to `now`, in which a node proved to have another period."""
        state, stop_slot = self.state, self.timeline.get_slot(now)
        if self.is_period_inferred and stop_slot > state.ended_slot + 1:
            columns = self.buffer.get_values().select_slots(state.scored_slot + 1, stop_slot)
            state.cadence.scan_values(self.registry, columns)
        return min(map(self.get_move_time, state.cadence.changes.values()), default=math.inf)

    def get_move_time(self, change: CadenceChange) -> float:
        """Return the end of the slot of `change`, or of the next slot to end if that is later."""
        return self.timeline.get_start(max(change.slot, self.state.ended_slot + 1) + 1)

    def handle_clock_step(self, now: float) -> list[Output]:
        """Continue at `now`. To the pipeline, the slot after the step is the next one."""
        state, timeline = self.state, self.timeline
        if state.final_slot < timeline.get_slot(now) <= state.ended_slot + 2:
            return []
        outputs = self.flush_slots()
        previous_offset = timeline.get_start(0)
        timeline.shift += state.ended_slot + 1 - timeline.get_slot(now)
        self.pipeline.time_offset = timeline.get_start(0)
        self.silence.shift_times(timeline.get_start(0) - previous_offset)
        self.registry.nodes["reference_time"] = np.nan
        for entry in self.registry.entries.values():
            entry.newest_time, entry.clock_offset, entry.clock_skew = -math.inf, 0.0, None
        return outputs

    def handle_downtime(self, start: float, end: float) -> None:
        first_slot, last_slot = self.timeline.get_slot(start), self.timeline.get_slot(end) - 1
        first_slot += self.timeline.get_start(first_slot) < start
        if last_slot >= max(first_slot, self.state.ended_slot + 1):
            self.state.silence.timer.downtimes.append((first_slot, last_slot))

    def close(self) -> list[Output]:
        """Flush the slots and close the incidents of an obsolete group."""
        outputs = self.flush_slots()
        time = to_datetime(self.timeline.get_start(self.state.ended_slot + 1))
        text = "no longer followed: the settings have changed"
        return outputs + [
            msgspec.structs.replace(message, state="closed", time=time, text=text)
            for message in self.get_open_messages()
        ]

    def _configure_series(self, node: str, quantity: str, row: int) -> None:
        series, source = self.registry.series, self.source
        configure_series(series, row, quantity, source)
        if source.on_change and any(rule.matches_series(node, quantity) for rule in self._duration_limits):
            self.limit_rows.add(row)
        kind, unit = source.get_kind(quantity), source.get_unit(quantity)
        is_passthrough = source.is_passthrough(quantity)
        if (index := int(series["pipeline_index"][row])) >= 0:
            self.pipeline.configure_series(index, kind, unit, is_passthrough=is_passthrough)
        else:
            index = self.pipeline.add_series(node, quantity, kind, unit, is_passthrough=is_passthrough)
            series["pipeline_index"][row] = index
        if is_passthrough and is_counter_name(quantity):
            self.state.counters.setdefault(row, CounterState())
        else:
            self.state.counters.pop(row, None)
