"""Delivers each reading to its node's group, admits new nodes, and moves nodes whose period has changed."""

import math
import statistics
from collections import Counter
from functools import partial

import numpy as np
from msgspec.structs import replace

from sinknode.engine import drops
from sinknode.engine.cadence import GapStreak, is_former_period
from sinknode.engine.clock import MAX_OUTAGE_SECONDS, ClockSkew
from sinknode.engine.group import Group
from sinknode.engine.node_values import NodeValues, build_unchecked_slots
from sinknode.engine.pending_nodes import MAX_QUANTITIES_PER_NODE, PendingNode, PendingNodeBuffer
from sinknode.engine.period_inference import choose_slot_length, guess_period, snap_period
from sinknode.engine.registry import NodeEntry
from sinknode.engine.settings import ON_CHANGE_SUFFIX, Settings
from sinknode.engine.value_buffer import ValueColumns
from sinknode.models import Models
from sinknode.pipeline import MAX_ESTIMATE_AGE_SLOTS
from sinknode.records import LateReading, Output, Reading, ReadingBatch

_MAX_CLOCK_LEAD_SECONDS, _MAX_CLOCK_LEAD_PERIODS = 60.0, 100  # of a device time over its arrival
_CLOCK_TOLERANCE_SECONDS = 2
_MAX_PENDING_SPAN_PERIODS = 100  # values older than this and than MAX_OUTAGE_SECONDS are misdated
_AMPLE_FREE_FRACTION = 0.9  # of `max_series`
_FORMER_PERIOD_LIFETIME = 100  # in multiples of that period


class Router:
    def __init__(self, settings: Settings, models: Models) -> None:
        self.groups: list[Group] = []
        self.pending = PendingNodeBuffer()
        self.drop_counts: Counter[str] = Counter()
        self.nodes: dict[tuple[str, str], tuple[Group, NodeEntry]] = {}
        """The admitted nodes, by source and name."""
        self._settings, self._models = settings, models

    @property
    def series_count(self) -> int:
        return sum(group.registry.series_table.allocated_count for group in self.groups)

    def rebuild_node_index(self) -> None:
        self.nodes = {
            (group.state.source, node): (group, entry)
            for group in self.groups
            for node, entry in group.registry.entries.items()
        }
        for group in self.groups:
            self._link_node_parts(group)

    def store_regular_reading(self, reading: Reading) -> bool:
        """Buffer `reading` and return True, if all its series are known and its slot has not ended."""
        location = self.nodes.get((reading.source, reading.node))
        if location is None:
            return False
        group, entry = location
        slot = group.timeline.get_slot(reading.time)
        if slot <= group.state.ended_slot or entry.clock_offset:
            return False
        try:
            rows = list(map(entry.series.__getitem__, reading.values))
        except KeyError:
            return False
        entry.newest_time, entry.clock_skew = reading.time, None
        group.buffer.append_reading(slot, rows, reading)
        return True

    def store_regular_values(self, batch: ReadingBatch) -> int:
        """Do `store_regular_reading` for the leading readings of `batch`, and return their value count.

        The times must ascend from the engine's present time. A timestamp is stored whole or not at all.
        """
        group_indices = {group: index for index, group in enumerate(self.groups)}
        series_indices = np.flatnonzero(np.bincount(batch.series_indices))
        entries, locations = {}, np.full((series_indices[-1] + 1, 2), -1)
        for index in series_indices.tolist():
            source, node, quantity = batch.series[index]
            if (location := self.nodes.get((source, node))) and quantity in location[1].series:
                group, entries[index] = location
                locations[index] = group_indices[group], entries[index].series[quantity]
        rows = locations[:, 1][batch.series_indices]
        if rows[first_unknown := rows.argmin()] < 0:
            batch = batch[: batch.times.searchsorted(batch.times[first_unknown])]
            rows = rows[: len(batch)]

        newest_times = np.full(len(locations), -np.inf)
        newest_times[batch.series_indices] = batch.times
        stored_indices = np.flatnonzero(newest_times > -np.inf)
        for index in stored_indices[newest_times[stored_indices].argsort()].tolist():
            entries[index].newest_time = float(newest_times[index])
        values = np.where(np.isfinite(batch.values), batch.values, np.nan)
        value_groups = locations[:, 0][batch.series_indices]
        for group_index in np.unique(locations[stored_indices, 0]).tolist():
            group, mask = self.groups[group_index], value_groups == group_index
            columns = ValueColumns.from_times(group.timeline, rows[mask], batch.times[mask], values[mask])
            group.buffer.append_columns(columns)
        return len(batch)

    def route_reading(self, reading: Reading, now: float, downtime_end: float) -> list[Output]:
        """Handle any reading. Every group must have been advanced to `now`."""
        location = self.nodes.get((reading.source, reading.node))
        if location is None:
            return self._buffer_pending_reading(reading, now)
        group, entry = location
        if reading.time + entry.clock_offset > max(now, downtime_end) + _get_clock_tolerance(group):
            entry.clock_offset = 0.0  # its clock has been corrected
        state, dated = group.state, replace(reading, time=reading.time + entry.clock_offset)
        slot = group.timeline.get_slot(dated.time)
        if slot <= state.scored_slot and state.duplicate_filter.contains_values(_to_columns(entry, dated)):
            self.drop_counts[drops.DUPLICATE] += len(reading.values)
            return []
        # A bridge may resend its cache of a failed sensor, so only a newer reading counts as a report.
        is_newest = reading.time > entry.newest_time
        entry.newest_time = max(entry.newest_time, reading.time)
        if slot > state.final_slot:
            entry.clock_skew = None
        elif self._has_slow_clock(group, entry, reading.time, now):
            slot = max(group.timeline.get_slot(now), state.final_slot + 1)
            entry.clock_offset = group.timeline.get_start(slot) + group.period / 2 - reading.time
            dated = replace(reading, time=reading.time + entry.clock_offset)
        else:
            if is_newest:
                state.reporting_rows.add(entry.row)
            group.record_digests(_to_columns(entry, dated))
            self.drop_counts[drops.LATE] += len(reading.values)
            return [LateReading(reading)]
        self._store_reading(group, entry, slot, dated)
        return []

    def flush_pending_nodes(
        self, nodes: list[PendingNode], *, keep_single_reports: bool = False
    ) -> list[Output]:
        """Return the readings of nodes that will not be admitted, as `unchecked` rows."""
        outputs: list[Output] = []
        for node in nodes:
            if node.is_single_report and not keep_single_reports:
                self.drop_counts[drops.SINGLE_REPORT] += node.value_count
            else:
                times, known_periods = node.get_reference_times(), self._get_periods(node.source)
                period = self._settings.get_period(node.source) or guess_period(times, known_periods)
                outputs += self.build_unchecked_slots(node.get_values(), period)
        return outputs

    def build_unchecked_slots(self, values: NodeValues, period: float) -> list[Output]:
        source = self._settings.get_source(values.source)
        return list(build_unchecked_slots(values, period, source, self.drop_counts))

    def move_changed_nodes(self, now: float) -> list[Output]:
        """Move the nodes whose change of period was proved in a slot that ends at `now`."""
        outputs: list[Output] = []
        for group in list(self.groups):
            changes = group.state.cadence.changes
            for node in sorted(changes):
                if group.get_move_time(changes[node]) <= now:
                    outputs += self._move_node(group, node, changes.pop(node).streak, now)
        return outputs

    def _store_reading(self, group: Group, entry: NodeEntry, slot: int, reading: Reading) -> None:
        self._add_series(group, reading.node, sorted(reading.values.keys() - entry.series.keys()))
        values = {quantity: value for quantity, value in reading.values.items() if quantity in entry.series}
        if len(values) < len(reading.values):
            self.drop_counts[drops.SERIES_LIMIT] += len(reading.values) - len(values)
        reading, rows = replace(reading, values=values), [entry.series[quantity] for quantity in values]
        if slot <= group.state.ended_slot or not values:
            group.state.reporting_rows.add(entry.row)
        if slot > group.state.scored_slot:
            group.buffer.append_reading(slot, rows, reading)
        else:
            group.store_scored_reading(slot, rows, reading)
            group.record_digests(_to_columns(entry, reading))

    def _has_slow_clock(self, group: Group, entry: NodeEntry, time: float, now: float) -> bool:
        """Return whether the node's readings are late only because its clock is behind."""
        if self._settings.clock == "data":
            return False
        tolerance = _get_clock_tolerance(group)
        if entry.clock_skew is None or not entry.clock_skew.is_constant(time, now, tolerance):
            entry.clock_skew = ClockSkew(time, now)
        return time - entry.clock_skew.device_time >= 2 * tolerance

    def _add_series(self, group: Group, node: str, quantities: list[str]) -> None:
        """Add as many of `quantities` as the limits allow."""
        node_capacity = MAX_QUANTITIES_PER_NODE - len(group.registry.entries[node].series)
        free_count = max(0, min(self._settings.max_series - self.series_count, node_capacity))
        for quantity in quantities[:free_count]:
            group.add_series(node, quantity)

    def _get_periods(self, source: str) -> list[float]:
        return [
            group.period for group in self.groups if group.state.source == source and group.registry.entries
        ]

    def _buffer_pending_reading(self, reading: Reading, now: float) -> list[Output]:
        settings = self._settings
        free_count = settings.max_series - self.series_count
        if free_count <= 0:
            self.drop_counts[drops.SERIES_LIMIT] += len(reading.values)
            return []
        node = self.pending.add_reading(reading, self.drop_counts)
        period = settings.get_period(reading.source)
        # An on-change sensor's second packet may be a day away, so it is not awaited while capacity is ample.
        is_capacity_ample = free_count > _AMPLE_FREE_FRACTION * settings.max_series
        if not (settings.get_source(reading.source).on_change and is_capacity_ample):
            period = node.get_admission_period(period, self._get_periods(reading.source))
        if period is None:
            return self.flush_pending_nodes(self.pending.take_excess_nodes(settings.max_series))
        return self._admit_node(self.pending.take_node((node.source, node.node)), period, now)

    def _admit_node(self, node: PendingNode, period: float, now: float) -> list[Output]:
        values = node.get_values()
        max_span = max(MAX_OUTAGE_SECONDS, _MAX_PENDING_SPAN_PERIODS * period)
        is_misdated = values.times < values.times.max() - max_span
        if is_misdated.any():
            self.drop_counts[drops.IMPOSSIBLE_TIME] += int(np.count_nonzero(is_misdated))
            values = values.select_values(~is_misdated)
        first_time, last_time = float(values.times.min()), float(values.times.max())
        # A new group starts before its first reading, whose clock may be fast, but not long ago.
        lead = min(_MAX_CLOCK_LEAD_SECONDS, _MAX_CLOCK_LEAD_PERIODS * period)
        start = max(first_time - lead, max(now, last_time) - MAX_ESTIMATE_AGE_SLOTS * period)
        # Under the wall clock, `now` is only the last tick, which may be long past.
        if self._settings.clock == "data" and now > -math.inf:
            start = min(start, now)
        group = self._get_or_create_group(node.source, self._choose_slot_length(node.source, period), start)
        entry = self._add_node(group, node.node, period)
        self._add_series(group, node.node, values.quantities)
        earlier_values = self._store_node_values(group, values, group.state.scored_slot + 1)
        entry.newest_time = last_time
        group.registry.nodes["reference_time"][entry.row] = last_time
        if node.muted_until > now:
            group.mute_node(entry, node.muted_until - group.timeline.get_start(group.state.ended_slot + 1))
        return self.build_unchecked_slots(earlier_values, group.period)

    def _move_node(self, origin: Group, node: str, streak: GapStreak, now: float) -> list[Output]:
        """Move a node, with its buffered values, incidents and mute, to the group that suits `streak`."""
        source, entry = origin.state.source, origin.registry.entries[node]
        period = snap_period(statistics.median_low(streak.gaps), streak.gaps, self._get_periods(source))
        slot_length = self._choose_slot_length(source, period)
        if slot_length == origin.period:
            origin.registry.nodes["period"][entry.row] = period
            return []
        record = origin.registry.nodes[entry.row].copy()
        has_returned = bool(is_former_period(period, record["former_period"]))
        target = self._get_or_create_group(
            source, slot_length, max(streak.start_time, now - MAX_ESTIMATE_AGE_SLOTS * period)
        )
        # The target's rows for this node must come after the last one from the origin.
        last_row_time = origin.timeline.get_start(origin.state.scored_slot)
        first_slot = max(
            target.state.scored_slot + 1,
            target.timeline.get_slot(last_row_time) + 1,
            target.timeline.get_slot(streak.start_time),
        )
        target.state.cadence.inherit_backoff(node, origin.state.cadence, has_returned=has_returned)
        outputs: list[Output] = list(origin.flush_node(entry))
        values, detached = _take_node_values(origin, node), origin.pipeline.detach_node(node)
        origin.remove_series(list(entry.series.values()), has_moved=True)

        new_entry = self._add_node(target, node, period)
        for quantity in values.quantities:
            target.add_series(node, quantity)
        earlier_values = self._store_node_values(target, values, first_slot)
        target.pipeline.attach_node(detached)
        new_entry.newest_time, new_entry.clock_offset = entry.newest_time, entry.clock_offset
        _inherit_node_record(target, new_entry, origin, record)
        return outputs + self.build_unchecked_slots(earlier_values, min(origin.period, target.period))

    def _add_node(self, group: Group, node: str, period: float) -> NodeEntry:
        entry = group.add_node(node, period)
        self.nodes[group.state.source, node] = group, entry
        return entry

    def _store_node_values(self, group: Group, values: NodeValues, first_slot: int) -> NodeValues:
        """Buffer the values of a newly added node from `first_slot` on, and return the earlier ones."""
        entry = group.registry.entries[values.node]
        rows = np.array([entry.series.get(quantity, -1) for quantity in values.quantities])
        columns = values.to_columns(group.timeline, rows)
        is_earlier = columns.slots < first_slot
        group.record_digests(columns[is_earlier])
        columns = columns[~is_earlier]
        columns = columns.drop_values(columns.rows < 0, drops.SERIES_LIMIT, self.drop_counts)
        group.buffer.append_columns(columns)
        if len(columns) and columns.slots.min() <= group.state.ended_slot:
            group.state.reporting_rows.add(entry.row)
        return values.select_values(is_earlier)

    def _choose_slot_length(self, source: str, period: float) -> float:
        if self._settings.get_period(source) is not None:
            return period
        return choose_slot_length(
            period, self._get_periods(source), len(self.nodes) + len(self.pending.nodes)
        )

    def _get_or_create_group(self, source: str, period: float, start: float) -> Group:
        """Return the group of `source` and `period`, creating it from the time `start` if there is none."""
        for group in self.groups:
            if (group.state.source, group.period) == (source, period):
                return group
        group = Group.create(source, period, start, self._settings, self._models, self.drop_counts)
        self.groups.append(group)
        self._link_node_parts(group)
        return group

    def _link_node_parts(self, group: Group) -> None:
        """Let `group` look up the other part of a node that has periodic and on-change quantities."""
        source = group.state.source
        if source.endswith(ON_CHANGE_SUFFIX):
            periodic_source = source.removesuffix(ON_CHANGE_SUFFIX)
            group.silence.has_periodic_part = lambda node: (periodic_source, node) in self.nodes
        else:
            group.silence.get_on_change_quantities = partial(self._get_quantities, source + ON_CHANGE_SUFFIX)

    def _get_quantities(self, source: str, node: str) -> list[str]:
        location = self.nodes.get((source, node))
        return list(location[1].series) if location else []


def _get_clock_tolerance(group: Group) -> float:
    """The engine's present time is that of the last tick, which may be a slot old."""
    return group.period + _CLOCK_TOLERANCE_SECONDS


def _to_columns(entry: NodeEntry, reading: Reading) -> ValueColumns:
    """The slots are left at 0, and an unknown quantity has row -1."""
    rows = [entry.series.get(quantity, -1) for quantity in reading.values]
    count = len(rows)
    return ValueColumns.from_lists([0] * count, rows, [reading.time] * count, list(reading.values.values()))


def _take_node_values(group: Group, node: str) -> NodeValues:
    entry = group.registry.entries[node]
    reference_row = group.registry.nodes["reference_row"][entry.row]
    quantities = sorted(entry.series, key=lambda quantity: entry.series[quantity] != reference_row)
    rows = [entry.series[quantity] for quantity in quantities]
    columns, order = group.buffer.take_rows(rows), np.argsort(rows)
    indices = order[np.searchsorted(rows, columns.rows, sorter=order)]
    return NodeValues(group.state.source, node, quantities, indices, columns.times, columns.values)


def _inherit_node_record(target: Group, entry: NodeEntry, origin: Group, old_record: np.void) -> None:
    record = target.registry.nodes[entry.row]
    for column in ("reference_time", "reference_gap", "recent_outages", "report_count"):
        record[column] = old_record[column]
    target.mute_node(entry, origin.get_mute_seconds(float(old_record["muted_until_slot"])))
    if record["period"] < old_record["period"]:
        record["former_period"] = max(old_record["period"], old_record["former_period"])
        lifetime_slots = _FORMER_PERIOD_LIFETIME * record["former_period"] / target.period
        record["former_until"] = record["last_report"] + lifetime_slots
