"""Classical estimators of `observed[slot, source, destination]`, which is NaN where unobserved."""

import numpy as np
import tensorly
from tensorly.decomposition import parafac, tucker

from sinknode.types import Float64Array

ITERATION_COUNT = 30


def fill_with_pair_means(observed: Float64Array) -> Float64Array:
    means = np.nansum(observed, axis=0) / np.maximum(np.isfinite(observed).sum(axis=0), 1)
    return np.where(np.isnan(observed), means, observed)


def interpolate_in_time(observed: Float64Array) -> Float64Array:
    estimate, slots = np.zeros(observed.shape), np.arange(len(observed))
    for source, destination in np.argwhere(np.isfinite(observed).any(axis=0)):
        series = observed[:, source, destination]
        is_observed = np.isfinite(series)
        estimate[:, source, destination] = np.interp(slots, slots[is_observed], series[is_observed])
    return estimate


def fit_masked_cp(observed: Float64Array, rank: int) -> Float64Array:
    # TensorLy starts from the values in the masked cells. From zeros it barely moves at low sampling rates.
    start, mask = fill_with_pair_means(observed), np.isfinite(observed)
    factors = parafac(start, rank, ITERATION_COUNT, init="random", mask=mask, random_state=0)
    return np.asarray(tensorly.cp_to_tensor(factors))


def fit_masked_tucker(observed: Float64Array, rank: int) -> Float64Array:
    """`rank` applies to the time axis alone: with a few dozen nodes, truncating theirs only loses detail."""
    start, mask = fill_with_pair_means(observed), np.isfinite(observed)
    factors = tucker(start, [rank, *start.shape[1:]], n_iter_max=ITERATION_COUNT, mask=mask, random_state=0)
    return np.asarray(tensorly.tucker_to_tensor(factors))


def predict_with_true_covariance(observed: Float64Array, truth: Float64Array) -> Float64Array:
    """Return the least-squares linear estimate of each slot from its own observed cells.

    The means and the covariance come from `truth`, so this is a reference for one-slot methods, not a method.
    """
    values = fill_with_pair_means(truth).reshape(len(truth), -1)
    mean, covariance = values.mean(axis=0), np.cov(values, rowvar=False)
    covariance += 1e-9 * covariance.diagonal().mean() * np.eye(len(mean))
    estimate = np.empty_like(values)
    for slot, deviations in enumerate(observed.reshape(values.shape) - mean):
        cells = np.flatnonzero(np.isfinite(deviations))
        weights = np.linalg.solve(covariance[np.ix_(cells, cells)], deviations[cells])
        estimate[slot] = mean + weights @ covariance[cells]
    return estimate.reshape(observed.shape)
