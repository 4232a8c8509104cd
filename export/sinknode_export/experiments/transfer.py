"""JSD-MTAB-RF's experiment: all of the old labels, and a fifth of the new ones."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from sinknode_export.classify.dataset import LabelledDataset
from sinknode_export.classify.feature_table import FeatureTable
from sinknode_export.classify.model_selection import TRANSFER, count_correct, select_classifier
from sinknode_export.reporting import ProgressCallback, ResultTable

FOLD_COUNT = 5
DRIFTING_CLASS_COUNT = 3
SELECTED = "selected by `classify fit`"


def compare_methods(
    name: str,
    old: LabelledDataset,
    new: LabelledDataset,
    max_leaf_count: int,
    seed: int,
    on_progress: ProgressCallback,
) -> ResultTable:
    """Return each method's accuracy when one fold of `new` is labelled and the other folds are tested."""
    folds = new.assign_folds(FOLD_COUNT, np.random.default_rng(seed))
    scores: dict[str, list[float]] = defaultdict(list)
    for fold in range(FOLD_COUNT):
        on_progress(f"{name}: fold {fold + 1} of {FOLD_COUNT}")
        selection = select_classifier(old, new[folds == fold], max_leaf_count, seed + fold, lambda _: None)
        test = new[folds != fold]
        for method, classifier in selection.classifiers.items():
            scores[method].append(100 * count_correct(classifier, test) / len(test))
        scores[SELECTED].append(scores[selection.best][-1])
    rows = [
        [
            method,
            f"{np.mean(values):.1f} ± {np.std(values):.1f}",
            f"{np.mean(values) - np.mean(scores[TRANSFER]):+.1f}",
        ]
        for method, values in scores.items()
    ]
    title = f"{name}: {len(old):,} old rows and {len(new):,} new; mean ± deviation of {FOLD_COUNT} folds"
    return ResultTable(title, ["method", "accuracy, %", f"against {TRANSFER}"], rows)


def read_flows(plain_path: Path, vpn_path: Path) -> tuple[LabelledDataset, LabelledDataset]:
    """Return ISCX's plain and VPN flows, less the fifth of the latter that settings were chosen on."""
    tables = FeatureTable.read(plain_path), FeatureTable.read(vpn_path)
    label = tables[0].find_label_column()
    features = tables[0].find_feature_columns(excluded=[label])
    old, new = (table.to_dataset(features, label) for table in tables)
    new = LabelledDataset(new.features, np.array([name.removeprefix("VPN-") for name in new.labels]))
    return old, new[new.assign_folds(FOLD_COUNT, np.random.default_rng(0)) != 0]


def build_partial_drift(
    old: LabelledDataset, new: LabelledDataset
) -> tuple[LabelledDataset, LabelledDataset]:
    """Return an old and a new data set in which only the alphabetically first classes drift.

    The old set is half of `old`. The new set takes drifting classes from `new`, and others from the rest.
    """
    drifting = np.unique(old.labels)[:DRIFTING_CLASS_COUNT]
    is_old = old.assign_folds(2, np.random.default_rng(0)) == 0
    return old[is_old], new[np.isin(new.labels, drifting)] + old[~is_old & ~np.isin(old.labels, drifting)]
