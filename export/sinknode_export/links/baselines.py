"""Classical predictors. Each fills a source x target matrix that is NaN where nothing was measured."""

import numpy as np
from scipy import ndimage, sparse

from sinknode.types import Float64Array

NEIGHBOR_COUNT = 10
FACTOR_COUNT = 10


def fit_median_polish(matrix: Float64Array) -> Float64Array:
    """Return the overall median plus a source effect plus a target effect."""
    indices = np.nonzero(np.isfinite(matrix))
    overall = np.median(matrix[indices])
    residual = matrix[indices] - overall
    effects = [np.zeros(size) for size in matrix.shape]
    for _ in range(3):
        for effect, index in zip(effects, indices, strict=True):
            present = np.unique(index)
            step = np.zeros(len(effect))
            step[present] = ndimage.median(residual, index, present)
            effect += step
            residual -= step[index]
    return np.asarray(overall + effects[0][:, None] + effects[1])


def predict_upcc(matrix: Float64Array) -> Float64Array:
    """Return each row's mean plus the deviations of its most correlated rows. IPCC is the transpose."""
    is_measured = np.isfinite(matrix)
    counts = is_measured.sum(axis=1, keepdims=True)
    means = np.where(
        counts, np.nansum(matrix, axis=1, keepdims=True) / np.maximum(counts, 1), np.nanmean(matrix)
    )
    deviations = np.where(is_measured, matrix - means, 0).astype(np.float32)
    mask = is_measured.astype(np.float32)
    energy = deviations**2 @ mask.T
    similarity = deviations @ deviations.T / (np.sqrt(energy * energy.T) + 1e-12)
    # Two rows that share one column correlate perfectly, so weigh by how much they share.
    similarity *= mask @ mask.T / (counts + counts.T + 1e-12).astype(np.float32)
    similarity = np.maximum(similarity, 0)
    estimate = np.repeat(means, matrix.shape[1], axis=1)
    for column in np.flatnonzero(is_measured.any(axis=0)):
        measured_rows = np.flatnonzero(is_measured[:, column])
        weights = similarity[measured_rows].T.copy()
        if len(measured_rows) > NEIGHBOR_COUNT:
            weights *= weights >= np.partition(weights, -NEIGHBOR_COUNT, axis=1)[:, [-NEIGHBOR_COUNT]]
        estimate[:, column] += weights @ deviations[measured_rows, column] / (weights.sum(axis=1) + 1e-12)
    return estimate


def fit_pmf(matrix: Float64Array, ridge: float) -> Float64Array:
    """Probabilistic matrix factorisation, by alternating least squares."""
    values, mask, scale = _to_sparse(matrix)
    right = np.random.default_rng(0).random((matrix.shape[1], FACTOR_COUNT))

    def solve_factors(values: sparse.csr_array, mask: sparse.csr_array, fixed: Float64Array) -> Float64Array:
        grams = mask @ (fixed[:, :, None] * fixed[:, None, :]).reshape(len(fixed), -1)
        grams = grams.reshape(-1, FACTOR_COUNT, FACTOR_COUNT) + ridge * np.eye(FACTOR_COUNT)
        return np.linalg.solve(grams, (values @ fixed)[..., None])[..., 0]

    for _ in range(20):
        left = solve_factors(values, mask, right)
        right = solve_factors(values.T, mask.T, left)
    return np.asarray(left @ right.T * scale)


def fit_nmf(matrix: Float64Array, ridge: float) -> Float64Array:
    """Non-negative matrix factorisation, by multiplicative updates over the measured cells."""
    values, mask, scale = _to_sparse(matrix)
    rng = np.random.default_rng(0)
    left, right = (rng.random((size, FACTOR_COUNT)) for size in matrix.shape)
    rows, columns = mask.nonzero()

    def compute_fitted() -> sparse.csr_array:
        products = np.einsum("ij,ij->i", left.take(rows, axis=0), right.take(columns, axis=0))
        return sparse.csr_array((products, mask.indices, mask.indptr), mask.shape)

    for _ in range(100):
        left *= values @ right / (compute_fitted() @ right + ridge * left + 1e-12)
        right *= values.T @ left / (compute_fitted().T @ left + ridge * right + 1e-12)
    return left @ right.T * scale


def _to_sparse(matrix: Float64Array) -> tuple[sparse.csr_array, sparse.csr_array, float]:
    """Return the values over their standard deviation (so `ridge` has no unit), the mask, and the divisor."""
    scale = float(np.nanstd(matrix))
    return sparse.csr_array(np.nan_to_num(matrix) / scale), sparse.csr_array(np.isfinite(matrix) * 1.0), scale
