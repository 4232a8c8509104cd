"""Converts points to the JSON form that the charts draw."""

from collections.abc import Mapping, Sequence

import numpy as np

from sinknode.engine.settings import Settings
from sinknode.history.points import PointArray, get_faulty_mask
from sinknode.status.schemas import Limit, SeriesHistory
from sinknode.types import BoolArray, Float64Array

# Points that are more periods apart than this have a gap between them.
_MAX_STEP_PERIODS = 1.5


def build_series_histories(
    settings: Settings,
    source: str,
    node: str,
    points_by_quantity: Mapping[str, PointArray],
    spacing: float,
    full_resolution_bounds: Sequence[float] = (),
) -> list[SeriesHistory]:
    """Return the series of `node` that have points, sorted by quantity.

    The points are downsampled to buckets of `spacing` seconds, except within `full_resolution_bounds`.
    """
    histories = []
    for quantity, points in sorted(points_by_quantity.items()):
        if not len(points):
            continue
        time, period = points["time"], points["period"]
        faulty_indices = np.flatnonzero(get_faulty_mask(points))
        estimate_indices = np.flatnonzero(~np.isnan(points["margin"]))
        # The points of adjacent buckets can be up to two buckets apart without a gap between them.
        is_exact = get_range_mask(full_resolution_bounds, time)
        longer_period = np.maximum(period[:-1], period[1:])
        is_exact_pair = is_exact[:-1] & is_exact[1:]
        bucket_gap = 2 * spacing * ~is_exact_pair
        max_step = _MAX_STEP_PERIODS * longer_period + bucket_gap
        history = SeriesHistory(
            quantity=quantity,
            unit=settings.get_source(source).get_unit(quantity) or "",
            period=float(period[-1]),
            time=time.tolist(),
            value=points["value"].tolist(),
            quality=points["quality"].tolist(),
            raw=dict(zip(faulty_indices.tolist(), points["raw"][faulty_indices].tolist(), strict=True)),
            margin=dict(
                zip(estimate_indices.tolist(), points["margin"][estimate_indices].tolist(), strict=True)
            ),
            gaps=(np.flatnonzero(np.diff(time) > max_step) + 1).tolist(),
            limits=_find_limits(settings, node, quantity),
        )
        histories.append(history)
    return histories


def get_range_mask(bounds: Sequence[float], times: Float64Array) -> BoolArray:
    """Return True for the `times` within the ranges of `bounds`, which alternates starts and ends."""
    mask: BoolArray = np.searchsorted(bounds, times, side="right") % 2 == 1
    return mask


def _find_limits(settings: Settings, node: str, quantity: str) -> list[Limit]:
    limits = []
    for rule in settings.rules.limits:
        if rule.matches_series(node, quantity):
            if rule.above is not None:
                limits.append(Limit("above", rule.above, rule.get_duration_seconds()))
            if rule.below is not None:
                limits.append(Limit("below", rule.below, rule.get_duration_seconds()))
    return limits
