import csv
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode_export.experiments.links import compare_predictors
from sinknode_export.links import baselines
from sinknode_export.links.prediction import compute_errors, predict_medians
from sinknode_export.links.ranking import infer_rank_order
from sinknode_export.links.table import LinkDataset
from sinknode_export.links.training import predict_links


def make_clustered_links(sources=16, targets=120, density=0.6):
    """Links are good within a cluster and poor across, which no source or target effect explains."""
    rng = np.random.default_rng(0)
    source, target = np.nonzero(rng.random((sources, targets)) < density)
    rssi = np.where(source % 2 == target % 2, -60, -90) + rng.normal(size=len(source))
    names = [f"s{n}" for n in range(sources)], [f"t{n}" for n in range(targets)]
    return LinkDataset(*names, ["rssi", "latency"], source, target, np.column_stack([rssi, -rssi / 1000]))


@pytest.mark.parametrize("shape", [(16, 120), (120, 16)])
def test_network_learns_interactions_that_medians_cannot(shape):
    training, test = make_clustered_links(*shape).split(0.2, np.random.default_rng(0))
    estimate = predict_links(training, test.get_pair_mask(), 1, print)
    assert np.array_equal(np.isfinite(estimate[..., 0]), test.get_pair_mask())
    for metric in range(2):
        truth = test.to_matrix(metric)
        assert (
            compute_errors(estimate[..., metric], truth).mae
            < compute_errors(predict_medians(training, metric), truth).mae / 3
        )


def test_mesh_link_is_predicted_from_its_reverse():
    quality = np.triu(np.random.default_rng(0).random((40, 40)), 1)
    source, target = np.nonzero(quality + quality.T)
    names = list(map(str, range(40)))
    links = LinkDataset(
        names, names, ["prr"], source, target, (quality + quality.T)[source, target, None], mesh=True
    )
    training, test = links.split(0.1, np.random.default_rng(0))
    as_mesh, as_bipartite = (
        compute_errors(predict_links(known, test.get_pair_mask(), 1, print)[..., 0], test.to_matrix(0)).mae
        for known in (training, replace(training, mesh=False))
    )
    assert as_mesh < as_bipartite / 2


def test_constant_metric_is_predicted_exactly():
    links = make_clustered_links(6, 8)
    links.values[:, 1] = 0.1
    estimate = predict_links(links, np.ones((6, 8), bool), 1, print)
    assert (estimate[..., 1] == 0.1).all()
    assert np.isfinite(estimate).all()


@pytest.mark.parametrize(
    "predict",
    [
        baselines.predict_upcc,
        lambda known: baselines.fit_pmf(known, 0.5),
        lambda known: baselines.fit_nmf(known, 0.1),
    ],
)
def test_baselines_learn_clusters(predict):
    training, test = make_clustered_links().select_metric(1).split(0.2, np.random.default_rng(0))
    truth = test.to_matrix(0)
    assert compute_errors(predict(training.to_matrix(0)), truth).mae < np.nanstd(truth) / 2


def test_compare_predictors_scores_every_method_and_metric():
    links = make_clustered_links()
    results = compare_predictors("clusters", replace(links, values=abs(links.values)), 0.8, 1, print)
    mae = {row[0]: float(row[1].split()[0]) for row in results.rows[:-1]}
    assert {len(row) for row in results.rows} == {5}
    assert mae["GCN-M"] < mae["source and target medians"] / 3


@pytest.mark.parametrize(
    ("metric", "expected_order"),
    [
        ("response_time", "lowest"),
        ("Loss probability", "lowest"),
        ("RSSI (dBm)", "highest"),
        ("temper", None),
    ],
)
def test_infer_rank_order_uses_metric_name(metric, expected_order):
    assert infer_rank_order(metric) == expected_order


@pytest.fixture
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    links = make_clustered_links()
    rows = [
        f"s{s},t{t},{a},{b}\n" for s, t, (a, b) in zip(links.source, links.target, links.values, strict=True)
    ]
    (tmp_path / "survey.csv").write_text(
        "".join(["source,target,rssi,latency\n", *rows, "=new $\\x$,t0,,\n"])
    )
    return links


def test_links_command_ranks_predicts_and_marks_unknown(survey, tmp_path):
    result = CliRunner().invoke(main, ["links", "survey.csv", "--rank-by", "latency"])
    assert result.exit_code == 0, result.output
    assert "lowest latency" in result.stdout
    assert "=new $\\x$: unknown" in result.stdout
    assert result.stdout.count("Using GCN-M") == 2
    assert (tmp_path / "survey-predicted.png").read_bytes().startswith(b"\x89PNG")

    rows = list(csv.DictReader((tmp_path / "survey-predicted.csv").read_text().splitlines()))
    assert len(rows) == 17 * 120
    assert {row["rssi_basis"] for row in rows if row["source"] == "'=new $\\x$"} == {"unknown"}
    assert sorted(float(row["rssi"]) for row in rows if row["rssi_basis"] == "measured") == sorted(
        survey.values[:, 0]
    )
    best = [row for row in rows if row["rank_from_lowest"] and int(row["rank_from_lowest"]) <= 30]
    assert all(int(row["source"][1:]) % 2 == int(row["target"][1:]) % 2 for row in best)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "survey.csv"], "would overwrite"),
        (["--out", "nowhere/all.csv"], "no directory"),
        (["--heatmap", "map.xlsx"], "must end in"),
        (["--rank-by", "rsi"], "did you mean 'rssi'"),
    ],
)
def test_links_command_rejects_invalid_options_before_training(survey, options, cause):
    result = CliRunner().invoke(main, ["links", "survey.csv", *options])
    assert result.exit_code == 1
    assert cause in result.stderr
    assert "step" not in result.stderr
