"""The status page for a whole trace, as one HTML file of bounded size.

Every value is spooled to a temporary database while the minima and maxima are collected in memory. At the
end, when the incidents are known, the values around them are read back.
"""

import base64
import gzip
import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from sinknode.engine.settings import Settings
from sinknode.errors import InputError
from sinknode.files import open_atomic
from sinknode.history import incident_table, value_table
from sinknode.history.downsampling import Downsampler, merge_points
from sinknode.history.incident_table import IncidentFilter, IncidentSummary
from sinknode.history.points import PointArray, collect_points, estimate_point_count, split_by_series
from sinknode.history.store import MAX_BUFFERED_POINT_COUNT, SCHEMA_DIRECTORY
from sinknode.records import CleanSlot, IncidentMessage, Output
from sinknode.status.monitor import Monitor
from sinknode.status.page import render_page
from sinknode.status.report_ranges import NodeDensity, find_main_range, select_detail_bounds
from sinknode.status.schemas import HistoryRange, NodeDetail, truncate_node_lists
from sinknode.status.series_history import build_series_histories, get_range_mask

MAX_DOWNSAMPLED_POINT_COUNT = 400_000
MAX_DETAIL_POINT_COUNT = 600_000
MAX_INCIDENTS_PER_SEVERITY = 2000
MAX_NODE_NAME_COUNT = 100_000
"""Summed over the node lists of all incidents."""


@contextmanager
def record_report(title: str, settings: Settings) -> Iterator[ReportRecorder]:
    """Yield a recorder whose temporary database is deleted when the block ends."""
    try:
        # For an empty name, SQLite creates an unlinked temporary file.
        with closing(sqlite3.connect("")) as db:
            for path in sorted(SCHEMA_DIRECTORY.glob("*.sql")):
                db.executescript(path.read_text())
            yield ReportRecorder(Monitor(title, settings), db)
    except sqlite3.OperationalError as error:
        raise InputError(f"cannot write the report's temporary file; check TMPDIR: {error}") from error


class ReportRecorder:
    def __init__(self, monitor: Monitor, db: sqlite3.Connection) -> None:
        self._monitor = monitor
        self._db = db
        self._downsampler = Downsampler(MAX_DOWNSAMPLED_POINT_COUNT)
        self._slots: list[CleanSlot] = []
        self._point_count = 0
        self._sources: dict[str, str] = {}
        self._min_periods: dict[str, float] = {}

    def observe_output(self, output: Output) -> None:
        """Record one output. Slots are only queued, and processed in batches."""
        if isinstance(output, IncidentMessage):
            self._monitor.observe_output(output)
            incident_table.save_messages(self._db, [output], uptime=0)
        elif isinstance(output, CleanSlot) and output.nodes:
            self._slots.append(output)
            self._point_count += estimate_point_count(output)
            if self._point_count > MAX_BUFFERED_POINT_COUNT:
                self._flush_slots()

    def write_file(self, path: Path) -> None:
        self._flush_slots()
        incidents = incident_table.read_incidents_by_severity(
            self._db, IncidentFilter(), MAX_INCIDENTS_PER_SEVERITY
        )
        incidents = truncate_node_lists(incidents, MAX_NODE_NAME_COUNT // max(len(incidents), 1))
        points = self._downsampler.get_points()
        overview = msgspec.structs.replace(
            self._monitor.build_overview(),
            incidents=incidents,
            incident_limit=MAX_INCIDENTS_PER_SEVERITY,
            history=_find_history_range(points),
        )
        bounds_by_node = self._select_detail_bounds(incidents) if self._downsampler.spacing else {}
        points = merge_points([points, *self._iter_detail_points(bounds_by_node)])
        series_points = split_by_series(points, sum(map(len, self._monitor.counters.rows.values())))
        # A list of pairs, because "__proto__" is a valid node name.
        details = [
            (node.name, self._encode_node(node.name, series_points, bounds_by_node.get(node.name, [])))
            for node in overview.nodes
        ]
        with open_atomic(path) as file:
            file.write(render_page({"overview": overview, "details": details}))

    def _flush_slots(self) -> None:
        if not self._slots:
            return
        # Successive slots share their lists, so this visits each node only a few times.
        for slot in {(id(slot.nodes), slot.period): slot for slot in self._slots}.values():
            for node in set(slot.nodes):
                self._sources[node] = slot.source
                self._min_periods[node] = min(slot.period, self._min_periods.get(node, math.inf))
        table = collect_points(self._slots)
        self._slots, self._point_count = [], 0
        self._monitor.add_points(table)
        value_table.insert_points(self._db, table, uptime=0)
        nodes, quantities, points = table
        rows, series = self._monitor.counters.get_rows(nodes, quantities), points["series"]
        renumbered = rows[series]
        points["series"] = renumbered
        self._downsampler.add_points(points)

    def _select_detail_bounds(self, incidents: list[IncidentSummary]) -> dict[str, list[float]]:
        rows = self._monitor.counters.rows
        densities = {node: NodeDensity(period, len(rows[node])) for node, period in self._min_periods.items()}
        return select_detail_bounds(incidents, densities, MAX_DETAIL_POINT_COUNT)

    def _iter_detail_points(self, bounds_by_node: dict[str, list[float]]) -> Iterator[PointArray]:
        """Yield the spooled points within `bounds_by_node`, with the counters' rows as series indices."""
        chunks = value_table.iter_newest_chunks(self._db, math.inf) if bounds_by_node else ()
        for chunk in chunks:
            for node in bounds_by_node.keys() & chunk.nodes:
                _, quantities, points = chunk.select_node(node)
                points = points.compress(get_range_mask(bounds_by_node[node], points["time"]))
                if len(points):
                    rows = self._monitor.counters.rows[node]
                    points["series"] = np.array([rows[quantity] for quantity in quantities])[points["series"]]
                    yield points

    def _encode_node(self, node: str, series_points: list[PointArray], bounds: list[float]) -> str:
        """Return the node's NodeDetail as base64 of gzip of JSON, which the page decodes on demand."""
        rows, spacing = self._monitor.counters.rows.get(node, {}), self._downsampler.spacing
        points_by_quantity = {quantity: series_points[row] for quantity, row in rows.items()}
        histories = build_series_histories(
            self._monitor.settings, self._sources.get(node, ""), node, points_by_quantity, spacing, bounds
        )
        detail = NodeDetail(histories, [], spacing, list(zip(bounds[::2], bounds[1::2], strict=True)))
        return base64.b64encode(gzip.compress(msgspec.json.encode(detail), compresslevel=3, mtime=0)).decode()


def _find_history_range(points: PointArray) -> HistoryRange | None:
    if not len(points):
        return None
    times = np.unique(points["time"])
    first, last = find_main_range(times)
    return HistoryRange(float(times[0]), first, last + float(points["period"][points["time"] == last].max()))
