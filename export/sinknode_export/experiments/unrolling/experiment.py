"""The experiment of the ISTA-Net and ADMM-Net papers: a few learnt layers against many tuned iterations."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from sinknode.files import open_atomic
from sinknode.types import Float64Array
from sinknode_export.experiments.unrolling import solvers
from sinknode_export.experiments.unrolling.rpca_data import (
    NODE_COUNT,
    RpcaBatch,
    Sampler,
    sample_batch,
    sample_events,
    sample_outliers,
)
from sinknode_export.reporting import ProgressCallback, ResultTable

TRAINING_STEPS, BATCH_SIZE = 200, 4
VALIDATION_WINDOWS, TEST_WINDOWS = 8, 24
# The usual sparse weight is the low-rank one over the root of the longer side.
_RATIOS = [ratio / NODE_COUNT**0.5 for ratio in (0.7, 1, 1.4)]


class UnrolledNetworkSpec(NamedTuple):
    name: str
    iterate: solvers.Iteration
    depth: int


@dataclass(frozen=True)
class ExperimentConfig:
    solver: str
    iterate: solvers.Iteration
    sample_sparse: Sampler
    grid: Sequence[Tensor]
    iterations: int
    networks: Sequence[UnrolledNetworkSpec]
    # The initial parameters of every layer.
    initial_step: Tensor


ISTA = ExperimentConfig(
    solver="ISTA",
    iterate=solvers.iterate_ista,
    sample_sparse=sample_outliers,
    grid=[
        solvers.build_ista_step(0.05 * 2**power, 0.05 * 2**power * ratio)
        for power, ratio in product(range(8), _RATIOS)
    ],
    iterations=1000,
    networks=[
        *(UnrolledNetworkSpec("ISTA-Net", solvers.iterate_ista, depth) for depth in (10, 30, 60)),
        UnrolledNetworkSpec("ISTA-Net with learnt step sizes", solvers.iterate_ista_with_step_sizes, 10),
    ],
    initial_step=solvers.build_ista_step(2, 0.3),
)
ADMM = ExperimentConfig(
    solver="ADMM",
    iterate=solvers.iterate_admm,
    sample_sparse=sample_events,
    grid=[
        solvers.build_admm_step(weight, weight * ratio, penalty=weight / threshold)
        for weight, ratio, threshold in product((0.01, 0.1, 0.3), _RATIOS, (0.5, 1.5, 4, 10))
    ],
    iterations=200,
    networks=[
        *(UnrolledNetworkSpec("ADMM-Net", solvers.iterate_admm, depth) for depth in (5, 10)),
        *(
            UnrolledNetworkSpec("ADMM-Net as printed", solvers.iterate_admm_as_printed, depth)
            for depth in (5, 10)
        ),
    ],
    initial_step=solvers.build_admm_step(1, 0.15, penalty=0.3),
)
CONFIGS = {config.solver: config for config in (ISTA, ADMM)}


@dataclass(frozen=True)
class ConvergenceCurves:
    """Test NMSE by step: of a network, of the solver tuned for its depth, and tuned to match it soonest."""

    name: str
    network: Float64Array
    equal_depth_solver: Float64Array
    fastest_solver: Float64Array


def train_network(
    iterate: solvers.Iteration, start: Tensor, sample_training_batch: Callable[[], RpcaBatch]
) -> Tensor:
    """Return the parameters [layer, parameter] that minimize the last layer's NMSE."""
    change = torch.zeros_like(start, requires_grad=True)
    is_threshold = torch.arange(start.shape[1]) < solvers.THRESHOLD_COUNT

    def get_layers() -> Tensor:
        # Thresholds span decades and must stay positive. The other parameters may change sign.
        return start * torch.where(is_threshold, change.exp(), 1 + change / 2)

    optimizer = torch.optim.Adam([change])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, TRAINING_STEPS, pct_start=0.1)
    for _ in range(TRAINING_STEPS):
        batch = sample_training_batch()
        *_, last = iterate(batch.windows, get_layers())
        optimizer.zero_grad()
        torch.autograd.backward(batch.compute_nmse(last).log())
        torch.nn.utils.clip_grad_norm_(change, 1.0)
        optimizer.step()
        schedule.step()
    return get_layers().detach()


def compute_nmse_curve(iterate: solvers.Iteration, steps: Iterable[Tensor], batch: RpcaBatch) -> Float64Array:
    return np.array(
        [float(batch.compute_nmse(decomposition)) for decomposition in iterate(batch.windows, steps)]
    )


def count_steps_to_reach(curve: Float64Array, nmse: float) -> int | None:
    return int(np.argmax(curve <= nmse)) + 1 if (curve <= nmse).any() else None


def run_experiment(
    config: ExperimentConfig,
    training_sampler: Sampler,
    test_sampler: Sampler,
    seed: int,
    on_progress: ProgressCallback,
) -> list[ConvergenceCurves]:
    """Train and tune on backgrounds from `training_sampler`, and test on those from `test_sampler`."""
    rng = np.random.default_rng(seed)
    validation = sample_batch(training_sampler, config.sample_sparse, VALIDATION_WINDOWS, rng)
    test = sample_batch(test_sampler, config.sample_sparse, TEST_WINDOWS, rng)
    on_progress(f"Trying {len(config.grid)} settings of {config.solver}")
    validation_curves = [
        compute_nmse_curve(config.iterate, repeat(step, config.iterations), validation)
        for step in config.grid
    ]

    @cache
    def compute_test_curve(setting: int) -> Float64Array:
        return compute_nmse_curve(config.iterate, repeat(config.grid[setting], config.iterations), test)

    all_curves = []
    for name, iterate, depth in config.networks:
        on_progress(f"Training {name}, {depth} layers")
        start = config.initial_step.repeat(depth, 1)
        layers = train_network(
            iterate, start, lambda: sample_batch(training_sampler, config.sample_sparse, BATCH_SIZE, rng)
        )
        target_nmse = compute_nmse_curve(iterate, layers, validation)[-1]
        equal_depth_solver = int(np.argmin([curve[depth - 1] for curve in validation_curves]))
        # If no setting reaches `target_nmse`, the one with the least NMSE is used.
        *_, fastest_solver = min(
            (count_steps_to_reach(curve, target_nmse) or np.inf, curve.min(), index)
            for index, curve in enumerate(validation_curves)
        )
        all_curves.append(
            ConvergenceCurves(
                name,
                compute_nmse_curve(iterate, layers, test),
                compute_test_curve(equal_depth_solver),
                compute_test_curve(fastest_solver),
            )
        )
    return all_curves


def tabulate_curves(
    config: ExperimentConfig, dataset_name: str, all_curves: list[ConvergenceCurves]
) -> ResultTable:
    rows = []
    for curves in all_curves:
        depth, step_count = (
            len(curves.network),
            count_steps_to_reach(curves.fastest_solver, curves.network[-1]),
        )
        not_reached = f"over {config.iterations} (its least NMSE is {curves.fastest_solver.min():.1e})"
        match = f"{step_count} ({step_count / depth:.1f} times)" if step_count else not_reached
        rows.append(
            [
                curves.name,
                str(depth),
                f"{curves.network[-1]:.1e}",
                f"{curves.equal_depth_solver[depth - 1]:.1e}",
                match,
            ]
        )
    header = [
        "network",
        "layers",
        "NMSE",
        f"{config.solver}'s NMSE in as many steps",
        "its iterations to match",
    ]
    return ResultTable(f"{dataset_name}, {TEST_WINDOWS} test windows", header, rows)


def plot_curves(
    path: Path, config: ExperimentConfig, curves_by_dataset: dict[str, list[ConvergenceCurves]]
) -> None:
    figure = Figure(figsize=(5.5 * len(curves_by_dataset), 4), layout="constrained")
    for axes, (dataset_name, all_curves) in zip(
        figure.subplots(1, len(curves_by_dataset), squeeze=False)[0], curves_by_dataset.items(), strict=True
    ):
        for index, curves in enumerate(all_curves):
            label = f"{curves.name}, {len(curves.network)} layers"
            axes.loglog(
                np.arange(len(curves.network)) + 1, curves.network, ".-", color=f"C{index}", label=label
            )
            axes.loglog(np.arange(config.iterations) + 1, curves.fastest_solver, ":", color=f"C{index}")
        axes.set(title=dataset_name, xlabel="layer or iteration", ylabel="NMSE")
        axes.legend(title=f"dotted: {config.solver} tuned to match", fontsize=8, title_fontsize=8)
    with open_atomic(path) as file:
        figure.savefig(file, format="png", dpi=80)
