"""The present state of a site, aggregated from the engine's outputs: counts, open incidents, node health."""

import logging
import math
import sqlite3
import threading
from collections import Counter

import numpy as np

from sinknode.engine.settings import Settings
from sinknode.engine.summaries import NodeState
from sinknode.history.incident_table import MAX_CLOSED_INCIDENT_COUNT, IncidentFilter
from sinknode.history.points import PointTable, collect_points, estimate_point_count
from sinknode.history.store import History
from sinknode.names import find_equivalent_name, normalize_name
from sinknode.outputs.alerts import get_severity_rank
from sinknode.records import (
    INCIDENT_KINDS,
    QUALITY_NAMES,
    SEVERITIES,
    CleanSlot,
    IncidentKind,
    IncidentMessage,
    Output,
    Quality,
    Severity,
)
from sinknode.row_table import RecordArray
from sinknode.status.counters import QualityCounters
from sinknode.status.schemas import HEALTHS, Health, NodeRow, Overview

MAX_UNCOUNTED_POINT_COUNT = 10_000
RESTORED_POINT_COUNT = 1_000_000
# Slots of different periods end out of order. An end that is more slots back than this is a clock step.
MAX_REORDERING_SLOTS = 480

_LOST_QUALITIES = [Quality.FILLED, Quality.MISSING]
_FAULTY_QUALITIES = [Quality.REPLACED, Quality.REJECTED]

log = logging.getLogger("sinknode")


class Monitor:
    """Thread-safe. Readers hold the lock only to copy, so building a response does not block the engine."""

    def __init__(self, site: str, settings: Settings) -> None:
        self.settings = settings
        self._site = site
        self._lock = threading.Lock()
        self.counters = QualityCounters()
        self._uncounted_slots: list[CleanSlot] = []
        self._uncounted_point_count = 0
        self._quality_counts = np.zeros(len(Quality), np.int64)
        self._start: float | None = None
        self._end: float | None = None
        self._node_states: dict[str, NodeState] = {}
        self._open_messages: dict[str, IncidentMessage] = {}
        self._opened_by_kind: Counter[IncidentKind] = Counter()
        self._opened_by_severity: Counter[Severity] = Counter()
        self._fault_counts: Counter[str] = Counter()

    def restore_counts(self, history: History) -> None:
        """Initialise the per-node counts from the newest stored values. The site's totals stay at zero."""
        try:
            for table in history.iter_newest_points(RESTORED_POINT_COUNT):
                self.add_points(table)
            faults = IncidentFilter(start=math.inf if self._start is None else self._start, kind="fault")
            for incident in history.read_incidents(faults, MAX_CLOSED_INCIDENT_COUNT):
                # An open incident is counted when its message is observed.
                if incident.end is not None:
                    self._fault_counts.update(incident.nodes)
        except sqlite3.Error as error:
            log.warning("cannot read the stored history, so the status page starts without it: %s", error)
        self._quality_counts[:] = 0

    def observe_output(self, output: Output) -> None:
        """Record one output. Slots are only queued, and counted in batches."""
        with self._lock:
            if isinstance(output, IncidentMessage):
                self._add_message(output)
            elif isinstance(output, CleanSlot) and output.nodes:
                end = output.time + output.period
                if self._end is None or not 0 < self._end - end < MAX_REORDERING_SLOTS * output.period:
                    self._end = end
                self._uncounted_slots.append(output)
                self._uncounted_point_count += estimate_point_count(output)
                if self._uncounted_point_count > MAX_UNCOUNTED_POINT_COUNT:
                    self._count_slots()

    def add_points(self, table: PointTable) -> None:
        """Record slots that are already collected into `table`, bypassing `observe_output`."""
        with self._lock:
            self._count_points(table)
            times, periods = table.points["time"], table.points["period"]
            end_times = times + periods
            self._end = max(self._end or 0.0, float(end_times.max()))

    def set_node_states(self, states: list[NodeState]) -> None:
        """Set the engine's nodes, and drop the counts of those that it has forgotten or retired."""
        # A node of two sources has two states. The first is kept, and admitted nodes come first.
        node_states = {state.name: state for state in reversed(states)}
        with self._lock:
            self._count_slots()
            self._node_states = node_states
            for node in self.counters.rows.keys() - node_states.keys():
                self.counters.remove_node(node)
            for node in self._fault_counts.keys() - node_states.keys():
                del self._fault_counts[node]

    def resolve_node_name(self, node: str) -> str:
        """Return `node` in the normal form in which it was published, or unchanged if it is unknown."""
        return find_equivalent_name(node, self._node_states) or node

    def get_node_state(self, node: str) -> NodeState | None:
        return self._node_states.get(node)

    def get_end_time(self) -> float | None:
        """Return the end of the newest slot, or None if there has been none."""
        return self._end

    def build_overview(self) -> Overview:
        """Return the overview without `incidents`, `history` and `vitals`, which come from elsewhere."""
        with self._lock:
            self._count_slots()
            start, end, quality_counts = self._start, self._end, self._quality_counts.tolist()
            rows, table = self.counters.rows.copy(), self.counters.copy_table(end or 0.0)
            open_messages, fault_counts = list(self._open_messages.values()), self._fault_counts.copy()
            opened_by_kind, opened_by_severity = self._opened_by_kind.copy(), self._opened_by_severity.copy()
        open_by_kind = Counter(message.kind for message in open_messages)
        open_by_severity = Counter(message.severity for message in open_messages)
        return Overview(
            site=self._site,
            start=start,
            end=end,
            values=dict(zip(QUALITY_NAMES, quality_counts, strict=True)),
            opened={kind: opened_by_kind[kind] for kind in INCIDENT_KINDS},
            open={kind: open_by_kind[kind] for kind in INCIDENT_KINDS},
            opened_by_severity={severity: opened_by_severity[severity] for severity in SEVERITIES},
            open_by_severity={severity: open_by_severity[severity] for severity in SEVERITIES},
            nodes=self._build_node_rows(_sum_by_node(rows, table), open_messages, fault_counts),
        )

    def _count_slots(self) -> None:
        if self._uncounted_slots:
            self._count_points(collect_points(self._uncounted_slots))
            self._uncounted_slots, self._uncounted_point_count = [], 0

    def _count_points(self, table: PointTable) -> None:
        self.counters.add_points(table)
        self._quality_counts += np.bincount(table.points["quality"], minlength=len(Quality))
        start = float(table.points["time"].min())
        self._start = start if self._start is None else min(self._start, start)

    def _add_message(self, message: IncidentMessage) -> None:
        previous = self._open_messages.pop(message.id, None)
        if previous is None:
            self._opened_by_kind[message.kind] += 1
        if previous is None or get_severity_rank(message) > get_severity_rank(previous):
            self._opened_by_severity[message.severity] += 1
        if message.kind == "fault":
            self._fault_counts.update(set(message.nodes).difference(previous.nodes if previous else ()))
        if message.state != "closed":
            self._open_messages[message.id] = message

    def _build_node_rows(
        self, counted_rows: dict[str, NodeRow], messages: list[IncidentMessage], fault_counts: Counter[str]
    ) -> list[NodeRow]:
        """Return a row for each node that has counts, an open incident or a state in the engine."""
        by_precedence = sorted(messages, key=lambda message: -HEALTHS.index(message.kind))
        healths: dict[str, Health] = {node: item.kind for item in by_precedence for node in item.nodes}
        by_severity = sorted(messages, key=get_severity_rank)
        severities = {node: message.severity for message in by_severity for node in message.nodes}
        states, rows = self._node_states, []
        for node in counted_rows | healths | states:
            state = states.get(node)
            row = counted_rows.get(node) or NodeRow(
                node, "waiting" if state and state.is_pending else "unchecked"
            )
            if state and state.muted_until:
                row.health, row.muted_until = "muted", state.muted_until
            row.health, row.severity = healths.get(node, row.health), severities.get(node)
            row.faults, row.location = fault_counts[node], self.settings.locations.get(normalize_name(node))
            rows.append(row)
        return rows


def _sum_by_node(rows: dict[str, dict[str, int]], table: RecordArray) -> dict[str, NodeRow]:
    """Return each node's counts, and the health that follows from its values alone."""
    series_counts = np.array([len(node_rows) for node_rows in rows.values()], np.intp)
    series = table[[row for node_rows in rows.values() for row in node_rows.values()]]
    starts = series_counts.cumsum() - series_counts
    counts = np.add.reduceat(series["counts"], starts)
    # Counters and switches are always `unchecked`, so one checked series makes a node `ok`.
    is_checked = counts[:, [Quality.GOOD, Quality.SUSPECT, *_FAULTY_QUALITIES]].any(axis=1)
    is_missing = np.logical_and.reduceat(series["last_quality"] == Quality.MISSING, starts)
    columns = (
        np.where(is_missing, "silent", np.where(is_checked, "ok", "unchecked")),
        counts.sum(axis=1),
        counts[:, _LOST_QUALITIES].sum(axis=1),
        counts[:, _FAULTY_QUALITIES].sum(axis=1),
        counts[:, Quality.SUSPECT],
        np.minimum.reduceat(series["period"], starts),
    )
    return {
        node: NodeRow(node, health, slots, lost, faulty, suspect=suspect, period=period)
        for node, health, slots, lost, faulty, suspect, period in zip(
            rows, *(column.tolist() for column in columns), strict=True
        )
    }
