import math

import numpy as np
import pytest

from sinknode_export.evaluation.baselines.kalman import fill_gaps_with_kalman
from sinknode_export.evaluation.baselines.qc_rules import QcThresholds, apply_qc_rules, tune_qc_rules
from sinknode_export.evaluation.baselines.zscore import ZScoreSettings, detect_zscore_events, tune_zscore
from sinknode_export.evaluation.metrics import compute_f1, find_incident_slots
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.site import SiteDataset

DISABLED = QcThresholds(math.inf, math.inf, math.inf)


def make_site(grid):
    return SiteDataset(60, 0, [str(node) for node in range(grid.shape[1])], {"level": grid})


def make_noise(slot_count, node_count, seed=0):
    return np.random.default_rng(seed).normal(size=(slot_count, node_count))


@pytest.fixture
def faulty_site():
    """A spike at 100, a gap at 101, an offset at 200 to 204, and a constant value at 300 to 319."""
    grid = make_noise(1000, 1)
    grid[100], grid[101], grid[300:320] = 15, np.nan, 0.5
    grid[200:205] += 100
    return make_site(grid)


@pytest.mark.parametrize(
    ("thresholds", "expected_slots"),
    [
        (DISABLED, []),
        (DISABLED._replace(range=30), range(200, 205)),
        (DISABLED._replace(spike=8), [100]),
        (DISABLED._replace(flat_line=8), range(309, 320)),
    ],
)
def test_each_qc_rule_removes_only_its_fault(faulty_site, thresholds, expected_slots):
    output = apply_qc_rules(faulty_site, thresholds)
    assert np.flatnonzero(output.altered).tolist() == list(expected_slots)
    assert np.flatnonzero(np.isnan(output.value)).tolist() == sorted([101, *expected_slots])


def test_tune_qc_rules_maximizes_score(faulty_site):
    is_faulty = np.isin(np.arange(1000), [100, *range(200, 205)])[:, None, None]
    thresholds = tune_qc_rules(faulty_site, lambda flagged: compute_f1(flagged, is_faulty))
    np.testing.assert_array_equal(apply_qc_rules(faulty_site, thresholds).altered, is_faulty)


def test_zscore_announces_local_step_once_and_ignores_spike_and_common_step():
    grid = make_noise(1000, 8)
    grid[200, 0] += 50
    grid[400:] += 50
    grid[600:620, 2:4] += 50
    site = make_site(grid)
    [message] = detect_zscore_events(site, ZScoreSettings(128, 6)).messages
    assert message.nodes == ["2", "3"]
    assert find_incident_slots([message], site).alerts == [601]
    settings = tune_zscore(site, lambda messages: -abs(len(messages) - 1))
    assert len(detect_zscore_events(site, settings).messages) == 1


@pytest.mark.parametrize("seed", range(3))
def test_kalman_fills_outage_from_correlated_nodes_with_calibrated_margin(seed):
    truth = make_noise(600, 1, seed).cumsum(axis=0) + 0.1 * make_noise(600, 4, seed + 10).cumsum(axis=0)
    is_hidden = (np.arange(600)[:, None] // 25) % 8 == np.arange(4) + 1
    observed = np.where(is_hidden, np.nan, truth)
    output = fill_gaps_with_kalman(make_site(observed))
    errors = np.abs(output.value[:, 0] - truth)
    assert not errors[~is_hidden].any()
    assert errors[is_hidden].mean() < 0.4 * np.abs(forward_fill(observed) - truth)[is_hidden].mean()
    assert np.mean((errors <= output.margin[:, 0])[is_hidden]) > 0.8


def test_kalman_uses_two_slots_of_lookahead():
    grid = np.arange(200.0)[:, None]
    grid[100] = grid[150:153] = np.nan
    value = fill_gaps_with_kalman(make_site(grid)).value.ravel()
    assert value[[100, 150, 151]] == pytest.approx([100, 149, 151], abs=0.01)


def test_baselines_accept_constant_and_empty_series():
    site = make_site(np.tile([5.0, np.nan], (100, 1)))
    assert (fill_gaps_with_kalman(site).value[:, 0, 0] == 5).all()
    assert not detect_zscore_events(site, ZScoreSettings(8, 2)).messages
    assert not apply_qc_rules(site, QcThresholds(3, 3, math.inf)).altered.any()
