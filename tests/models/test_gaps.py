from functools import cache

import numpy as np
import pytest

from sinknode.pipeline import MAX_ESTIMATE_AGE_SLOTS
from sinknode_sim.injection.signal_scales import forward_fill
from support.pipeline import make_room_site, run_pipeline


@cache
def fill_hidden_readings(lag):
    """Return the errors of the estimates and of holding the last value, and the margins."""
    site, grid = make_room_site(1500, nodes=12)
    truth = grid.copy()
    is_hidden = (np.random.default_rng(1).random(grid.shape) < 0.1) & ~np.isnan(grid)
    is_hidden[:300] = False
    grid[is_hidden] = np.nan
    output = run_pipeline(site, lag)
    errors = np.abs([output.value - truth, forward_fill(grid) - truth])[:, is_hidden]
    return *errors, output.margin[is_hidden]


@pytest.mark.parametrize(("lag", "max_error_ratio"), [(2, 0.85), (0, 1.0)])
def test_lost_readings_are_estimated_better_than_by_holding(lag, max_error_ratio):
    error, holding_error, _ = fill_hidden_readings(lag)
    assert error.mean() < max_error_ratio * holding_error.mean()


@pytest.mark.parametrize("lag", [0, 2])
def test_margins_cover_about_90_percent(lag):
    error, _, margin = fill_hidden_readings(lag)
    assert 0.83 < (error <= margin).mean() < 0.97


def test_outage_follows_peers_until_estimate_limit():
    site, grid = make_room_site(1500, nodes=12)
    truth = grid[:, 0].copy()
    grid[1000:, 0] = np.nan
    output, filled = run_pipeline(site), slice(1000, 1000 + MAX_ESTIMATE_AGE_SLOTS)
    holding_error = np.abs(truth[999] - truth[filled]).mean()
    assert np.abs(output.value[filled, 0] - truth[filled]).mean() < holding_error / 2
    assert output.margin[1200, 0] > 2 * output.margin[1000, 0]
    assert np.isnan(output.value[filled.stop :, 0]).all()


def test_node_without_peers_is_filled_for_12_slots():
    site, grid = make_room_site(nodes=1)
    grid[500:] = np.nan
    assert (~np.isnan(run_pipeline(site).value[500:])).sum() == 12
