"""The agent's history: written within its commits, and read from any thread.

Incidents are written by the commit that contains their message. Clean values are buffered and written with
the engine's snapshot, or when the buffer is full. The buffer survives a crash without any write, because
replaying the journal from the snapshot produces the same slots again.
"""

import math
import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from sinknode.history import incident_table, value_table
from sinknode.history.incident_table import IncidentFilter, IncidentSummary
from sinknode.history.points import PointTable, collect_points, estimate_point_count, select_node_values
from sinknode.records import CleanSlot, IncidentMessage, Output

SCHEMA_DIRECTORY = Path(__file__).with_name("schema")
MAX_BUFFERED_POINT_COUNT = 250_000


class History:
    """One thread calls `restore_slots`, `save_outputs` and `confirm_save`. Any thread may read."""

    def __init__(self, database_path: Path, retention_seconds: float, max_bytes: float) -> None:
        self.retention_seconds = retention_seconds
        self.value_bytes = 0
        """The size of the stored clean values, as of the last flush."""
        self._database_path = database_path
        self._max_bytes = max_bytes
        self._buffer: deque[CleanSlot] = deque()
        self._buffered_point_count = 0
        self._unconfirmed_slots: list[CleanSlot] | None = []
        """The slots that `confirm_save` adds to the buffer, or None if it empties the buffer."""

    def restore_slots(self, outputs: Iterable[Output]) -> None:
        """Buffer the slots of a journal replay. Those that overflow the buffer are already stored."""
        self._buffer_slots(_select_slots(outputs))
        while self._buffered_point_count > MAX_BUFFERED_POINT_COUNT:
            self._buffered_point_count -= estimate_point_count(self._buffer.popleft())

    def save_outputs(
        self, db: sqlite3.Connection, outputs: list[Output], uptime: float, *, flush: bool
    ) -> None:
        """Write `outputs` in the caller's transaction, with the buffer if `flush` is true or it is full.

        Call `confirm_save` after the commit. If the commit fails, pass the same outputs again.
        """
        messages = (output for output in outputs if isinstance(output, IncidentMessage))
        incident_table.save_messages(db, messages, uptime)
        slots = self._unconfirmed_slots = _select_slots(outputs)
        point_count = self._buffered_point_count + sum(map(estimate_point_count, slots))
        if flush or point_count > MAX_BUFFERED_POINT_COUNT:
            self._unconfirmed_slots = None
            if point_count:
                value_table.insert_points(db, collect_points([*self._buffer, *slots]), uptime)
            self.value_bytes = value_table.prune_chunks(db, uptime - self.retention_seconds, self._max_bytes)
        if flush:
            incident_table.prune_incidents(db, uptime)

    def confirm_save(self) -> None:
        """Update the buffer, now that the transaction of the last `save_outputs` is committed."""
        if self._unconfirmed_slots is None:
            self._buffer, self._buffered_point_count = deque(), 0
        else:
            self._buffer_slots(self._unconfirmed_slots)
        self._unconfirmed_slots = []

    def iter_node_points(self, node: str, start: float, end: float) -> Iterator[PointTable]:
        """Yield the points of `node` from `start` to `end`, oldest tables first. A point may repeat."""
        # The buffer is read first: a concurrent flush then repeats its points instead of hiding them.
        slots = [select_node_values(slot, node) for slot in self._buffer.copy() if start <= slot.time <= end]
        with self._connect() as db:
            for chunk in value_table.iter_node_chunks(db, node, start, end):
                nodes, quantities, points = chunk.select_node(node)
                is_in_range = (points["time"] >= start) & (points["time"] <= end)
                yield PointTable(nodes, quantities, points.compress(is_in_range))
        if slots:
            yield collect_points(slots)

    def iter_newest_points(self, max_point_count: int) -> Iterator[PointTable]:
        """Yield up to `max_point_count` of the newest stored points and then the buffered ones."""
        slots = list(self._buffer.copy())
        with self._connect() as db:
            yield from value_table.iter_newest_chunks(db, max_point_count)
        if slots:
            yield collect_points(slots)

    def read_start_time(self) -> float | None:
        """Return the time of the earliest clean value, or None if there is none."""
        start_time = min((slot.time for slot in self._buffer.copy()), default=math.inf)
        with self._connect() as db:
            if (stored_start_time := value_table.read_start_time(db)) is not None:
                start_time = min(start_time, stored_start_time)
        return None if start_time == math.inf else start_time

    def read_incidents(self, incident_filter: IncidentFilter, limit: int) -> list[IncidentSummary]:
        """Return up to `limit` matching incidents of each severity, so that `info` cannot hide alerts."""
        with self._connect() as db:
            return incident_table.read_incidents_by_severity(db, incident_filter, limit)

    def _connect(self) -> closing[sqlite3.Connection]:
        """Open a connection per read, so that readers follow a store that was replaced."""
        return closing(sqlite3.connect(f"{self._database_path.resolve().as_uri()}?mode=ro", uri=True))

    def _buffer_slots(self, slots: list[CleanSlot]) -> None:
        self._buffer += slots
        self._buffered_point_count += sum(map(estimate_point_count, slots))


def _select_slots(outputs: Iterable[Output]) -> list[CleanSlot]:
    return [output for output in outputs if isinstance(output, CleanSlot) and output.nodes]
