"""The nodes and series of a group. Each has a table row, so that a slot needs no Python loop over them."""

import math
import sys
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sinknode.engine.clock import ClockSkew
from sinknode.engine.settings import MAX_ABSOLUTE_VALUE, SourceSettings
from sinknode.pipeline import LOOKAHEAD
from sinknode.pipeline.signal_kind import infer_signal_kind
from sinknode.records import Quality
from sinknode.row_table import RecordArray, RowTable
from sinknode.types import IndexArray

# Each column's dtype and default. The names are stored keys.
SERIES_COLUMNS: dict[str, tuple[Any, float]] = {
    "node": ("<i8", -1),
    "pipeline_index": ("<i8", -1),
    "low": ("<f8", -MAX_ABSOLUTE_VALUE),
    "high": ("<f8", MAX_ABSOLUTE_VALUE),
    "is_passthrough": ("?", False),
    "is_inertial": ("?", False),
    # Maintained by series_activity.py
    "report_count": ("<i8", 0),  # slots in which it was reported
    "first_slot": ("<f8", math.nan),
    "last_slot": ("<f8", math.nan),
    "last_time": ("<f8", math.nan),
    "last_value": ("<f8", math.nan),
    "held_value": ("<f8", math.nan),  # the output for `last_value`, with its margin and quality
    "held_margin": ("<f8", math.nan),
    "held_quality": ("u1", Quality.UNCHECKED),
    "was_missing": ("?", False),
}
NODE_COLUMNS: dict[str, tuple[Any, float]] = {
    "muted_until_slot": ("<f8", -math.inf),
    # Maintained by cadence.py
    "period": ("<f8", math.nan),  # at least the group's
    "reference_row": ("<i8", -1),  # the series whose gaps are measured
    "reference_time": ("<f8", math.nan),
    "reference_gap": ("<f8", math.nan),
    "former_period": ("<f8", 0),  # the slower period that it has left and may return to
    # Maintained by silence_timer.py, in slots without the agent's downtime
    "report_count": ("<i8", 0),
    "first_report": ("<f8", math.nan),
    "last_report": ("<f8", math.nan),
    "last_gap": ("<f8", 0),
    "former_until": ("<f8", -math.inf),  # `former_period` extends the timeout until then
    "learnt_timeout": ("<f8", math.nan),
    "deadline": ("<f8", math.inf),
    "offline_flags": ("u1", 0),
    "offline_slot": ("<f8", math.nan),
    "was_silent": (("?", LOOKAHEAD), False),  # in the newest ended slots
    # Maintained by silence.py
    "incident": ("<i8", -1),
    "recent_outages": (("<f8", 2), 0),  # in seconds
}
_DEFAULT_SERIES_ROW = RowTable.from_columns(SERIES_COLUMNS).default_row


class NodeEntry(msgspec.Struct, gc=False):
    row: int
    series: dict[str, int] = {}
    """The row of each quantity."""
    newest_time: float = -math.inf
    """The time of its newest reading, by its own clock."""
    clock_offset: float = 0.0
    """Seconds added to its times, because its clock is behind."""
    clock_skew: ClockSkew | None = None


class SeriesIndex(NamedTuple):
    """The series, sorted by node and quantity."""

    rows: IndexArray
    nodes: NDArray[np.object_]
    quantities: NDArray[np.object_]


class SeriesRegistry(msgspec.Struct, dict=True):
    entries: dict[str, NodeEntry] = {}
    series_table: RowTable = msgspec.field(default_factory=lambda: RowTable.from_columns(SERIES_COLUMNS))
    node_table: RowTable = msgspec.field(default_factory=lambda: RowTable.from_columns(NODE_COLUMNS))

    def __post_init__(self) -> None:
        self._index: SeriesIndex | None = None
        self._node_names = {entry.row: node for node, entry in self.entries.items()}

    @property
    def series(self) -> RecordArray:
        return self.series_table.rows

    @property
    def nodes(self) -> RecordArray:
        return self.node_table.rows

    def add_node(self, node: str) -> NodeEntry:
        entry = self.entries[node] = NodeEntry(self.node_table.allocate_row())
        self._node_names[entry.row] = node
        return entry

    def add_series(self, entry: NodeEntry, quantity: str, slot: int) -> int:
        row = entry.series[sys.intern(quantity)] = self.series_table.allocate_row()
        self.series["node"][row] = entry.row
        self.series["first_slot"][row] = self.series["last_slot"][row] = slot
        self._index = None
        return row

    def find_emptied_nodes(self, rows: list[int]) -> list[str]:
        """Return the nodes that have no series but those at `rows`."""
        row_set = set(rows)
        nodes = self.get_node_names(np.unique(self.series["node"][rows]))
        return [node for node in nodes if row_set.issuperset(self.entries[node].series.values())]

    def remove_series(self, rows: list[int]) -> None:
        """Remove the series at `rows`, and the nodes that are left with none."""
        row_set = set(rows)
        for node in self.get_node_names(np.unique(self.series["node"][rows])):
            entry = self.entries[node]
            entry.series = {quantity: row for quantity, row in entry.series.items() if row not in row_set}
            if not entry.series:
                del self.entries[node], self._node_names[entry.row]
                self.node_table.release_rows([entry.row])
            elif self.nodes["reference_row"][entry.row] in row_set:
                self.nodes["reference_row"][entry.row] = next(iter(entry.series.values()))
        self.series_table.release_rows(rows)
        self._index = None

    def get_node_names(self, rows: IndexArray) -> list[str]:
        return [self._node_names[row] for row in rows.tolist()]

    def get_index(self) -> SeriesIndex:
        """Return the same object until a series is added or removed."""
        if self._index is None:
            self._index = build_series_index({node: entry.series for node, entry in self.entries.items()})
        return self._index


def build_series_index(rows_by_node: dict[str, dict[str, int]]) -> SeriesIndex:
    triples = sorted(
        (node, quantity, row) for node, rows in rows_by_node.items() for quantity, row in rows.items()
    )
    nodes, quantities, rows = np.array(triples, object).reshape(-1, 3).T
    return SeriesIndex(rows.astype(np.intp), nodes, quantities)


def configure_series(series: RecordArray, row: int, quantity: str, source: SourceSettings) -> None:
    """Write the columns of `series[row]` that follow from the settings."""
    kind = source.get_kind(quantity) or infer_signal_kind(quantity, source.get_unit(quantity))
    series["low"][row], series["high"][row] = source.get_range(quantity)
    series["is_passthrough"][row] = is_passthrough = source.is_passthrough(quantity)
    series["is_inertial"][row] = kind == "inertial" and not is_passthrough


def create_series_rows(count: int) -> RecordArray:
    """Return `count` default rows, for series that belong to no group."""
    return _DEFAULT_SERIES_ROW.repeat(count)
