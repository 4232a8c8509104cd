"""GCN-M's experiment: hide measured links, and predict them beside the usual baselines."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from sinknode.types import Float64Array
from sinknode_export.links.baselines import fit_nmf, fit_pmf, predict_upcc
from sinknode_export.links.prediction import ErrorMetrics, compute_errors, predict_medians
from sinknode_export.links.table import LinkDataset
from sinknode_export.links.training import predict_links
from sinknode_export.reporting import ProgressCallback, ResultTable

RIDGES = (0.5, 1.5, 4.0, 10.0)
BLENDS = np.linspace(0, 1, 11)
VALIDATION_FRACTION = 0.1
MULTI_TASK, SINGLE_TASK = "GCN-M", "GCN-M, one network per metric"


def compare_predictors(
    name: str, links: LinkDataset, known_fraction: float, seed_count: int, on_progress: ProgressCallback
) -> ResultTable:
    """Train on `known_fraction` of the links, and return each method's errors on the rest."""
    scores: dict[str, list[ErrorMetrics]] = defaultdict(list)
    for seed in range(1, seed_count + 1):
        training, test = links.split(1 - known_fraction, np.random.default_rng(seed))
        for method, metric, estimate in _iter_estimates(training, test, seed):
            on_progress(f"{name}, seed {seed}: {method}, {links.metrics[metric]}")
            scores[method].append(compute_errors(estimate, test.to_matrix(metric)))
    by_seed = {method: np.reshape(values, (seed_count, -1)) for method, values in scores.items()}
    rows = [
        [
            method,
            *(
                f"{mean:.3g} ± {deviation:.2g}"
                for mean, deviation in zip(values.mean(0), values.std(0), strict=True)
            ),
        ]
        for method, values in by_seed.items()
    ]
    best = np.min(
        [values.mean(0) for method, values in by_seed.items() if method not in (MULTI_TASK, SINGLE_TASK)], 0
    )
    rows.append(
        [
            f"{MULTI_TASK} against the best baseline",
            *(f"{gain:+.1%}" for gain in by_seed[MULTI_TASK].mean(0) / best - 1),
        ]
    )
    header = ["method", *(f"{metric} {error}" for metric in links.metrics for error in ("MAE", "RMSE"))]
    return ResultTable(
        f"{name}, {known_fraction:.0%} of the links known: mean ± deviation over {seed_count} seeds",
        header,
        rows,
    )


def _iter_estimates(
    training: LinkDataset, test: LinkDataset, seed: int
) -> Iterator[tuple[str, int, Float64Array]]:
    joint_estimate = predict_links(training, test.get_pair_mask(), seed, lambda _: None)
    for metric in range(len(training.metrics)):
        single_metric = training.select_metric(metric)
        yield "source and target medians", metric, predict_medians(single_metric, 0)
        for method, estimate in _iter_tuned_baselines(single_metric, seed):
            yield method, metric, estimate
        if len(training.metrics) > 1:
            yield (
                SINGLE_TASK,
                metric,
                predict_links(single_metric, test.get_pair_mask(), seed, lambda _: None)[..., 0],
            )
        yield MULTI_TASK, metric, joint_estimate[..., metric]


def _iter_tuned_baselines(links: LinkDataset, seed: int) -> Iterator[tuple[str, Float64Array]]:
    """Yield each baseline's name and estimate, at the setting with the least MAE on validation links."""
    matrix = links.to_matrix(0)
    training, validation = (
        part.to_matrix(0) for part in links.split(VALIDATION_FRACTION, np.random.default_rng(seed))
    )

    def clip_to_range(estimate: Float64Array) -> Float64Array:
        return np.asarray(estimate.clip(np.nanmin(matrix), np.nanmax(matrix)))

    blend = _build_uipcc(training)
    weight = min(BLENDS, key=lambda weight: compute_errors(clip_to_range(blend(weight)), validation).mae)
    yield "UIPCC", clip_to_range(_build_uipcc(matrix)(weight))
    for method, factorize in (("PMF", fit_pmf), ("NMF", fit_nmf)):
        fit_training = partial(factorize, training)
        maes = [compute_errors(clip_to_range(fit_training(ridge)), validation).mae for ridge in RIDGES]
        yield method, clip_to_range(factorize(matrix, RIDGES[np.argmin(maes)]))


def _build_uipcc(matrix: Float64Array) -> Callable[[float], Float64Array]:
    by_source, by_target = predict_upcc(matrix), predict_upcc(matrix.T).T
    return lambda weight: weight * by_source + (1 - weight) * by_target
