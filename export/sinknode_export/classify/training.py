"""Fits a classifier to tables of labels and exports it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sinknode.errors import InputError
from sinknode.incidents.cause_features import FEATURE_NAMES
from sinknode.traces.cells.numbers import DecimalMark
from sinknode_export.classify.dataset import LabelledDataset
from sinknode_export.classify.feature_table import FeatureTable
from sinknode_export.classify.incidents import CAUSE_COLUMN, validate_cause_labels
from sinknode_export.classify.model_selection import (
    FOLD_COUNT,
    MAX_LEAF_COUNT,
    SelectionResult,
    fit_forest,
    select_classifier,
)
from sinknode_export.classify.onnx_export import export_classifier
from sinknode_export.classify.synthetic_faults import SEED, generate_fault_examples
from sinknode_export.reporting import ProgressCallback

# The gateway loads this classifier, so its trees stay small.
MAX_CAUSE_LEAF_COUNT = 50
MAX_LABELS = 50


@dataclass(frozen=True)
class FitResult:
    selection: SelectionResult
    graph: bytes
    old_row_count: int
    new_row_count: int


def fit_causes(
    incidents: Path, decimal: DecimalMark | None, seed: int, on_progress: ProgressCallback
) -> FitResult:
    """Adapt the cause classifier to the labels in the table `incidents`."""
    new = FeatureTable.read(incidents).to_dataset(FEATURE_NAMES, CAUSE_COLUMN, decimal)
    validate_cause_labels(new, incidents)
    on_progress("Running the model on injected faults")
    return _fit_classifier(
        generate_fault_examples(), new, FEATURE_NAMES, CAUSE_COLUMN, MAX_CAUSE_LEAF_COUNT, seed, on_progress
    )


def fit_tables(
    paths: Sequence[Path],
    label: str | None,
    ignore: Sequence[str],
    decimal: DecimalMark | None,
    seed: int,
    on_progress: ProgressCallback,
) -> FitResult:
    """Fit to `paths`: the old table, whose columns define the features, then the new table."""
    tables = [FeatureTable.read(path) for path in paths]
    label = label or tables[0].find_label_column()
    features = tables[0].find_feature_columns(excluded=[label, *ignore])
    on_progress(f"Learning {label} from {', '.join(features)}")
    old, new = (table.to_dataset(features, label, decimal) for table in tables)
    return _fit_classifier(old, new, features, label, MAX_LEAF_COUNT, seed, on_progress)


def _fit_classifier(
    old: LabelledDataset,
    new: LabelledDataset,
    features: Sequence[str],
    label: str,
    max_leaf_count: int,
    seed: int,
    on_progress: ProgressCallback,
) -> FitResult:
    spellings: dict[str, str] = {}
    old, new = (
        LabelledDataset(
            part.features,
            np.array([spellings.setdefault(name.casefold(), name) for name in part.labels.tolist()]),
        )
        for part in (old, new)
    )
    if not 2 <= len(set(old.labels)) <= len(spellings) <= MAX_LABELS:
        raise InputError(
            f"the {label!r} column has {len(set(old.labels))} labels in the old rows and {len(spellings)} in "
            f"all; expected 2 to {MAX_LABELS}. If that is not the label column, name it with --label"
        )
    if len(new) < FOLD_COUNT:
        raise InputError(
            f"there are {len(new)} distinct new rows with a {label}; expected at least {FOLD_COUNT}"
        )
    if new_labels := sorted(set(new.labels.tolist()) - set(old.labels.tolist())):
        on_progress(f"Only the new rows have these labels: {', '.join(new_labels)}")
    fill_values = np.nanmedian((old + new).features, axis=0)
    old, new = (
        LabelledDataset(np.where(np.isnan(part.features), fill_values, part.features), part.labels)
        for part in (old, new)
    )
    selection = select_classifier(old, new, max_leaf_count, seed, on_progress)
    graph = export_classifier(selection.classifiers[selection.best], features, label, fill_values)
    return FitResult(selection, graph, len(old), len(new))


def fit_bundled_classifier() -> bytes:
    """Return the bundled cause classifier as a serialized ONNX model."""
    examples = generate_fault_examples()
    forest = fit_forest(examples, MAX_CAUSE_LEAF_COUNT, SEED)
    return export_classifier(forest, FEATURE_NAMES, CAUSE_COLUMN, np.median(examples.features, axis=0))
