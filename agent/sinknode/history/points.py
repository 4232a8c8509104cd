"""Clean values in long format, one point per series and slot, so that many slots are processed at once."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinknode.records import CleanSlot, Quality
from sinknode.types import BoolArray

POINT_DTYPE = np.dtype(
    [
        ("series", "<u4"),
        ("time", "<f8"),
        ("period", "<f8"),
        ("value", "<f8"),
        ("raw", "<f8"),
        ("margin", "<f8"),
        ("quality", "u1"),
    ]
)
PointArray = NDArray[np.void]
_POINT_FIELDS = ("nodes", "quantities", "value", "raw", "margin", "quality", "fault_probability", "is_held")
"""The fields of CleanSlot that have one element per series."""

# The fixed memory cost of a CleanSlot and its arrays, expressed in points.
_SLOT_OVERHEAD_POINT_COUNT = 30


class PointTable(NamedTuple):
    """`points["series"]` indexes `nodes` and `quantities`, which are sorted by node and then quantity.

    `points` is sorted by series. Within a series, the points are in the order of their slots.
    `raw` is NaN except for faulty readings: elsewhere it equals `value` or does not exist.
    """

    nodes: list[str]
    quantities: list[str]
    points: PointArray

    def slice_series(self, first_index: int, stop_index: int) -> PointTable:
        """Return a copy that has only the series from `first_index` up to, but excluding, `stop_index`."""
        series = self.points["series"]
        points = self.points[bisect_left(series, first_index) : bisect_left(series, stop_index)].copy()
        points["series"] -= first_index
        return PointTable(self.nodes[first_index:stop_index], self.quantities[first_index:stop_index], points)

    def select_node(self, node: str) -> PointTable:
        """Return a copy that has only the series of `node`."""
        return self.slice_series(bisect_left(self.nodes, node), bisect_right(self.nodes, node))


def get_faulty_mask(points: PointArray) -> BoolArray:
    """Return True for each point whose reading was removed as faulty."""
    mask: BoolArray = (points["quality"] == Quality.REPLACED) | (points["quality"] == Quality.REJECTED)
    return mask


def estimate_point_count(slot: CleanSlot) -> int:
    """Return the memory that a buffered `slot` occupies, expressed in points."""
    return len(slot.nodes) + _SLOT_OVERHEAD_POINT_COUNT


def select_node_values(slot: CleanSlot, node: str) -> CleanSlot:
    """Return `slot` with the series of `node` alone."""
    rows = slice(bisect_left(slot.nodes, node), bisect_right(slot.nodes, node))
    return replace(slot, **{name: getattr(slot, name)[rows] for name in _POINT_FIELDS})


def collect_points(slots: Sequence[CleanSlot]) -> PointTable:
    """Return the values of `slots`, which must not be empty, as one table."""
    layouts, layout_indices = _find_layouts(slots)
    if len(layouts) == 1:
        nodes, quantities = layouts[0]
        series_by_layout = [np.arange(len(nodes))]
    else:
        keys = sorted({key for layout in layouts for key in zip(*layout, strict=True)})
        nodes, quantities = [node for node, _ in keys], [quantity for _, quantity in keys]
        get_index = {key: index for index, key in enumerate(keys)}.__getitem__
        series_by_layout = [
            np.fromiter(map(get_index, zip(*layout, strict=True)), np.intp) for layout in layouts
        ]
    # A stable sort of 8-bit or 16-bit integers is a radix sort.
    series = np.concatenate([series_by_layout[index] for index in layout_indices])
    order = series.astype(np.min_scalar_type(len(nodes))).argsort(kind="stable")
    slot_indices = np.repeat(np.arange(len(slots)), [len(slot.nodes) for slot in slots])[order]

    points = np.empty(len(order), POINT_DTYPE)
    points["series"] = series[order]
    for name in ("time", "period"):
        points[name] = np.array([getattr(slot, name) for slot in slots])[slot_indices]
    for name in ("value", "raw", "margin", "quality"):
        points[name] = np.concatenate([getattr(slot, name) for slot in slots])[order]
    points["raw"][~get_faulty_mask(points)] = np.nan
    return PointTable(nodes, quantities, points)


def _find_layouts(slots: Sequence[CleanSlot]) -> tuple[list[tuple[list[str], list[str]]], list[int]]:
    """Return the (nodes, quantities) lists of `slots` without consecutive repeats, and each slot's index."""
    layouts: list[tuple[list[str], list[str]]] = []
    layout_indices = []
    last_index_by_period: dict[float, int] = {}
    for slot in slots:
        index = last_index_by_period.get(slot.period)
        if index is None or layouts[index] != (slot.nodes, slot.quantities):
            index = last_index_by_period[slot.period] = len(layouts)
            layouts.append((slot.nodes, slot.quantities))
        layout_indices.append(index)
    return layouts, layout_indices


def split_by_series(points: PointArray, series_count: int) -> list[PointArray]:
    """Return a view of `points`, which is sorted by series, for each series index below `series_count`."""
    return np.split(points, np.searchsorted(points["series"], np.arange(1, series_count)))
