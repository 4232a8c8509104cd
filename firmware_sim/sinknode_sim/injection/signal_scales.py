"""A quantity's natural variation, which sizes injections to any unit and site."""

import warnings
from typing import NamedTuple

import numpy as np

from sinknode.types import Float64Array

_VARIATION_WINDOW_SLOTS = 20


class SignalScales(NamedTuple):
    step: Float64Array
    """Each node's mean absolute difference between consecutive readings."""
    amplitude: Float64Array
    """Each node's standard deviation, estimated from its 2% and 98% quantiles."""
    local_variation: float
    """The mean absolute change of a node over 20 slots, less the median change of all nodes."""


def forward_fill(grid: Float64Array) -> Float64Array:
    """Replace each NaN by the previous value in its column, and leading NaN by the first value."""
    is_observed = ~np.isnan(grid)
    rows = np.where(is_observed, np.arange(len(grid))[:, None], is_observed.argmax(axis=0))
    return np.take_along_axis(grid, np.maximum.accumulate(rows), axis=0)


def estimate_resolution(grid: Float64Array) -> float:
    """Return the 2% quantile of the non-zero steps between slots, or 0 if there are none."""
    steps = np.abs(np.diff(grid, axis=0))
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.02)) if steps.size else 0.0


def compute_scales(grid: Float64Array) -> SignalScales:
    """Return the scales of a (slots, nodes) grid, with its outliers clipped."""
    filled = np.nan_to_num(forward_fill(grid))
    low, high = np.quantile(filled, [0.02, 0.98], axis=0)
    filled = np.clip(filled, 2 * low - high, 2 * high - low)
    step = np.abs(np.diff(filled, axis=0)).sum(axis=0) / np.maximum((~np.isnan(grid)).sum(axis=0), 1)
    step = np.maximum(step, max(0.1 * step.mean(), estimate_resolution(filled) / 4) or 1e-3)
    changes = filled[_VARIATION_WINDOW_SLOTS:] - filled[:-_VARIATION_WINDOW_SLOTS]
    changes = changes[::3, ~np.isnan(grid).all(axis=0)]
    with warnings.catch_warnings(action="ignore"):
        if changes.shape[1] > 3:
            changes = changes - np.median(changes, axis=1, keepdims=True)
        variation = np.nan_to_num(np.abs(changes).mean())
    return SignalScales(
        step, np.maximum((high - low) / 3.5, 2 * step), float(max(variation, np.median(step)))
    )
