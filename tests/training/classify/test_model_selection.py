from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sinknode.models import open_session
from sinknode_export.classify import model_selection
from sinknode_export.classify.boosting import fit_multi_tradaboost
from sinknode_export.classify.dataset import LabelledDataset
from sinknode_export.classify.feature_selection import compute_multisurf_scores, run_genetic_search
from sinknode_export.classify.gate import JensenShannonGate
from sinknode_export.classify.onnx_export import export_classifier
from sinknode_export.experiments.transfer import SELECTED, build_partial_drift, compare_methods


def make_blobs(count, seed, names="abc", shift=0.0):
    """Column 0 determines the label, column 1 is shifted by `shift`, and the others are noise."""
    rng = np.random.default_rng(seed)
    codes = np.arange(count) % len(names)
    features = rng.normal(size=(count, 4))
    features[:, 0] += 6 * codes
    features[:, 1] += shift
    return LabelledDataset(features, np.array(list(names))[codes])


def make_parity(seed):
    """The label depends on columns 2 and 5 together, and on neither alone."""
    features = np.random.default_rng(seed).normal(size=(600, 8))
    return LabelledDataset(features, np.where(features[:, 2] * features[:, 5] > 0, "even", "odd"))


def compute_accuracy(classifier, examples):
    return np.mean(classifier.predict(examples.features) == examples.labels)


@pytest.mark.parametrize("seed", range(3))
def test_feature_selection_finds_interacting_features(seed):
    assert set(np.argsort(compute_multisurf_scores(make_parity(seed)))[-2:]) == {2, 5}
    selected = run_genetic_search(make_parity(seed), np.random.default_rng(seed))
    assert {2, 5} <= set(selected)
    assert len(selected) < 8


def test_boosting_ignores_misleading_old_rows_and_uses_the_others():
    """In the new data, a and b are swapped and no c is labelled."""
    old, new, test = make_blobs(600, 0), make_blobs(30, 1, "ba"), make_blobs(300, 2, "bac")
    assert compute_accuracy(model_selection.fit_forest(old + new, 8, 0), test) < 0.5
    assert compute_accuracy(fit_multi_tradaboost(old, new, 4, 0), test) > 0.85


def test_gate_separates_old_and_new_distributions():
    gate = JensenShannonGate.fit(make_blobs(300, 0).features, make_blobs(60, 1, shift=8).features)
    assert gate.is_old(make_blobs(200, 2).features, None).mean() > 0.7
    assert gate.is_old(make_blobs(200, 3, shift=8).features, None).mean() < 0.1


@pytest.mark.parametrize(("old_names", "new_names"), [("ab", "ba"), ("abc", "bacd")])
def test_exported_classifiers_match_scikit_learn(old_names, new_names):
    old, new = make_blobs(200, 0, old_names), make_blobs(40, 1, new_names, shift=3)
    selection = model_selection.select_classifier(old, new, 16, 0, print)
    assert selection.best != model_selection.OLD
    features = (make_blobs(200, 2, new_names) + make_blobs(200, 3, new_names, shift=3)).features.astype(
        np.float32
    )
    fill_values = features[0].astype(float)
    gated = selection.classifiers[model_selection.GATED]
    median_threshold = gated.gate.list_thresholds(features[:, gated.forest.columns])[5]
    for classifier in [*selection.classifiers.values(), replace(gated, threshold=median_threshold)]:
        session = open_session(export_classifier(classifier, "wxyz", "kind", fill_values), Path("test"))
        labels, confidence = session.run(None, {"features": features})
        assert np.mean(labels == classifier.predict(features)) > 0.99
        assert ((confidence >= 0.2) & (confidence <= 1.001)).all()
        assert session.run(None, {"features": np.full((1, 4), np.nan, np.float32)})[0] == labels[:1]


def test_new_forest_is_no_candidate_without_all_old_labels():
    selection = model_selection.select_classifier(make_blobs(90, 0), make_blobs(12, 1, "ab"), 16, 0, print)
    assert model_selection.NEW not in selection.accuracy


def test_assign_folds_is_stratified():
    examples = make_blobs(31, 0)
    folds = examples.assign_folds(5, np.random.default_rng(0))
    assert all(np.ptp(np.bincount(folds[examples.labels == label], minlength=5)) <= 1 for label in "abc")


def test_first_threshold_sends_no_row_to_old_forest():
    old, new = make_blobs(300, 0).features, make_blobs(60, 1, shift=8).features
    gate = JensenShannonGate.fit(old, new)
    fractions = [gate.is_old(np.vstack([old, new]), value).mean() for value in gate.list_thresholds(new)]
    assert fractions[0] == 0 < fractions[1]
    assert fractions == sorted(fractions)


def test_tuned_gate_avoids_old_forest_when_labels_are_swapped():
    table = compare_methods("blobs", make_blobs(60, 0), make_blobs(240, 1, "bac"), 8, 0, print)
    scores = {row[0]: float(row[1].split()[0]) for row in table.rows}
    assert scores[model_selection.OLD] < 40
    assert scores[model_selection.GATED] + 10 < scores[model_selection.TUNED_GATE]
    assert scores[SELECTED] > 90


def test_partial_drift_shifts_only_first_classes_and_shares_no_row():
    old, new = build_partial_drift(make_blobs(200, 0, "abcde"), make_blobs(200, 1, "abcde", shift=50))
    assert set(new.labels[new.features[:, 1] > 25]) == {"a", "b", "c"}
    assert set(new.labels[new.features[:, 1] < 25]) == {"d", "e"}
    assert len((old + new).drop_duplicates()) == len(old) + len(new)
