"""Yao, Dong and Qiu's JSD-MTAB-RF, simpler baselines, and selection among them by cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier, VotingClassifier

from sinknode.types import Float64Array, IndexArray
from sinknode_export.classify.boosting import fit_multi_tradaboost
from sinknode_export.classify.dataset import LabelledDataset, Labels
from sinknode_export.classify.feature_selection import select_features
from sinknode_export.classify.gate import JensenShannonGate
from sinknode_export.reporting import ProgressCallback

# Odd, so that a vote between two labels is never tied.
TREE_COUNT = 41
MAX_LEAF_COUNT = 512
MAX_NEW_WEIGHT = 10
FOLD_COUNT = 3

POOLED = "forest on old and new"
TRANSFER = "transfer alone"
GATED = "JSD-MTAB-RF"
TUNED_GATE = "JSD-MTAB-RF, cross-validated threshold"
OLD = "old forest"
NEW = "new forest"


@dataclass(frozen=True)
class TreeEnsemble:
    columns: IndexArray
    model: RandomForestClassifier | VotingClassifier

    def predict(self, features: Float64Array) -> Labels:
        return np.asarray(self.model.predict(features[:, self.columns]))


@dataclass(frozen=True)
class GatedClassifier:
    gate: JensenShannonGate
    forest: TreeEnsemble
    transfer: TreeEnsemble
    threshold: float | None = None

    def predict(self, features: Float64Array) -> Labels:
        is_old = self.gate.is_old(features[:, self.forest.columns], self.threshold)
        return np.where(is_old, self.forest.predict(features), self.transfer.predict(features))


Classifier = TreeEnsemble | GatedClassifier


@dataclass(frozen=True)
class SelectionResult:
    """Every method fitted to all the labels, and its cross-validated accuracy on the new ones."""

    classifiers: dict[str, Classifier]
    accuracy: dict[str, float]

    @property
    def best(self) -> str:
        return max(self.accuracy, key=self.accuracy.__getitem__)


def fit_forest(
    examples: LabelledDataset,
    max_leaf_count: int,
    seed: int,
    columns: IndexArray | None = None,
    weights: Float64Array | None = None,
) -> TreeEnsemble:
    columns = np.arange(examples.features.shape[1]) if columns is None else columns
    forest = RandomForestClassifier(TREE_COUNT, max_leaf_nodes=max_leaf_count, random_state=seed)
    return TreeEnsemble(columns, forest.fit(examples.features[:, columns], examples.labels, weights))


def select_classifier(
    old: LabelledDataset, new: LabelledDataset, max_leaf_count: int, seed: int, on_progress: ProgressCallback
) -> SelectionResult:
    """Fit every method, and cross-validate each on the rows of `new`."""
    rng = np.random.default_rng(seed)
    old_forest = fit_forest(old, max_leaf_count, seed)
    # A forest on the new rows alone could never predict a label that they lack.
    new_has_all_labels = set(new.labels) >= set(old.labels)

    def fit_candidates(training: LabelledDataset) -> dict[str, Sequence[Classifier]]:
        """Return each method's classifiers, one per setting. Earlier methods and settings win ties."""
        columns = select_features(old, training, rng)
        old_subset, new_subset = old.select_columns(columns), training.select_columns(columns)
        # Boosting needs trees that still make mistakes.
        boosted = fit_multi_tradaboost(old_subset, new_subset, max_leaf_count // 2, seed)
        gate = JensenShannonGate.fit(old_subset.features, new_subset.features)
        gated = GatedClassifier(
            gate, fit_forest(old, max_leaf_count, seed, columns), TreeEnsemble(columns, boosted)
        )
        new_weight = np.clip(len(old) / len(training), 1, MAX_NEW_WEIGHT)
        weights = np.repeat([1, new_weight], [len(old), len(training)])
        return {
            POOLED: [fit_forest(old + training, max_leaf_count, seed, weights=weights)],
            TRANSFER: [gated.transfer],
            GATED: [gated],
            TUNED_GATE: [
                replace(gated, threshold=value) for value in gate.list_thresholds(new_subset.features)
            ],
            OLD: [old_forest],
            **({NEW: [fit_forest(training, max_leaf_count, seed)]} if new_has_all_labels else {}),
        }

    folds = new.assign_folds(FOLD_COUNT, rng)
    correct_counts: dict[str, list[list[int]]] = defaultdict(list)
    for fold in range(FOLD_COUNT):
        on_progress(f"Cross-validating, fold {fold + 1} of {FOLD_COUNT}")
        held_out = new[folds == fold]
        for name, candidates in fit_candidates(new[folds != fold]).items():
            correct_counts[name].append([count_correct(candidate, held_out) for candidate in candidates])
    on_progress("Fitting to all labels")
    classifiers, accuracy = {}, {}
    for name, candidates in fit_candidates(new).items():
        counts = np.array(correct_counts[name])
        classifiers[name] = candidates[int(counts.sum(axis=0).argmax())]
        # Each fold is scored at the setting that the other folds choose, so more settings are no advantage.
        settings = (counts.sum(axis=0) - counts).argmax(axis=1)
        accuracy[name] = float(counts[np.arange(FOLD_COUNT), settings].sum() / len(new))
    return SelectionResult(classifiers, accuracy)


def count_correct(classifier: Classifier, dataset: LabelledDataset) -> int:
    return int((classifier.predict(dataset.features) == dataset.labels).sum())
