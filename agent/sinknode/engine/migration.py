"""Reads snapshots of format 1, which release 0.1.0 wrote. Each `name=` and column name is a stored key."""

import math
from collections import Counter
from typing import Literal

import msgspec
import numpy as np
from msgspec import field

from sinknode.engine.clock import DataClock
from sinknode.engine.group_state import GroupState
from sinknode.engine.pending_nodes import PendingNodeBuffer
from sinknode.engine.registry import NODE_COLUMNS, SERIES_COLUMNS, NodeEntry, SeriesRegistry
from sinknode.engine.silence import SilenceIncident, SilenceState
from sinknode.engine.silence_timer import SilenceTimer
from sinknode.engine.slot_rows import SlotRows, round_estimates
from sinknode.engine.slots import SlotTimeline
from sinknode.engine.state import EngineState, Snapshot
from sinknode.engine.value_buffer import ValueColumns
from sinknode.incidents.incident import shift_message
from sinknode.pipeline.migration import Format1PipelineState, migrate_format_1
from sinknode.records import IncidentMessage, Quality, Reading
from sinknode.row_table import RecordArray, RowTable
from sinknode.types import BoolArray, Float64Array

# The format-1 column behind each present one.
_SERIES_KEYS = {
    "node": "node",
    "pipeline_index": "column",
    "low": "low",
    "high": "high",
    "report_count": "reports",
    "last_slot": "reported_at",
    "last_value": "newest",
    "held_value": "newest",
    "was_missing": "said_missing",
}
_NODE_KEYS = {"muted_until_slot": "muted_until", "incident": "incident", "last_report": "heard_at"}
_TIMEOUT_GAP_COUNT = 3  # format 1 stored the longest gap instead of the timeout


class _Clock(msgspec.Struct):
    now: float
    held_readings: list[Reading] = field(name="ahead")


class _PendingNode(msgspec.Struct, array_like=True):
    readings: list[Reading]


class _PendingNodes(msgspec.Struct):
    nodes: dict[tuple[str, str], _PendingNode] = field(name="candidates")


class _Node(msgspec.Struct, array_like=True):
    row: int
    series: dict[str, int]
    newest_time: float


class _Registry(msgspec.Struct):
    entries: dict[str, _Node] = field(name="members")
    series: RecordArray
    nodes: RecordArray
    free_series: list[int]
    free_nodes: list[int]


class _SlotBuffer(msgspec.Struct):
    rows: list[int] = field(name="series")
    times: list[float]
    values: list[float]
    reporting_rows: set[int] = field(name="heard")


class _SlotResults(msgspec.Struct):
    raw: Float64Array
    is_faulty: BoolArray = field(name="faulty")
    is_checked: BoolArray = field(name="checked")
    estimate: Float64Array
    margin: Float64Array


class _SilenceIncident(msgspec.Struct):
    last_message: IncidentMessage = field(name="latest")
    nodes: list[str]
    message_slot: int = field(name="told_at")


class _Silence(msgspec.Struct):
    incidents: dict[int, _SilenceIncident]
    opened_count: int = field(name="opened")


class _Group(msgspec.Struct):
    source: str
    on_change: bool
    timeline: SlotTimeline = field(name="slots")
    ended_slot: int = field(name="ended")
    scored_slot: int = field(name="judged")
    final_slot: int = field(name="final")
    is_obsolete: bool = field(name="obsolete")
    registry: _Registry = field(name="roster")
    buffers: dict[int, _SlotBuffer] = field(name="grid")
    results: dict[int, _SlotResults] = field(name="verdicts")
    silence: _Silence


class Format1Snapshot(msgspec.Struct):
    clock_mode: Literal["wall", "data"] = field(name="mode")
    clock: _Clock
    pending: _PendingNodes = field(name="lobby")
    drop_counts: dict[str, int] = field(name="drops")
    groups: list[tuple[_Group, Format1PipelineState]]


def migrate_snapshot(old: Format1Snapshot) -> Snapshot:
    clock, pending, drop_counts = DataClock(old.clock.now), PendingNodeBuffer(), Counter(old.drop_counts)
    for reading in old.clock.held_readings:
        clock.hold_reading(reading)
    for node in old.pending.nodes.values():
        for reading in node.readings:
            pending.add_reading(reading, drop_counts)
    groups = [(_migrate_group(group), migrate_format_1(pipeline)) for group, pipeline in old.groups]
    # The first sweep sets the clock's stride.
    return Snapshot(EngineState(old.clock_mode, clock, max(clock.now, 0)), pending, drop_counts, groups)


def _migrate_group(old: _Group) -> GroupState:
    registry = _migrate_registry(old)
    slots = old.ended_slot, old.scored_slot, old.final_slot
    state = GroupState(
        old.source, old.on_change, old.timeline, *slots, old.ended_slot, old.is_obsolete, registry
    )
    state.silence = _migrate_silence(old, registry)
    columns = ValueColumns.from_lists([], [], [], [])
    for slot, buffer in old.buffers.items():
        columns += ValueColumns.from_lists(
            [slot] * len(buffer.rows), buffer.rows, buffer.times, buffer.values
        )
        if slot == old.ended_slot + 1:
            state.reporting_rows = buffer.reporting_rows
    columns = columns.sort_unique(Counter())
    state.values = columns[columns.slots > old.scored_slot]
    state.scored_rows = [
        _migrate_results(old, slot, columns.select_slots(slot, slot + 1), registry.series)
        for slot in range(old.final_slot + 1, old.scored_slot + 1)
    ]
    return state


def _migrate_registry(old: _Group) -> SeriesRegistry:
    series_table, node_table = RowTable.from_columns(SERIES_COLUMNS), RowTable.from_columns(NODE_COLUMNS)
    for table, old_rows, keys in (
        (series_table, old.registry.series, _SERIES_KEYS),
        (node_table, old.registry.nodes, _NODE_KEYS),
    ):
        table.rows = table.default_row.repeat(len(old_rows))
        for column, old_column in keys.items():
            table.rows[column] = old_rows[old_column]
    series, nodes = series_table.rows, node_table.rows
    last_slots: Float64Array = series["last_slot"]
    series["first_slot"] = last_slots - series["report_count"]
    nodes["period"] = old.timeline.period
    timer, longest_gaps = SilenceTimer(old.ended_slot), old.registry.nodes["longest_gap"]
    entries = {}
    for name, node in old.registry.entries.items():
        entries[name] = NodeEntry(node.row, node.series, node.newest_time)
        nodes["reference_row"][node.row] = max(node.series.values(), key=series["report_count"].__getitem__)
        last_report, longest_gap = nodes["last_report"].item(node.row), longest_gaps.item(node.row)
        timer.start_timer(nodes, node.row, old.timeline.period, on_change=old.on_change)
        if not math.isnan(last_report):
            nodes["last_report"][node.row] = last_report
            nodes["report_count"][node.row] = 1 if math.isnan(longest_gap) else 2
        if _TIMEOUT_GAP_COUNT * longest_gap > nodes["learnt_timeout"].item(node.row):
            nodes["learnt_timeout"][node.row] = _TIMEOUT_GAP_COUNT * longest_gap
    series_table.release_rows(old.registry.free_series)
    node_table.release_rows(old.registry.free_nodes)
    return SeriesRegistry(entries, series_table, node_table)


def _migrate_silence(old: _Group, registry: SeriesRegistry) -> SilenceState:
    incidents = {}
    for number, incident in old.silence.incidents.items():
        # Format 1 dated its messages without the clock steps.
        message = shift_message(incident.last_message, old.timeline.get_start(0))
        is_member: BoolArray = registry.nodes["incident"] == number
        silent_nodes = set(registry.get_node_names(np.flatnonzero(is_member)))
        incidents[number] = SilenceIncident(
            message, set(incident.nodes), silent_nodes, 0, incident.message_slot
        )
    return SilenceState(SilenceTimer(old.ended_slot), incidents, old.silence.opened_count)


def _migrate_results(old: _Group, slot: int, columns: ValueColumns, series: RecordArray) -> SlotRows:
    """Return the rows of a slot that is scored and not final. `columns` has its buffered values."""
    rows = SlotRows.from_readings(np.array([slot]), np.empty((1, 0)), np.empty((1, 0), np.bool_))
    if (results := old.results.get(slot)) is not None:
        rows = SlotRows.from_readings(rows.slots, results.raw[None], results.is_faulty[None])
        is_kept = ~np.isnan(rows.value)
        rows.quality[is_kept & results.is_checked] = Quality.GOOD
        is_estimated = ~is_kept & np.isfinite(results.estimate) & np.isfinite(results.margin)
        estimates = round_estimates(results.estimate[is_estimated[0]], results.margin[is_estimated[0]])
        rows.set_estimates(is_estimated, *estimates)
        rows.is_output |= is_estimated
    rows.widen(len(series))
    # Readings that arrived after the slot was scored.
    for row, value in zip(columns.rows.tolist(), columns.values.tolist(), strict=True):
        if math.isnan(rows.raw[0, row]) and not math.isnan(value):
            rows.set_cell(0, row, value, series)
    return rows
