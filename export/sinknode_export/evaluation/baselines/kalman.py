"""A Kalman smoother for gaps: each quantity is a random walk with increments correlated between nodes."""

from dataclasses import replace

import numpy as np

from sinknode.pipeline import LOOKAHEAD
from sinknode.types import Float64Array
from sinknode_export.evaluation.runner import MethodOutput, stack_grids
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.site import SiteDataset

# The increments' covariance is estimated from differences over one of these horizons, chosen by validation.
HORIZON_SLOT_COUNTS = (1, 8, 64)
COVARIANCE_SHRINKAGE = 0.05
VALIDATION_SLOTS, VALIDATION_OUTAGE_SLOTS, VALIDATION_FRACTION = 1000, 50, 0.15
MARGIN_DEVIATIONS = 1.645  # 90% of a normal distribution


def fill_gaps_with_kalman(site: SiteDataset) -> MethodOutput:
    """Estimate each missing reading from all nodes, with the pipeline's look-ahead."""
    output, estimates, deviations = MethodOutput.from_site(site), {}, {}
    for quantity, grid in site.grids.items():
        estimates[quantity], deviations[quantity] = _smooth_grid(grid, *_fit_noise(grid))
    value = np.where(np.isnan(output.value), stack_grids(estimates), output.value)
    return replace(output, value=value, margin=MARGIN_DEVIATIONS * stack_grids(deviations))


def _fit_noise(grid: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return the process covariance and the measurement variances that best fill outages made in `grid`."""
    truth = grid[-VALIDATION_SLOTS:]
    blocks = np.random.default_rng(0).random((len(truth) // VALIDATION_OUTAGE_SLOTS + 1, grid.shape[1]))
    is_hidden = blocks[np.arange(len(truth)) // VALIDATION_OUTAGE_SLOTS] < VALIDATION_FRACTION
    observed = np.where(is_hidden, np.nan, truth)

    def compute_error(noise: tuple[Float64Array, Float64Array]) -> float:
        return float(np.nansum(np.abs(_smooth_grid(observed, *noise)[0] - truth)[is_hidden]))

    return min((_estimate_noise(grid, horizon) for horizon in HORIZON_SLOT_COUNTS), key=compute_error)


def _estimate_noise(grid: Float64Array, horizon: int) -> tuple[Float64Array, Float64Array]:
    """Solve Cov(difference over k slots) = k * process + 2 * measurement, by the method of moments."""

    def compute_difference_covariance(slot_count: int) -> Float64Array:
        differences = grid[slot_count:] - grid[:-slot_count]
        scaled = np.nan_to_num(differences) / np.sqrt(np.maximum(np.isfinite(differences).sum(axis=0), 1))
        return np.asarray(scaled.T @ scaled)

    one_step, two_steps = (compute_difference_covariance(count).diagonal() for count in (1, 2))
    process = compute_difference_covariance(horizon) / horizon
    floor = 1e-6 * process.diagonal().mean() or 1e-12
    process = (1 - COVARIANCE_SHRINKAGE) * process + np.diag(
        COVARIANCE_SHRINKAGE * process.diagonal() + floor
    )
    return process, np.maximum(one_step - two_steps / 2, floor)


def _smooth_grid(
    grid: Float64Array, process: Float64Array, measurement: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return fixed-lag Rauch-Tung-Striebel means, and the filter's standard deviations of a reading."""
    mean, covariance = np.nan_to_num(forward_fill(grid)[0]), process
    means, variances = np.empty_like(grid), np.empty_like(grid)
    smoother_gains = np.empty((len(grid), *process.shape))
    for slot, readings in enumerate(grid):
        nodes = np.flatnonzero(np.isfinite(readings))
        innovation = covariance[np.ix_(nodes, nodes)] + np.diag(measurement[nodes])
        gain = np.linalg.solve(innovation, covariance[nodes]).T
        means[slot] = mean = mean + gain @ (readings[nodes] - mean[nodes])
        filtered = covariance - gain @ covariance[nodes]
        filtered = (filtered + filtered.T) / 2
        variances[slot], covariance = filtered.diagonal(), filtered + process
        smoother_gains[slot] = np.linalg.solve(covariance, filtered).T
    smoothed = means.copy()
    for _ in range(LOOKAHEAD):
        smoothed[:-1] = means[:-1] + np.matvec(smoother_gains[:-1], smoothed[1:] - means[:-1])
    return smoothed, np.sqrt(np.maximum(variances, 0) + measurement)
