from dataclasses import replace

import numpy as np
import pytest
import torch

from sinknode.errors import InputError
from sinknode_export.datasets.field import read_field_index
from sinknode_export.datasets.public import load_held_out_site, load_training_site
from sinknode_export.datasets.training_sites import FIELD_SITES, build_healthy_site
from sinknode_export.networks.slot_model import SlotModel
from sinknode_export.training.streams import COLUMN_COUNT, LABEL_SCALE, ColumnConstants, generate_row
from sinknode_export.training.trainer import TrainingConfig, train_model
from support.synthetic_lab import generate_lab_site


@pytest.mark.parametrize("seed", range(6))
def test_generate_row_is_finite_deterministic_and_labels_changed_readings(seed):
    row, repeated = (generate_row((seed, 0), [], 512, 0) for _ in range(2))
    np.testing.assert_equal(row, repeated)
    assert not np.isinf(row.values).any()
    constants = ColumnConstants(*row.constants)
    assert not (constants.is_inertial * constants.is_switching).any()
    reported, true_values = row.values.swapaxes(0, 1)
    is_changed = (reported != true_values) & ~np.isnan(reported)
    assert is_changed[row.labels[:, 0] == 0].mean() < 0.1
    assert row.labels[:, 0].max() <= LABEL_SCALE


@pytest.mark.parametrize("seed", range(4))
def test_sites_in_a_row_share_no_node_number_when_nodes_lack_readings(seed):
    site = generate_lab_site(np.random.default_rng(seed), 600, 60)
    for grid in site.grids.values():
        grid[20:, ::2] = np.nan
    constants = ColumnConstants(*generate_row((seed, 0), [build_healthy_site(site)], 256, 1).constants)
    for node in np.unique(constants.node):
        columns = np.flatnonzero(constants.node == node)
        assert len(np.unique(constants.block[columns])) == len(columns) <= len(site.grids)
        assert len(np.unique(constants.lookahead_slots[columns])) == 1
    assert constants.node.max() < COLUMN_COUNT


def test_train_model_resumes_from_checkpoint_after_interrupt(tmp_path):
    config = TrainingConfig(4, 1, 2, seed=0, stream_slot_count=256, is_compiled=False)
    path, model, lines = tmp_path / "checkpoint.pt", SlotModel(), []
    initial = model.cleaner.embed.weight.detach().clone()

    def interrupt_at_step_3(line):
        if line.startswith("step 3"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model(model, [], config, path, interrupt_at_step_3)
    resumed = SlotModel()
    train_model(resumed, [], config, path, lines.append)
    assert [line[:6] for line in lines] == ["step 3", "step 4"]
    assert 0 < (resumed.cleaner.embed.weight - initial).abs().max() < 0.01
    assert all(torch.isfinite(parameter).all() for parameter in resumed.parameters())
    with pytest.raises(InputError, match="other options"):
        train_model(resumed, [], replace(config, seed=1), path, lines.append)


def test_load_training_site_excludes_held_out_slots(data_dir):
    trained = load_training_site(data_dir, "alps")
    site, first_scored = load_held_out_site(data_dir, "alps")
    assert trained.start == site.start
    assert 0.59 * site.slot_count < trained.slot_count <= first_scored <= 0.6 * site.slot_count


def test_field_sites_match_train_split_of_index(data_dir):
    index = read_field_index(data_dir)
    expected = {name: float(row["period_s"]) for name, row in index.items() if row["split"] == "train"}
    assert {name: site.period_seconds for name, site in FIELD_SITES.items()} == expected
