from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
import torch

from sinknode_export.experiments.unrolling import experiment as unrolling
from sinknode_export.experiments.unrolling import rpca_data, solvers
from sinknode_export.experiments.unrolling.svt import threshold_singular_values


def sample_synthetic_batch(sample_sparse=rpca_data.sample_outliers, count=2):
    return rpca_data.sample_batch(rpca_data.sample_low_rank, sample_sparse, count, np.random.default_rng(0))


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 4, 4)])
def test_singular_value_thresholding_value_and_gradient(shape):
    matrix = torch.tensor(np.random.default_rng(0).normal(size=shape), requires_grad=True)
    threshold = torch.tensor(1.3, dtype=torch.float64, requires_grad=True)
    expected = torch.relu(torch.linalg.svdvals(matrix) - threshold)
    torch.testing.assert_close(torch.linalg.svdvals(threshold_singular_values(matrix, threshold)), expected)
    assert torch.autograd.gradcheck(threshold_singular_values, (matrix, threshold))


@pytest.mark.parametrize("size", [0.0, 2.0])
def test_singular_value_thresholding_has_gradient_at_repeated_values(size):
    matrix = (size * torch.eye(4, 3, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(
        threshold_singular_values, (matrix, torch.tensor(1.0, dtype=torch.float64, requires_grad=True))
    )


def test_ista_and_admm_converge_to_same_decomposition():
    batch = sample_synthetic_batch()
    ista, admm = (solve(batch.windows, tolerance=1e-5) for solve in (solvers.solve_ista, solvers.solve_admm))
    torch.testing.assert_close(ista.low_rank, admm.low_rank, atol=0.03, rtol=0)
    assert batch.compute_nmse(solvers.Decomposition(admm.low_rank, admm.sparse)) < 0.01
    assert admm.iterations < ista.iterations < 2000


def test_admm_as_printed_does_not_converge_to_solution():
    batch, step = sample_synthetic_batch(rpca_data.sample_events), solvers.build_admm_step(1, 0.15, 0.2)
    derived, printed = (
        unrolling.compute_nmse_curve(iterate, repeat(step, 60), batch)[-1]
        for iterate in (solvers.iterate_admm, solvers.iterate_admm_as_printed)
    )
    assert printed > 5 * derived


def test_recorded_sampler_interpolates_gaps_and_skips_empty_nodes():
    grid = np.random.default_rng(0).normal(20, 2, (100, 50))
    grid[::3] = grid[:, :2] = np.nan
    window = rpca_data.build_recorded_sampler(grid)(np.random.default_rng(0))
    assert window.shape == (rpca_data.NODE_COUNT, rpca_data.SLOT_COUNT)
    assert (window.mean(), window.std()) == pytest.approx((0, 1))


@pytest.mark.parametrize(
    ("config", "network"), [(unrolling.ISTA, 0), (unrolling.ISTA, -1), (unrolling.ADMM, 0)]
)
def test_learnt_layers_outperform_equally_many_tuned_iterations(config, network, monkeypatch):
    monkeypatch.setattr(unrolling, "TRAINING_STEPS", 80)
    config = replace(config, iterations=12, networks=[config.networks[network]._replace(depth=8)])
    (curves,) = unrolling.run_experiment(
        config, rpca_data.sample_low_rank, rpca_data.sample_low_rank, 1, print
    )
    assert curves.network[-1] < curves.equal_depth_solver[7]
    assert (
        f"| 8 | {curves.network[-1]:.1e} |"
        in unrolling.tabulate_curves(config, "Synthetic", [curves]).to_markdown()
    )
