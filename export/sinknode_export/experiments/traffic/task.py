"""A traffic tensor with a random sample of its cells observed, and the error on the other cells."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from sinknode.types import BoolArray, Float64Array
from sinknode_export.experiments.traffic.dcae import DcaeCompleter, DcaeConfig

# Every fourth block of slots is used to choose ranks and epochs. The other blocks are scored.
BLOCK_SLOTS, VALIDATION_BLOCK_INTERVAL = 288, 4
HIDDEN_FRACTION, HUBER_THRESHOLD = 0.3, 0.3
BEST_VARIANT = "DCAE, pairs scaled, cells hidden and Huber loss"
DCAE_VARIANTS = {
    "DCAE as printed": DcaeConfig(),
    "DCAE, pairs scaled": DcaeConfig(scales_each_pair=True),
    "DCAE, cells hidden": DcaeConfig(hidden_fraction=HIDDEN_FRACTION),
    "DCAE, pairs scaled and cells hidden": DcaeConfig(hidden_fraction=HIDDEN_FRACTION, scales_each_pair=True),
    BEST_VARIANT: DcaeConfig(
        hidden_fraction=HIDDEN_FRACTION, scales_each_pair=True, huber_threshold=HUBER_THRESHOLD
    ),
}


class ErrorRatios(NamedTuple):
    """‖error‖ / ‖truth‖ over the unobserved cells of each set of slots."""

    validation: float
    test: float


class CompletionTask:
    """`traffic[slot, source, destination]` is NaN where the data set has no value."""

    def __init__(self, traffic: Float64Array, sampling_rate: float, seed: int) -> None:
        self.traffic, self.sampling_rate, self.seed = traffic, sampling_rate, seed
        is_sampled = np.random.default_rng(seed).random(traffic.shape) < sampling_rate
        self.observed = np.where(is_sampled, traffic, np.nan)
        self._is_unobserved = np.isfinite(traffic) & ~is_sampled
        self._is_validation = np.arange(len(traffic)) // BLOCK_SLOTS % VALIDATION_BLOCK_INTERVAL == 0

    def score(self, estimate: Float64Array, slot_mask: BoolArray | bool = True) -> ErrorRatios:
        ratios = []
        for slots in (self._is_validation, ~self._is_validation):
            cells = self._is_unobserved & (slots & slot_mask)[:, None, None]
            truth = self.traffic[cells]
            ratios.append(float(np.linalg.norm(estimate[cells] - truth) / np.linalg.norm(truth)))
        return ErrorRatios(*ratios)


def train_dcae(task: CompletionTask, config: DcaeConfig, epochs: int) -> Iterator[tuple[int, ErrorRatios]]:
    """Train on the observed cells, and yield the epoch number and the errors at each checkpoint."""
    return _train_and_score(task, task.observed, config, epochs, slot_mask=True)


def train_dcae_on_complete_slots(
    task: CompletionTask, width: int, epochs: int
) -> Iterator[tuple[int, ErrorRatios]]:
    """Like `train_dcae`, but train on every cell of the even slots, and score the odd slots.

    This is a reference, not a valid method: it gives the error of a DCAE that has complete training data.
    """
    is_odd = np.arange(len(task.traffic)) % 2 == 1
    config = DcaeConfig(width, 1 - task.sampling_rate, scales_each_pair=True)
    return _train_and_score(task, task.traffic[~is_odd], config, epochs, slot_mask=is_odd)


def _train_and_score(
    task: CompletionTask,
    training_traffic: Float64Array,
    config: DcaeConfig,
    epochs: int,
    slot_mask: BoolArray | bool,
) -> Iterator[tuple[int, ErrorRatios]]:
    torch.manual_seed(task.seed)
    completer = DcaeCompleter(training_traffic, config)
    checkpoint = 1
    for epoch in range(1, epochs + 1):
        completer.train_epoch()
        if epoch in (checkpoint, epochs):
            checkpoint = int(1.25 * epoch) + 1
            yield epoch, task.score(completer.complete(task.observed), slot_mask)
