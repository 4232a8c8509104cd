"""The Jensen-Shannon gate, which sends a row to the old forest if it is close to the old data's mean."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, rel_entr

from sinknode.types import BoolArray, Float64Array

# Keeps every probability positive, and its logarithm finite, in single precision too.
EPSILON = 1e-6
THRESHOLD_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class JensenShannonGate:
    center: Float64Array
    scale: Float64Array
    old_mean: Float64Array
    new_mean: Float64Array

    @staticmethod
    def fit(old: Float64Array, new: Float64Array) -> JensenShannonGate:
        combined = np.arcsinh(np.vstack([old, new]))
        center, scale = combined.mean(axis=0), combined.std(axis=0) + EPSILON
        old_mean, new_mean = (_to_distributions(rows, center, scale).mean(axis=0) for rows in (old, new))
        return JensenShannonGate(center, scale, old_mean, new_mean)

    def compute_divergence(self, features: Float64Array, mean: Float64Array) -> Float64Array:
        """Return twice the Jensen-Shannon divergence between each row and `mean`."""
        distributions = _to_distributions(features, self.center, self.scale)
        midpoint = (distributions + mean) / 2
        return np.asarray((rel_entr(distributions, midpoint) + rel_entr(mean, midpoint)).sum(axis=1))

    def list_thresholds(self, new: Float64Array) -> list[float]:
        """Return candidate thresholds in ascending order. The first sends no row to the old forest."""
        return [-1.0, *np.quantile(self.compute_divergence(new, self.old_mean), THRESHOLD_QUANTILES).tolist()]

    def is_old(self, features: Float64Array, threshold: float | None) -> BoolArray:
        """Return True where the divergence from the old mean is below `threshold`.

        With no threshold, it is compared with the divergence from the new mean.
        """
        limit = self.compute_divergence(features, self.new_mean) if threshold is None else threshold
        return self.compute_divergence(features, self.old_mean) < limit


def _to_distributions(features: Float64Array, center: Float64Array, scale: Float64Array) -> Float64Array:
    """Map each row to a probability distribution in which no feature dominates because of its unit."""
    weights = expit((np.arcsinh(features) - center) / scale) + EPSILON
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
