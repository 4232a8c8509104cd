"""Runs each `reproduce` command through the command line, on generated data."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.models import BUNDLED_MODEL_DIRECTORY, PIPELINE_FILE, Models, read_files
from sinknode_export.classify import boosting, feature_selection, model_selection
from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_export.experiments import ablation, transfer
from sinknode_export.experiments.traffic import completion
from sinknode_export.experiments.unrolling import experiment as unrolling
from sinknode_export.links import training as link_training
from sinknode_export.networks.onnx_io import export_model, replace_weights
from support.markdown import parse_rows
from support.pipeline import make_room_site

PNG_SIGNATURE = b"\x89PNG"


@pytest.fixture
def run_reproduce(generated_data_directory, monkeypatch, tmp_path):
    """Return a function that runs a command and returns its table rows."""
    monkeypatch.chdir(tmp_path)
    for module, name, value in [
        (model_selection, "TREE_COUNT", 3),
        (boosting, "ROUND_COUNT", 4),
        (feature_selection, "GENERATION_COUNT", 1),
        (transfer, "FOLD_COUNT", 2),
        (completion, "ITERATION_COUNT", 2),
        (unrolling, "TRAINING_STEPS", 3),
        (link_training, "MIN_STEPS", 3),
        (link_training, "MAX_NETWORK_COUNT", 1),
    ]:
        monkeypatch.setattr(module, name, value)

    def run(arguments):
        environment = {"SINKNODE_DATA": str(generated_data_directory)}
        result = CliRunner().invoke(
            main, ["reproduce", *arguments.split()], env=environment, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return parse_rows(result.stdout)

    return run


def test_healthy_counts_values_and_alters_none(run_reproduce):
    rows = run_reproduce("healthy")
    assert ["Values", *[4 * 96] * 4] in rows
    assert ["Altered, %", 0, 0, 0, 0] in rows


def test_faults_scores_model_and_rules_on_each_river(run_reproduce):
    rows = run_reproduce("faults")
    assert [row[1] for row in rows] == [1] * 9
    assert min(row[3] for row in rows) > 0.9


def test_failures_counts_alerted_windows(run_reproduce):
    assert ["Failures alerted, of 1", 1, 1] in run_reproduce("failures")


def test_known_scores_batteries_kettle_and_benchmark(run_reproduce):
    rows = {label: values for label, *values in run_reproduce("known")}
    assert max(rows["Implausible values published, % of those received"]) < 10
    assert len(rows["Events announced, of 1"]) == 2
    assert min(rows["alps, altered or suspect"]) > 0.8


def test_events_scores_each_method_at_each_size(run_reproduce):
    rows = run_reproduce("events")
    assert [row[2] for row in rows] == ["sinknode", "sinknode without locations", "tuned z-score"] * 2
    assert rows[0][3] == 1


def test_sites_scores_both_lags_and_baselines_and_plots(run_reproduce, tmp_path):
    rows = {label: values for label, *values in run_reproduce("sites --site house --plot scores.png")}
    assert [ratio < 1 for ratio in rows["Outages, error / hold-last"]] == [True] * 3
    assert (tmp_path / "scores.png").read_bytes().startswith(PNG_SIGNATURE)


def test_causes_counts_faults_and_correct_causes(run_reproduce):
    rows = run_reproduce("causes")
    assert ["lab", "stuck", 8, 8] in [row[:4] for row in rows]
    assert rows[-1][0] == transfer.SELECTED


def assert_matches_bundled_graph(graph):
    site, grid = make_room_site(200, nodes=4)
    grid[150, 0] = 85
    files = read_files(BUNDLED_MODEL_DIRECTORY) | {PIPELINE_FILE: graph}
    actual, expected = (
        build_pipeline_method(models)(site)
        for models in (Models(BUNDLED_MODEL_DIRECTORY, files), Models.load())
    )
    np.testing.assert_array_equal(actual.altered, expected.altered)
    np.testing.assert_allclose([actual.value, actual.margin], [expected.value, expected.margin], atol=1e-3)


def test_ablation_scores_counterparts_and_its_export_matches_bundled_graph(run_reproduce, monkeypatch):
    """One test has both assertions because `export_model` is slow. No other test calls it."""
    exports = {}
    monkeypatch.setattr(
        ablation, "export_model", lambda model: exports.setdefault(model, export_model(model))
    )
    monkeypatch.setattr(ablation, "_THRESHOLDS", (6.0,))
    rows = {label.split(",")[0]: scores for label, *scores in run_reproduce("ablation --site house")}
    assert list(rows) == ["Faults", "Single losses", "Outages", "Events"]
    assert np.isfinite(list(rows.values())).all()
    assert all(rows[label][0] != rows[label][1] > 0 for label in ("Faults", "Single losses", "Outages"))

    [(model, graph)] = exports.items()
    for switch in (model.cleaner, model.completer, model.detector):
        torch.nn.init.zeros_(switch.threshold)
    assert_matches_bundled_graph(replace_weights(graph, model))


@pytest.mark.parametrize("solver", ["ISTA", "ADMM"])
def test_unrolling_scores_network_on_both_datasets_and_plots(run_reproduce, monkeypatch, tmp_path, solver):
    config = unrolling.CONFIGS[solver]
    networks = [config.networks[0]._replace(depth=2)]
    monkeypatch.setitem(
        unrolling.CONFIGS, solver, replace(config, grid=config.grid[:2], iterations=3, networks=networks)
    )
    rows = run_reproduce(f"{solver.lower()} --plot curves.png")
    assert [row[:2] for row in rows] == [[f"{solver}-Net", 2]] * 2
    assert (tmp_path / "curves.png").read_bytes().startswith(PNG_SIGNATURE)


def test_dcae_scores_every_method_despite_absent_cells(run_reproduce):
    rows = run_reproduce("dcae --network geant --rate 0.5 --width 1 --epochs 1")
    assert len(rows) == 11
    assert all(0.15 < row[1] < 0.5 for row in rows)
    assert run_reproduce("dcae --network geant --rate 0.5 --width 1 --epochs 1 --best-only") == [rows[8]]


def test_links_scores_both_datasets(run_reproduce):
    assert [len(row) for row in run_reproduce("links --seeds 1") if row[0] == "GCN-M"] == [3, 5]


def test_drift_scores_both_cases(run_reproduce):
    accuracies = [
        float(row[1].split()[0]) for row in run_reproduce("drift") if row[0] == model_selection.TUNED_GATE
    ]
    assert [accuracy > 70 for accuracy in accuracies] == [True, True]


def test_missing_data_file_is_named(tmp_path):
    result = CliRunner().invoke(main, ["reproduce", "healthy", "--data", str(tmp_path)])
    assert result.exit_code == 1
    assert "has no field/index.csv" in result.stderr
