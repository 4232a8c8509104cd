"""Adapts a trained model to one site's unlabelled readings."""

import math
from dataclasses import replace

import numpy as np

from sinknode.models import Models
from sinknode_export.evaluation.evaluator import Scores
from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_export.training.trainer import TrainingConfig
from sinknode_sim.injection.signal_scales import compute_scales, forward_fill
from sinknode_sim.site import SiteDataset

STEPS_PER_ROUND = 60
_MAX_SLOT_COUNT, _MAX_NODE_COUNT = 12_000, 64
_MAX_STEP_RATIO = 10
_ALTERED_TOLERANCE = 0.0002


def build_fine_tuning_config(round_count: int, seed: int) -> TrainingConfig:
    """Return a config in which 30% of the sites are generated, which limits catastrophic forgetting."""
    return TrainingConfig(
        step_count=round_count * STEPS_PER_ROUND,
        batch_row_count=8,
        pool_row_count=min(8 * round_count, 400),
        seed=seed,
        stream_slot_count=2048,
        learning_rate=5e-4,
        real_fraction=0.7,
        forced_fraction=0,
        is_compiled=False,
    )


def remove_faulty_readings(site: SiteDataset, models: Models) -> SiteDataset:
    """Return the latest slots of the nodes with the most readings, with NaN where `models` alter a reading.

    An altered reading is kept if it is within the range of the accepted ones and its step is non-zero and
    under `_MAX_STEP_RATIO` mean steps: it may be a false positive, which fine-tuning should correct.
    """
    node_indices = site.rank_nodes_by_reading_count()[:_MAX_NODE_COUNT]
    site = site.slice_slots(max(site.slot_count - _MAX_SLOT_COUNT, 0)).select_nodes(node_indices)
    altered = build_pipeline_method(models)(site).altered.swapaxes(0, 1)
    grids = {}
    for (quantity, grid), is_altered in zip(site.grids.items(), altered, strict=True):
        accepted = np.where(is_altered, np.nan, grid)
        if np.isnan(accepted).all():
            continue
        step = np.abs(np.diff(forward_fill(grid), axis=0, prepend=np.nan))
        is_plausible_step = (step > 0) & (step < _MAX_STEP_RATIO * compute_scales(accepted).step)
        is_in_range = (grid >= np.nanmin(accepted)) & (grid <= np.nanmax(accepted))
        grids[quantity] = np.where(is_plausible_step & is_in_range, grid, accepted)
    return replace(site, grids=grids)


def is_improvement(old: Scores, new: Scores) -> bool:
    """Return whether `new` has a positive total gain, and alters no more of the original readings."""
    gains = [
        new.faults.flagged_f1 - old.faults.flagged_f1,
        new.events.f1 - old.events.f1,
        (old.gaps.single - new.gaps.single + old.gaps.outage - new.gaps.outage) / 2,
        10 * (old.healthy.altered - new.healthy.altered),
    ]
    is_within_tolerance = new.healthy.altered <= old.healthy.altered + _ALTERED_TOLERANCE
    return is_within_tolerance and sum(gain for gain in gains if not math.isnan(gain)) > 0
