"""An event detector that thresholds a rolling z-score."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sinknode.records import IncidentMessage
from sinknode.times import to_datetime
from sinknode.types import Float64Array
from sinknode_export.evaluation.runner import MethodOutput
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.site import SiteDataset

WINDOW_SLOT_COUNTS = (8, 32, 128, 512, 2048)
THRESHOLDS = (2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 14, 20)
MIN_PEER_COUNT = 4
# A node can open no new event until it has been below the threshold for this long.
COOLDOWN_SLOTS = 40
# Nodes that cross the threshold this soon after an event opened belong to that event.
MERGE_WINDOW_SLOTS = 5


class ZScoreSettings(NamedTuple):
    window_slots: int
    threshold: float


def detect_zscore_events(site: SiteDataset, settings: ZScoreSettings) -> MethodOutput:
    scores = {
        quantity: _compute_zscores(grid, settings.window_slots) for quantity, grid in site.grids.items()
    }
    return replace(
        MethodOutput.from_site(site), messages=list(_iter_events(site, scores, settings.threshold))
    )


def tune_zscore(site: SiteDataset, score: Callable[[list[IncidentMessage]], float]) -> ZScoreSettings:
    """Return the settings whose messages on `site` maximize `score`."""
    results = {}
    for window_slots in WINDOW_SLOT_COUNTS:
        scores = {quantity: _compute_zscores(grid, window_slots) for quantity, grid in site.grids.items()}
        for threshold in THRESHOLDS:
            results[ZScoreSettings(window_slots, threshold)] = score(
                list(_iter_events(site, scores, threshold))
            )
    return max(results, key=results.__getitem__)


def _compute_zscores(grid: Float64Array, window_slots: int) -> Float64Array:
    """Return each reading's absolute deviation from its trailing mean, over its standard deviation.

    A median of three readings removes spikes first, and the median deviation of all nodes is subtracted.
    """
    padded = np.pad(np.nan_to_num(forward_fill(grid)), ((2, 0), (0, 0)), "edge")
    smoothed = np.median(sliding_window_view(padded, 3, axis=0), axis=-1)
    smoothed -= smoothed[0]
    sums = np.pad(smoothed.cumsum(axis=0), ((window_slots, 0), (0, 0)))
    counts = np.minimum(np.arange(len(grid)) + 1, window_slots)[:, None]
    deviations = smoothed - (sums[window_slots:] - sums[:-window_slots]) / counts
    if grid.shape[1] >= MIN_PEER_COUNT:
        deviations -= np.median(deviations, axis=1, keepdims=True)
    scale = deviations.std(axis=0)
    return np.asarray(np.abs(deviations) / np.where(scale > 0, scale, np.inf))


def _iter_events(
    site: SiteDataset, scores: dict[str, Float64Array], threshold: float
) -> Iterator[IncidentMessage]:
    is_over = np.array(list(scores.values())) > threshold
    is_node_over = is_over.any(axis=0)
    last_over_slots, last_open_slot = np.full(len(site.nodes), -np.inf), -np.inf
    for slot in np.flatnonzero(is_node_over.any(axis=1)).tolist():
        is_new = is_node_over[slot] & (slot - last_over_slots > COOLDOWN_SLOTS)
        last_over_slots[is_node_over[slot]] = slot
        if is_new.any() and slot - last_open_slot > MERGE_WINDOW_SLOTS:
            last_open_slot, time = slot, to_datetime(site.get_slot_time(slot + 1))
            nodes = [site.nodes[index] for index in np.flatnonzero(is_new)]
            quantities = [
                name for name, row in zip(scores, is_over[:, slot], strict=True) if row[is_new].any()
            ]
            yield IncidentMessage(str(slot), "event", "open", time, time, nodes, quantities, 0.0, "")
