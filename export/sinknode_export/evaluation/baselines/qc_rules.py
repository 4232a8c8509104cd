"""The range, spike and flat-line tests of environmental quality control."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from sinknode.types import BoolArray, Float64Array
from sinknode_export.evaluation.runner import MethodOutput, stack_grids
from sinknode_sim.injection.signal_scales import compute_scales
from sinknode_sim.site import SiteDataset


class QcThresholds(NamedTuple):
    """A reading is faulty if any of its statistics exceeds the threshold. Infinity disables a test."""

    range: float
    """The distance from the series' median, in units of its standard deviation."""
    spike: float
    """The distance outside the interval between the adjacent readings, in units of the series' mean step."""
    flat_line: float
    """The count of consecutive repeats of one value."""


THRESHOLD_GRID = [
    QcThresholds(*values)
    for values in product(
        (3, 5, 8, 15, 30, 100, math.inf),
        (1, 2, 3, 6, 12, 25, 50, math.inf),
        (4, 8, 16, 32, 64, 128, math.inf),
    )
]


def apply_qc_rules(site: SiteDataset, thresholds: QcThresholds) -> MethodOutput:
    """Remove the readings that fail a test."""
    output, is_faulty = MethodOutput.from_site(site), _flag_readings(_compute_statistics(site), thresholds)
    return replace(output, value=np.where(is_faulty, np.nan, output.value), altered=is_faulty)


def tune_qc_rules(site: SiteDataset, score: Callable[[BoolArray], float]) -> QcThresholds:
    """Return the thresholds whose flags on `site` maximize `score`."""
    statistics = _compute_statistics(site)
    return max(THRESHOLD_GRID, key=lambda thresholds: score(_flag_readings(statistics, thresholds)))


def _flag_readings(statistics: Float64Array, thresholds: QcThresholds) -> BoolArray:
    return np.asarray((statistics > np.reshape(thresholds, (-1, 1, 1, 1))).any(axis=0))


def _compute_statistics(site: SiteDataset) -> Float64Array:
    """Return the statistics of `QcThresholds`, shaped (3, slots, quantities, nodes), 0 with no reading."""
    statistics = {quantity: _compute_grid_statistics(grid) for quantity, grid in site.grids.items()}
    return np.ascontiguousarray(np.moveaxis(stack_grids(statistics), -1, 0))


def _compute_grid_statistics(grid: Float64Array) -> Float64Array:
    scales, statistics = compute_scales(grid), np.zeros((*grid.shape, len(QcThresholds._fields)))
    for node, series in enumerate(grid.T):
        slots = np.flatnonzero(np.isfinite(series))
        if not slots.size:
            continue
        values, positions = series[slots], np.arange(len(slots))
        padded = np.pad(values, 1, "edge")
        lower, upper = np.sort([padded[:-2], padded[2:]], axis=0)
        change_positions = np.where(values != padded[:-2], positions, 0)
        run_starts = np.maximum.accumulate(change_positions)
        statistics[slots, node] = np.column_stack(
            [
                np.abs(values - np.median(values)) / scales.amplitude[node],
                np.abs(values - values.clip(lower, upper)) / scales.step[node],
                positions - run_starts,
            ]
        )
    return statistics
