"""Every link of a network, measured or predicted, with the prediction error on held-out links."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sinknode.types import BoolArray, Float64Array
from sinknode_export.links.baselines import fit_median_polish
from sinknode_export.links.table import LinkDataset
from sinknode_export.links.training import predict_links
from sinknode_export.reporting import ProgressCallback

HELD_OUT_FRACTION = 0.2


class ErrorMetrics(NamedTuple):
    mae: float
    rmse: float


class ValidationResult(NamedTuple):
    """The errors of GCN-M and of source and target medians on one metric's held-out values."""

    held_out_count: int
    network: ErrorMetrics
    medians: ErrorMetrics

    @property
    def prefers_medians(self) -> bool:
        return self.medians.mae < self.network.mae


@dataclass(frozen=True)
class LinkPrediction:
    """`values[source, target, metric]` is NaN where it is unknown."""

    links: LinkDataset
    values: Float64Array
    measured: BoolArray
    validations: list[ValidationResult | None]


def compute_errors(estimate: Float64Array, truth: Float64Array) -> ErrorMetrics:
    """Return the errors over the cells where `truth` is finite."""
    error = (estimate - truth)[np.isfinite(truth)]
    return ErrorMetrics(float(np.abs(error).mean()), float(np.sqrt(np.mean(error**2))))


def predict_medians(links: LinkDataset, metric: int) -> Float64Array:
    """Return the median polish of one metric, clipped to its measured range."""
    values = links.values[:, metric]
    return np.asarray(fit_median_polish(links.to_matrix(metric)).clip(np.nanmin(values), np.nanmax(values)))


def predict_all_links(links: LinkDataset, seed: int, on_progress: ProgressCallback) -> LinkPrediction:
    """Predict each metric with GCN-M or the medians, whichever has the lower held-out MAE."""
    validations = _validate_predictors(
        links, seed, lambda text: on_progress(f"Checking on held-out links: {text}")
    )
    query_mask = _get_predictable_mask(links)
    values = predict_links(
        links, query_mask, seed, lambda text: on_progress(f"Training on all links: {text}")
    )
    for metric, validation in enumerate(validations):
        if validation and validation.prefers_medians:
            values[query_mask, metric] = predict_medians(links, metric)[query_mask]
    measured_values = np.stack([links.to_matrix(metric) for metric in range(len(links.metrics))], axis=-1)
    measured = np.isfinite(measured_values)
    return LinkPrediction(links, np.where(measured, measured_values, values), measured, validations)


def _get_predictable_mask(links: LinkDataset) -> BoolArray:
    """Return True for each pair whose source and target both have a measurement."""
    pairs = links.get_pair_mask()
    predictable: BoolArray = np.outer(pairs.any(axis=1), pairs.any(axis=0))
    if links.mesh:
        np.fill_diagonal(predictable, False)
    return predictable


def _validate_predictors(
    links: LinkDataset, seed: int, on_progress: ProgressCallback
) -> list[ValidationResult | None]:
    training, held_out = links.split(HELD_OUT_FRACTION, np.random.default_rng(seed))
    held_out = held_out.mask_cells(_get_predictable_mask(training)[links.source, links.target][:, None])
    estimate = predict_links(training, held_out.get_pair_mask(), seed, on_progress)
    validations: list[ValidationResult | None] = []
    for metric, count in enumerate(held_out.measured.sum(axis=0).tolist()):
        truth = held_out.to_matrix(metric)
        estimates = estimate[..., metric], predict_medians(training, metric)
        validations.append(
            ValidationResult(count, *(compute_errors(candidate, truth) for candidate in estimates))
            if count
            else None
        )
    return validations
