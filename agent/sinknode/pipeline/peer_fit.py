"""Fits the operators through which the model's graph sees a series' peers.

The series of a row are its columns. A row holds one or more blocks of peers, so each operator is block
diagonal. `xp` is numpy when serving and torch in training.
"""

from typing import Any, NamedTuple

REFIT_INTERVAL_SLOTS = 32
EXPERT_HORIZONS_SLOTS = (3.0, 30.0, 300.0)
"""Each expert regresses a series' deviation from its trend of that horizon on its peers' deviations."""
WARM_UP_READING_COUNT = 8
"""Readings that pass unchecked before a series is classified."""

_COVARIANCE_MEMORY_SLOTS = 2000
_MAX_PEER_AGE_SLOTS = 40
_NEIGHBOR_COUNT = 6
_SINGULAR_VALUE_THRESHOLD = 1.05  # unrelated series have singular values of 1
# The ridge penalty is the first, plus the horizon times (peers + the second) / (the third * readings).
_MIN_RIDGE, _RIDGE_PEER_OFFSET, _RIDGE_READING_FACTOR = 1.02, 3, 16
_PROJECTOR_EXPERT = 1
_NEIGHBOR_EXPERT_COUNT = 2  # the experts with the shortest horizons, whose correlations rank the neighbors
_RADIUS_NEIGHBOR_RANK = 2  # from 0: the peer whose distance is the radius of the distance kernel
_CORRELATION_EXPONENT = 4
_MIN_NEIGHBOR_WEIGHT, _NEIGHBOR_WEIGHT_PRIOR = 1e-4, 0.01

type Array = Any


class PeerOperators(NamedTuple):
    """Matrices are (rows, source column, target column). Field names are inputs of the graph."""

    regression: Array
    """(experts, rows, source, target): ridge regression weights."""
    projector: Array
    """Singular value thresholding of a new column: U max(1 - threshold / S, 0) U'."""
    neighbors: Array
    """Weighted mean over the nearest peers."""
    block_members: Array
    """1 from each reporting series of the block. The graph normalizes it to a mean."""
    peer_quality: Array
    """(experts + 1, rows * columns): the variance fraction that each expert explains, and the peer count."""


def update_covariance(covariance: Array, samples: Array) -> Array:
    """Return `covariance` (experts, rows, columns, columns) decayed and updated with `samples`.

    `samples` has shape (experts, rows, columns, slots).
    """
    return covariance * (1 - samples.shape[-1] / _COVARIANCE_MEMORY_SLOTS) + samples @ samples.mT


def fit_peer_operators(
    xp: Any, covariance: Array, reading_count: Array, age: Array, same_block: Array, coordinates: Array
) -> PeerOperators:
    """Return the operators of each row.

    `reading_count` and `age` (slots since the last trusted reading) are (rows, columns). `same_block` is 1
    for each pair of columns in one block. `coordinates` is (rows, columns, 2), NaN where unknown.
    """
    identity = xp.eye(covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    norm = xp.sqrt(xp.linalg.diagonal(covariance) + 1)
    correlation = covariance * same_block / norm[..., None] / norm[..., None, :]
    is_peer = same_block * (1 - identity) * (reading_count >= WARM_UP_READING_COUNT)[:, None]
    is_reporting = (age <= _MAX_PEER_AGE_SLOTS) & (reading_count >= WARM_UP_READING_COUNT)
    is_reporting_peer = is_peer * is_reporting[:, None]
    peer_count = is_reporting_peer.sum(-1)

    # Long horizons, short histories and many peers leave few independent samples per weight.
    sample_count = xp.clip(reading_count, 1, _COVARIANCE_MEMORY_SLOTS)
    ridge_per_slot = (_RIDGE_PEER_OFFSET + peer_count) / _RIDGE_READING_FACTOR / sample_count
    ridge = xp.stack([_MIN_RIDGE + horizon * ridge_per_slot for horizon in EXPERT_HORIZONS_SLOTS])
    cross = correlation * is_reporting_peer
    precision = xp.linalg.inv(cross * is_reporting[..., None] + identity * ridge[..., None])
    leave_one_out = identity - precision / xp.linalg.diagonal(precision)[..., None]
    weights = xp.where(is_reporting[..., None], leave_one_out, cross @ precision)
    quality = xp.concatenate([(weights * cross).sum(-1), peer_count[None]])

    variances, vectors = xp.linalg.eigh(correlation[_PROJECTOR_EXPERT] + 1e-4 * identity)
    retained = xp.clip(1 - _SINGULAR_VALUE_THRESHOLD / xp.sqrt(xp.clip(variances, 1e-6, None)), 0, None)
    members = same_block * is_reporting[:, None] + 1e-6 * identity
    neighbor_correlation = correlation[:_NEIGHBOR_EXPERT_COUNT].mean(0)
    return PeerOperators(
        regression=(weights * norm[..., None] / norm[..., None, :]).mT,
        projector=(vectors * retained[:, None]) @ vectors.mT * same_block,
        neighbors=_compute_neighbor_weights(xp, neighbor_correlation, coordinates, is_peer).mT,
        block_members=members.mT,
        peer_quality=quality.reshape(len(quality), -1),
    )


def _compute_neighbor_weights(xp: Any, correlation: Array, coordinates: Array, is_peer: Array) -> Array:
    """Return weights on each series' nearest peers: by distance where it is known, else by correlation."""
    column_count = correlation.shape[-1]
    x, y = coordinates[..., 0], coordinates[..., 1]
    squared_distance = (x[..., None] - x[:, None]) ** 2 + (y[..., None] - y[:, None]) ** 2
    squared_distance = xp.where((is_peer > 0) & ~xp.isnan(squared_distance), squared_distance, xp.inf)
    ordered = _sort_last_axis(squared_distance)
    squared_radius = ordered[..., min(_RADIUS_NEIGHBOR_RANK, column_count - 1), None]
    squared_radius = xp.where(xp.isinf(squared_radius), ordered[..., :1], squared_radius)
    has_location = xp.isfinite(squared_radius)
    by_distance = xp.exp(-squared_distance / xp.where(has_location, squared_radius + 1e-12, 1))
    by_correlation = xp.clip(correlation, 0, None) ** _CORRELATION_EXPONENT * is_peer
    weights = xp.where(has_location, by_distance, by_correlation)
    cutoff = _sort_last_axis(weights)[..., -min(_NEIGHBOR_COUNT, column_count), None]
    weights = weights * (weights >= cutoff) * (weights > _MIN_NEIGHBOR_WEIGHT)
    return weights / (weights.sum(-1)[..., None] + _NEIGHBOR_WEIGHT_PRIOR)


def _sort_last_axis(values: Array) -> Array:
    ordered = values.copy() if hasattr(values, "copy") else values
    result = ordered.sort()  # numpy sorts in place; torch returns values and indices
    return ordered if result is None else result.values
