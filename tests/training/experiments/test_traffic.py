import numpy as np
import pytest
import torch

from sinknode_export.experiments.traffic import completion, dcae, task
from sinknode_export.experiments.traffic.dcae import Dcae2d, DcaeConfig


@pytest.fixture
def gravity_task(monkeypatch):
    """Rank-one traffic whose load is independent between slots, so only a slot's own cells reveal it."""
    monkeypatch.setattr(task, "BLOCK_SLOTS", 10)
    monkeypatch.setattr(dcae, "BATCH_SIZE", 16)
    monkeypatch.setattr(dcae, "LEARNING_RATE", 3e-3)
    rng = np.random.default_rng(0)
    mass = rng.uniform(1, 3, 4)
    return task.CompletionTask(rng.uniform(1, 5, 320)[:, None, None] * np.outer(mass, mass), 0.6, seed=0)


def score_pair_means(completion_task):
    return completion_task.score(completion.fill_with_pair_means(completion_task.observed)).test


def test_dcae_at_full_width_has_published_channel_counts():
    layers = [layer for layer in Dcae2d(12, 32).layers if hasattr(layer, "kernel_size")]
    assert [layer.out_channels for layer in layers] == [32, 64, 128, 256, 512, 256, 128, 64, 32, 1]


@pytest.mark.parametrize("node_count", [1, 5, 12, 23])
def test_dcae_output_has_input_shape(node_count):
    matrices = torch.full((2, node_count, node_count), 0.3)
    assert Dcae2d(node_count, 2)(matrices, matrices[0]).shape == matrices.shape


@pytest.mark.parametrize("fit", [completion.fit_masked_cp, completion.fit_masked_tucker])
def test_tensor_completion_recovers_slot_load(gravity_task, fit):
    assert gravity_task.score(fit(gravity_task.observed, 1)).test < 0.1 * score_pair_means(gravity_task)


@pytest.mark.parametrize(
    ("options", "max_ratio"), [((0.0, False), 0.9), ((0.3, True), 0.6), ((0.3, True, 0.3), 0.6)]
)
def test_dcae_recovers_slot_load(gravity_task, options, max_ratio):
    *_, (epoch, errors) = task.train_dcae(gravity_task, DcaeConfig(4, *options), epochs=12)
    assert epoch == 12
    assert errors.test < max_ratio * score_pair_means(gravity_task)


def test_true_covariance_recovers_rank_one_traffic(gravity_task):
    estimate = completion.predict_with_true_covariance(gravity_task.observed, gravity_task.traffic)
    assert gravity_task.score(estimate).test < 1e-6


def test_score_uses_disjoint_slots_and_only_unobserved_cells(gravity_task):
    estimate = np.where(np.isnan(gravity_task.observed), gravity_task.traffic, 0)
    estimate[np.arange(320) % 40 < 10] *= 1.5
    assert gravity_task.score(estimate) == pytest.approx((0.5, 0))


def test_interpolation_is_exact_on_ramp():
    traffic = np.arange(20.0).reshape(5, 2, 2)
    observed = traffic.copy()
    observed[1:-1] = np.nan
    np.testing.assert_allclose(completion.interpolate_in_time(observed), traffic)
