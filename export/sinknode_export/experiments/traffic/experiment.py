"""The DCAE's experiment: recover a traffic tensor from a random sample of its cells."""

from collections.abc import Iterable
from dataclasses import replace

from sinknode_export.experiments.traffic import completion
from sinknode_export.experiments.traffic.task import (
    BEST_VARIANT,
    DCAE_VARIANTS,
    CompletionTask,
    ErrorRatios,
    train_dcae,
    train_dcae_on_complete_slots,
)
from sinknode_export.reporting import ProgressCallback, ResultTable

CP_RANKS, TUCKER_RANKS = (8, 32, 96), (4, 12, 24)


def compare_completers(
    name: str,
    task: CompletionTask,
    width: int,
    epochs: int,
    on_progress: ProgressCallback,
    *,
    best_only: bool,
) -> ResultTable:
    """Return each method's test error, at the rank or epoch with the least validation error."""
    observed, score = task.observed, task.score
    # Each method is a lazy sequence of settings and their errors.
    methods: dict[str, Iterable[tuple[int | str, ErrorRatios]]] = {
        "each pair's mean": [("", score(completion.fill_with_pair_means(observed)))],
        "interpolation in time": [("", score(completion.interpolate_in_time(observed)))],
        "masked CP": ((rank, score(completion.fit_masked_cp(observed, rank))) for rank in CP_RANKS),
        "masked Tucker": (
            (rank, score(completion.fit_masked_tucker(observed, rank))) for rank in TUCKER_RANKS
        ),
        **{
            variant: train_dcae(task, replace(config, width=width), epochs)
            for variant, config in DCAE_VARIANTS.items()
        },
        "reference: DCAE trained on complete slots": train_dcae_on_complete_slots(task, width, epochs),
        "reference: linear, with the true covariance": [
            ("", score(completion.predict_with_true_covariance(observed, task.traffic)))
        ],
    }
    if best_only:
        methods = {BEST_VARIANT: methods[BEST_VARIANT]}
    title, rows = f"{name}, {task.sampling_rate:.0%} sampled", []
    for method, lazy_results in methods.items():
        on_progress(f"{title}: {method}")
        results = list(lazy_results)
        setting, errors = min(results, key=lambda result: result[1].validation)
        rows.append([method, f"{errors.test:.3f}", str(setting), f"{results[-1][1].test:.3f}"])
    return ResultTable(title, ["method", "error ratio", "rank or epoch", "at the last rank or epoch"], rows)
