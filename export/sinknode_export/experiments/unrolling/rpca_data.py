"""Windows whose low-rank and sparse parts are known."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sinknode.types import Float64Array
from sinknode_export.datasets.public import load_dataset
from sinknode_export.experiments.unrolling.solvers import Decomposition

NODE_COUNT, SLOT_COUNT = 48, 32
RANK = 3
NOISE_DEVIATION = 0.01
OUTLIER_FRACTION = 0.1
EVENT_COUNT = 4

# Returns one window [nodes, slots]: a background of unit deviation, or a sparse part of 1 to 5 times that.
Sampler = Callable[[np.random.Generator], Float64Array]


class RpcaBatch(NamedTuple):
    windows: Tensor
    truth: Decomposition

    def compute_nmse(self, decomposition: Decomposition) -> Tensor:
        """Return the normalized squared error, averaged over the windows and the two parts."""
        pairs = zip(decomposition, self.truth, strict=True)
        return torch.stack(
            [
                (estimate - truth).square().sum((1, 2)) / truth.square().sum((1, 2))
                for estimate, truth in pairs
            ]
        ).mean()


def sample_batch(
    sample_background: Sampler, sample_sparse: Sampler, count: int, rng: np.random.Generator
) -> RpcaBatch:
    low_rank, sparse = (
        torch.tensor(np.array([sample(rng) for _ in range(count)])).float()
        for sample in (sample_background, sample_sparse)
    )
    noise = torch.tensor(rng.normal(0, NOISE_DEVIATION, low_rank.shape)).float()
    return RpcaBatch(low_rank + sparse + noise, Decomposition(low_rank, sparse))


def sample_low_rank(rng: np.random.Generator) -> Float64Array:
    return np.asarray(rng.normal(size=(NODE_COUNT, RANK)) @ rng.normal(size=(RANK, SLOT_COUNT)) / RANK**0.5)


def build_recorded_sampler(grid: Float64Array) -> Sampler:
    """Return a sampler of windows of the most complete nodes in `grid[slot, node]`, gaps interpolated."""
    slots = np.arange(len(grid))
    is_observed = np.isfinite(grid)
    nodes = np.sort(np.argsort(-is_observed.sum(axis=0))[:NODE_COUNT])
    series = np.empty((len(nodes), len(grid)))
    for row, node in enumerate(nodes.tolist()):
        observed_slots = np.flatnonzero(is_observed[:, node])
        values = grid[observed_slots, node]
        series[row] = np.interp(slots, observed_slots, values)

    def sample(rng: np.random.Generator) -> Float64Array:
        first = rng.integers(len(slots) - SLOT_COUNT)
        window = series[:, first : first + SLOT_COUNT]
        return np.asarray((window - window.mean()) / window.std())

    return sample


def load_lab_samplers(data_directory: Path) -> tuple[Sampler, Sampler]:
    """Return samplers of the first 60% of Intel Lab's temperatures, and of the rest."""
    grid = load_dataset(data_directory, "lab").grids["temperature"]
    training_grid, test_grid = np.split(grid, [len(grid) * 3 // 5])
    return build_recorded_sampler(training_grid), build_recorded_sampler(test_grid)


def sample_outliers(rng: np.random.Generator) -> Float64Array:
    sizes = rng.uniform(1, 5, (NODE_COUNT, SLOT_COUNT)) * rng.choice([-1, 1], (NODE_COUNT, SLOT_COUNT))
    return np.asarray(sizes * (rng.random((NODE_COUNT, SLOT_COUNT)) < OUTLIER_FRACTION))


def sample_events(rng: np.random.Generator) -> Float64Array:
    """Return a window in which each event shifts 2 to 5 adjacent nodes for 2 to 5 slots."""
    window = np.zeros((NODE_COUNT, SLOT_COUNT))
    for _ in range(EVENT_COUNT):
        node_count, slot_count = rng.integers(2, 6, size=2)
        node, slot = rng.integers(NODE_COUNT - node_count + 1), rng.integers(SLOT_COUNT - slot_count + 1)
        shifts = rng.choice([-1, 1]) * rng.uniform(1, 5, (node_count, slot_count))
        window[node : node + node_count, slot : slot + slot_count] += shifts
    return window
