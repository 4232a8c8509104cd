"""What holds for any input, whatever the weights."""

import msgspec
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from sinknode.pipeline.inference import SeriesModel
from support.bundled_models import load_bundled_models
from support.pipeline import make_room_site
from support.serialization import round_trip


def create_model(series_count, kind="inertial"):
    model = SeriesModel(load_bundled_models(), {}, 30)
    for index in range(series_count):
        model.add_series(str(index), "temperature", kind)
    return model


def run_model(model, grid, batch_size=32, is_held=None):
    """Return each field of the results as (slots, series), for all but the last two slots of `grid`."""
    is_held = np.zeros(grid.shape, bool) if is_held is None else is_held
    windows, is_held = (sliding_window_view(array, 3, axis=0).swapaxes(1, 2) for array in (grid, is_held))
    results, start = [], 0
    while start < len(windows):
        stop = start + min(batch_size, model.max_slot_count)
        results.append(vars(model.run(windows[start:stop], is_held[start:stop])))
        start = stop
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}


def copy_state(model):
    return round_trip(model.get_state())


@pytest.mark.parametrize(("batch_size", "nodes"), [(1, 1), (1, 3), (1, 6), (7, 5), (1, 21), (3, 63)])
def test_results_are_identical_for_any_batch_size(batch_size, nodes):
    grid = make_room_site(100, nodes)[1]
    grid[np.random.default_rng(nodes).random(grid.shape) < 0.3] = np.nan
    expected = run_model(create_model(nodes), grid)
    np.testing.assert_equal(run_model(create_model(nodes), grid, batch_size), expected)


@pytest.mark.parametrize(("quantity_count", "expected"), [(4, 32), (32, 4), (200, 1)])
def test_shard_with_many_series_takes_fewer_slots_in_a_call(quantity_count, expected):
    model = create_model(0)
    for node, quantity in np.ndindex(64, quantity_count):
        model.add_series(str(node), f"q{quantity}x", None)
    assert model.max_slot_count == expected


@pytest.mark.parametrize("slot_count", [45, 64])
def test_restored_model_continues_identically(slot_count):
    grid, model = make_room_site(150, nodes=5)[1], create_model(5)
    run_model(model, grid[: slot_count + 2])
    restored = SeriesModel.restore(copy_state(model), load_bundled_models(), {}, 30)
    assert not restored.needs_warm_up
    np.testing.assert_equal(run_model(restored, grid[slot_count:]), run_model(model, grid[slot_count:]))


def test_state_of_another_graph_is_dropped_and_series_indices_are_kept():
    grid, model = make_room_site(100, nodes=3)[1], create_model(3)
    run_model(model, grid)
    model.remove_series(1)
    restored = SeriesModel.restore(
        msgspec.structs.replace(copy_state(model), checksum="other"), load_bundled_models(), {}, 30
    )
    assert restored.needs_warm_up
    assert restored.add_series("new", "temperature", None) == 1
    assert np.flatnonzero(run_model(restored, grid)["is_checked"][:, 0])[0] == 8


def test_new_series_leaves_the_state_of_the_others_intact():
    grid = make_room_site(300, nodes=6)[1]
    steady, grown = create_model(6), create_model(6)
    for model in (steady, grown):
        run_model(model, grid[:202])
    for index in range(20):
        grown.add_series(f"other {index}", "humidity", None)
    expected = run_model(steady, grid[200:])["expected"]
    wider = np.pad(grid[200:], ((0, 0), (0, 20)), constant_values=np.nan)
    np.testing.assert_allclose(run_model(grown, wider)["expected"][:, :6], expected, atol=1e-4)


def test_series_in_a_freed_index_starts_a_new_warm_up():
    grid, model = make_room_site(300, nodes=3)[1], create_model(3)
    run_model(model, grid[:202])
    model.remove_series(0)
    assert model.add_series("boiler", "temperature", "inertial") == 0
    grid[:, 0] += 60
    result = run_model(model, grid[200:])
    assert np.flatnonzero(result["is_checked"][:, 0])[0] == 8
    assert not result["is_faulty"].any()


def test_held_values_are_never_scored_or_estimated():
    grid = make_room_site(400, nodes=4)[1]
    is_held = np.zeros(grid.shape, bool)
    grid[100:, 0], is_held[100:, 0] = grid[99, 0], True
    result = run_model(create_model(4), grid, is_held=is_held)
    assert not (result["is_faulty"] | result["is_suspect"])[100:, 0].any()
    assert np.isnan(result["fault_probability"][100:, 0]).all()
    assert np.isnan(result["estimate"][100:, 0]).all()


@pytest.mark.parametrize("seed", range(4))
def test_extreme_values_at_one_node_do_not_affect_the_others(seed):
    rng, grid = np.random.default_rng(seed), make_room_site(400, seed=seed)[1]
    is_extreme = rng.random(400) < [0.05, 1.0][seed % 2]
    grid[is_extreme, 0] = rng.choice([1e30, -1e30, 1e-300, 0, 12345], is_extreme.sum())
    model = create_model(8)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        result = run_model(model, grid)
    assert not result["is_faulty"][:, 1:].any()
    assert 10 < np.nanmin(result["estimate"][:, 1:]) < np.nanmax(result["estimate"][:, 1:]) < 30
    assert all(np.isfinite(tensor).all() for tensor in model.get_state().shards[0].tensors.values())


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_spikes_are_found_at_any_magnitude_of_the_unit(gain, offset):
    grid = make_room_site(400, nodes=4)[1]
    grid[300, 0] += 5
    assert np.argwhere(run_model(create_model(4), grid * gain + offset)["is_faulty"]).tolist() == [[300, 0]]


def test_unrelated_lone_series_add_only_their_own_state():
    def count_state_bytes(block_node_count, lone_count):
        model = create_model(block_node_count)
        for index in range(lone_count):
            model.add_series(f"lone {index}", f"quantity {index:04}x", None)
        return sum(shard.covariance.nbytes + shard.samples.nbytes for shard in model.get_state().shards)

    assert count_state_bytes(64, 1000) == count_state_bytes(64, 0) + count_state_bytes(0, 1000)
