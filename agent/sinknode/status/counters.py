"""Per-series counts of slots by quality, updated for many slots at once."""

import numpy as np
from numpy.typing import NDArray

from sinknode.engine.series_activity import compute_retirement_slots
from sinknode.history.points import PointTable
from sinknode.records import Quality
from sinknode.row_table import RecordArray, RowTable
from sinknode.types import Float64Array, IndexArray


class QualityCounters:
    """One row per series: its slot counts by quality, and the quality, end and period of its last slot."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, int]] = {}
        """Row indices by node and quantity. An inner dict is replaced, never modified."""
        self._table = RowTable.from_columns(
            {
                "counts": ((np.int64, len(Quality)), 0),
                "last_quality": (np.uint8, Quality.GOOD),
                "end_time": (np.float64, 0.0),
                "period": (np.float64, 1.0),
            }
        )
        self._cached_layout: tuple[list[str], list[str], IndexArray] | None = None

    def add_points(self, table: PointTable) -> None:
        """Count the points of `table`, in which every series must have at least one."""
        series_rows = self.get_rows(table.nodes, table.quantities)
        points, rows = table.points, self._table.rows
        series, quality = points["series"].astype(np.intp), points["quality"]
        shape = len(series_rows), len(Quality)
        counts = np.bincount(series * len(Quality) + quality, minlength=shape[0] * shape[1]).reshape(shape)

        last_indices = counts.sum(axis=1).cumsum() - 1
        first_points = points[np.append(0, last_indices[:-1] + 1)]
        counts[:, Quality.MISSING] += _count_pending_slots(rows[series_rows], first_points["time"])
        gap_starts = np.flatnonzero((quality[:-1] == Quality.MISSING) & (series[:-1] == series[1:]))
        before, after = points[gap_starts], points[gap_starts + 1]
        omitted = _count_omitted_slots(after["time"] - before["time"] - before["period"], before["period"])
        np.add.at(counts[:, Quality.MISSING], series[gap_starts], omitted)

        last_points = points[last_indices]
        rows["counts"][series_rows] += counts
        rows["last_quality"][series_rows] = last_points["quality"]
        times, periods = last_points["time"], last_points["period"]
        end_times = times + periods
        rows["end_time"][series_rows] = end_times
        rows["period"][series_rows] = periods

    def copy_table(self, time: float) -> RecordArray:
        """Return a copy of the rows, in which each series that is still missing is counted up to `time`."""
        rows = self._table.rows.copy()
        rows["counts"][:, Quality.MISSING] += _count_pending_slots(rows, time)
        return rows

    def remove_node(self, node: str) -> None:
        self._table.release_rows(self.rows.pop(node).values())
        self._cached_layout = None

    def get_rows(self, nodes: list[str], quantities: list[str]) -> IndexArray:
        """Return the row index of each series, allocating rows for new ones."""
        if self._cached_layout is None or self._cached_layout[:2] != (nodes, quantities):
            rows = np.fromiter(map(self._get_row, nodes, quantities, strict=True), np.intp, len(nodes))
            self._cached_layout = nodes, quantities, rows
        return self._cached_layout[2]

    def _get_row(self, node: str, quantity: str) -> int:
        try:
            return self.rows[node][quantity]
        except KeyError:
            row = self._table.allocate_row()
            self.rows[node] = self.rows.get(node, {}) | {quantity: row}
            return row


def _count_pending_slots(rows: RecordArray, time: Float64Array | float) -> NDArray[np.int64]:
    """Return the slots from each row's last slot to `time` if that slot was `missing`, and otherwise 0."""
    omitted = _count_omitted_slots(time - rows["end_time"], rows["period"])
    return np.where(rows["last_quality"] == Quality.MISSING, omitted, 0)


def _count_omitted_slots(gap_seconds: Float64Array, period: Float64Array) -> NDArray[np.int64]:
    """Return the slots in the gap after a `missing` row. The engine outputs no rows for them."""
    gap_slots = gap_seconds / period
    # A gap in which the engine retired the series is not loss.
    is_loss = (gap_slots > 0) & (gap_slots <= compute_retirement_slots(period))
    return np.where(is_loss, gap_slots, 0).round().astype(np.int64)
