"""Properties of the whole pipeline that hold for any input and any weights."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from sinknode.pipeline import Pipeline
from sinknode_sim.injection.injector import inject_anomalies
from support.bundled_models import load_bundled_models
from support.pipeline import make_room_site
from support.serialization import round_trip

SLOT_COUNT = 500


@pytest.fixture(scope="module")
def site():
    healthy, _ = make_room_site(SLOT_COUNT)
    return inject_anomalies(
        healthy, np.random.default_rng(0), fault_count=4, event_count=2, warmup_slots=100
    ).site


def run_pipeline(nodes, values, quantity="temperature", lookahead=2, restart_interval=SLOT_COUNT):
    """Return the result of each call. The pipeline is saved and restored between calls."""
    pipeline = Pipeline(load_bundled_models(), 30, {})
    for node in nodes:
        pipeline.add_series(node, quantity, "inertial")
    windows = sliding_window_view(values, 1 + lookahead, axis=0).swapaxes(1, 2)
    results = []
    for start in range(0, len(windows), restart_interval):
        batch = windows[start : start + restart_interval]
        no_flags = np.zeros(batch.shape, bool)
        results.append(pipeline.process_slots(start, batch, no_flags, no_flags))
        state = round_trip(pipeline.get_state())
        pipeline = Pipeline.restore(state, load_bundled_models(), 30, {})
    return results


def assert_results_equal(results, expected, slot_count=None):
    """Compare the concatenation of `results` with the first `slot_count` slots of `expected`."""
    assert [slot for result in results for slot in result.messages] == expected.messages[:slot_count]
    for name in vars(expected).keys() - {"messages"}:
        actual = np.concatenate([getattr(result, name) for result in results])
        np.testing.assert_array_equal(actual, getattr(expected, name)[:slot_count], name)


def test_restarts_change_neither_values_nor_messages(site):
    [expected] = run_pipeline(site.nodes, site.grids["temperature"])
    assert any(expected.messages)
    assert_results_equal(run_pipeline(site.nodes, site.grids["temperature"], restart_interval=37), expected)


@pytest.mark.parametrize("lookahead", [0, 1, 2])
def test_results_do_not_depend_on_readings_beyond_the_lookahead(site, lookahead):
    values = site.grids["temperature"]
    [expected] = run_pipeline(site.nodes, values, lookahead=lookahead)
    assert_results_equal(
        run_pipeline(site.nodes, values[:350], lookahead=lookahead), expected, 350 - lookahead
    )


def test_classifications_do_not_depend_on_names_order_or_unit(site):
    values, order = site.grids["temperature"], np.random.default_rng(0).permutation(len(site.nodes))
    [expected] = run_pipeline(site.nodes, values)
    [converted] = run_pipeline(
        [f"n{index}" for index in range(len(order))], values[:, order] * 1800 + 32_000, "x"
    )
    assert expected.is_faulty.any()
    assert (converted.is_faulty != expected.is_faulty[:, order]).mean() < 0.005
