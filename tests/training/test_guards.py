"""Each guard, in the bundled graph, against networks whose outputs are forced to constants."""

import numpy as np
import pytest
import torch

from sinknode.models import BUNDLED_MODEL_DIRECTORY, PIPELINE_FILE, Models, read_files
from sinknode.pipeline.inference import SeriesModel
from sinknode_export.networks import guards
from sinknode_export.networks.onnx_io import load_weights, replace_weights

FILES = read_files(BUNDLED_MODEL_DIRECTORY)
SIGNAL = (20 + np.sin(np.arange(1200) / 20) + np.random.default_rng(0).normal(0, 0.02, 1200)).round(2)


def load_forced_models(fault_probability, event_probability=0.01):
    model = load_weights(FILES[PIPELINE_FILE])
    for network, probability in ((model.cleaner, fault_probability), (model.detector, event_probability)):
        torch.nn.init.zeros_(network.thresholds[-1].head.weight)
        torch.nn.init.constant_(network.thresholds[-1].head.bias, np.log(probability / (1 - probability)))
    return Models(
        BUNDLED_MODEL_DIRECTORY, FILES | {PIPELINE_FILE: replace_weights(FILES[PIPELINE_FILE], model)}
    )


def swap_models(model, models):
    state = model.get_state()
    state.checksum = models.pipeline.checksum
    return SeriesModel.restore(state, models, {}, 30)


def run_series(models, values, kind="inertial", later=None):
    """Return each result field of a lone series. `later` is a slot, and the models from that slot on."""
    model, results = SeriesModel(models, {}, 30), []
    model.add_series("node", "x", kind)
    for start in range(0, len(values), 32):
        if later and start == later[0]:
            model = swap_models(model, later[1])
        windows = np.asarray(values[start : start + 32], float)[:, None, None]
        results.append(vars(model.run(windows, np.zeros(windows.shape, bool))))
    return {name: np.concatenate([result[name][:, 0] for result in results]) for name in results[0]}


def test_first_8_readings_are_unchecked_and_a_short_history_overwrites_nothing():
    result = run_series(load_forced_models(0.99), SIGNAL[:20])
    assert result["is_checked"].tolist() == result["is_suspect"].tolist() == [False] * 8 + [True] * 12
    assert not result["is_faulty"].any()


@pytest.mark.parametrize(
    ("probability", "expected"),
    [
        (guards.SUSPECT_PROBABILITY - 0.01, (False, False)),
        (guards.SUSPECT_PROBABILITY + 0.01, (True, False)),
        (guards.OVERWRITE_PROBABILITY - 0.01, (True, False)),
        (guards.OVERWRITE_PROBABILITY + 0.01, (False, True)),
    ],
)
def test_even_evidence_is_suspect_and_only_strong_evidence_overwrites(probability, expected):
    result = run_series(
        load_forced_models(0.01), np.r_[SIGNAL[:32], 30], later=(32, load_forced_models(probability))
    )
    assert (result["is_suspect"][32], result["is_faulty"][32]) == expected


@pytest.mark.parametrize(("kind", "expected"), [("inertial", True), (None, False)])
def test_rejected_gross_error_is_overwritten_in_an_inertial_series(kind, expected):
    result = run_series(
        load_forced_models(0.01), np.r_[SIGNAL[:32], 6553], kind, (32, load_forced_models(0.6))
    )
    assert result["is_faulty"][32] == expected


def test_first_reading_of_a_plausible_jump_is_suspect_without_lookahead():
    result = run_series(
        load_forced_models(0.01), np.r_[SIGNAL[:32], 22, 22], later=(32, load_forced_models(0.99))
    )
    assert result["is_suspect"][32:].tolist() == [True, False]
    assert result["is_faulty"][32:].tolist() == [False, True]


def test_rejected_reading_is_overwritten_only_where_peers_track_the_series():
    signals = np.c_[SIGNAL, SIGNAL + 1, np.random.default_rng(1).normal(20, 0.5, 1200)][:321, None]
    signals[320] += 10
    model, rejecting = SeriesModel(load_forced_models(0.01), {}, 30), load_forced_models(0.6)
    for node in "abc":
        model.add_series(node, "x", None)
    for windows in np.split(signals[:320], 10):
        model.run(windows, np.zeros(windows.shape, bool))
    signals[320, 0, 2] += 10
    result = swap_models(model, rejecting).run(signals[320:], np.zeros((1, 1, 3), bool))
    assert result.is_faulty.tolist() == [[True, True, False]]


@pytest.mark.parametrize(("kind", "expected_slots"), [("switching", [100]), (None, [])])
def test_first_start_of_a_switching_series_is_an_onset_and_its_next_cycle_is_not(kind, expected_slots):
    values = SIGNAL[:300] + 2000 * np.isin(np.arange(300) // 50, [2, 4])
    onset = run_series(load_forced_models(0.01), values, kind)["onset_probability"]
    assert np.flatnonzero(onset > 0.9).tolist() == expected_slots


def test_switching_series_is_at_most_suspect():
    result = run_series(load_forced_models(0.01), SIGNAL[:64], "switching", (32, load_forced_models(0.99)))
    assert result["is_suspect"][32:].all()
    assert not result["is_faulty"].any()


@pytest.mark.parametrize("kind", ["inertial", "switching", None])
def test_error_code_is_overwritten_from_the_first_reading(kind):
    values = SIGNAL[:100].copy()
    values[[0, 1, 50]] = -7999, -7999, 65535
    assert np.flatnonzero(run_series(load_forced_models(0.01), values, kind)["is_faulty"]).tolist() == [
        0,
        1,
        50,
    ]


def test_error_code_near_the_series_level_is_kept():
    assert not run_series(load_forced_models(0.01), np.arange(7900, 8100))["is_faulty"].any()


def test_placeholder_history_restarts_the_warm_up():
    result = run_series(load_forced_models(0.01), np.r_[np.full(30, 4000), SIGNAL[:70]])
    assert np.flatnonzero(~result["is_checked"]).tolist() == [*range(8), *range(30, 39)]
    assert result["step_scale"][-1] < 0.1


def test_live_signal_outvotes_a_short_history():
    assert np.flatnonzero(~run_series(load_forced_models(0.99), SIGNAL[:32])["is_checked"])[8] == 8 + 17


@pytest.mark.parametrize(
    ("tail", "is_accepted"),
    [(SIGNAL[320:] + 15, True), (np.full(880, 35.0), False), (SIGNAL[320:] + 6000, False)],
    ids=["live", "frozen", "implausible"],
)
def test_lasting_step_becomes_the_baseline_only_if_it_is_live_and_plausible(tail, is_accepted):
    result = run_series(
        load_forced_models(0.01), np.r_[SIGNAL[:320], tail], later=(320, load_forced_models(0.99))
    )
    assert result["is_faulty"][320 : 320 + guards.REBASELINE_READING_COUNT].all()
    assert result["is_faulty"][320:].all() != is_accepted


def test_series_that_was_never_negative_gets_no_negative_estimate():
    model = load_weights(FILES[PIPELINE_FILE])
    torch.nn.init.zeros_(model.completer.head.weight)
    torch.nn.init.constant_(model.completer.head.bias, 20)  # extrapolates every trend
    models = Models(
        BUNDLED_MODEL_DIRECTORY, FILES | {PIPELINE_FILE: replace_weights(FILES[PIPELINE_FILE], model)}
    )
    values = np.r_[np.arange(100.0, -1, -1), np.nan]
    assert run_series(models, values + 1000)["estimate"][-1] < 1000
    assert run_series(models, values)["estimate"][-1] == 0


def test_no_event_is_raised_in_the_first_24_readings():
    onset = run_series(load_forced_models(0.01, event_probability=0.99), SIGNAL[:32])["onset_probability"]
    assert np.flatnonzero(onset)[0] == 24
