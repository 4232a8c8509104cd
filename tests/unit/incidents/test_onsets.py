"""Events from the detector's onset probabilities."""

import numpy as np
import pytest

from support.incidents import build_evidence, create_monitor, get_minute, run_monitor

SLOT_COUNT = 500


def make_bump(start, length, size):
    elapsed = np.arange(SLOT_COUNT) - start + 1.0
    return size * (1 - np.exp(-elapsed.clip(0, length) / 2)) * np.exp(-(elapsed - length).clip(0) / 4)


def detect_messages(values, onsets, neighbors=(), probability=0.99, **overrides):
    """`onsets` holds (slot, node). The lookahead is 2 slots."""
    values = values.reshape(SLOT_COUNT, -1).round(2)
    onset_probability = np.zeros(values.shape)
    onset_probability[tuple(zip(*onsets, strict=True))] = probability
    monitor = create_monitor([(f"n{node}", "temperature") for node in range(values.shape[1])])
    evidence = build_evidence(values, 2, onset_probability=onset_probability, **overrides)
    return run_monitor(monitor, evidence, neighbors=neighbors)


def make_room(node_count=None):
    values = 20 + 0.3 * np.sin(np.arange(SLOT_COUNT) / 40)
    return values if node_count is None else np.tile(values[:, None], node_count)


@pytest.mark.parametrize("size", [4, -4])
def test_lone_event_has_its_size_sign_and_start(size):
    opened, closed = detect_messages(make_room() + make_bump(100, 30, size), [(104, 0)])
    assert (opened.severity, opened.state, closed.state) == ("info", "open", "closed")
    assert (get_minute(opened.start), get_minute(opened.time)) == (100, 107)
    assert opened.baseline == pytest.approx(20.19, abs=0.01)
    assert opened.magnitude == pytest.approx(opened.value - opened.baseline, abs=0.01)
    assert closed.magnitude == pytest.approx(size, abs=0.25)
    assert opened.text.startswith(f"n0: temperature {'rose' if size > 0 else 'fell'} 3.")
    assert opened.text.endswith("since 01:40 UTC")
    assert "is back at" in closed.text


def test_event_stays_open_until_the_series_is_back_and_its_return_is_no_new_event():
    _, closed = detect_messages(make_room() + make_bump(100, 70, 3), [(101, 0), (170, 0)])
    assert 170 < get_minute(closed.time) < 200


def test_appliance_is_back_only_at_its_standby_level():
    power = np.repeat([1.3, 2000, 47, 1.3], [100, 20, 60, 60])
    evidence = build_evidence(power, onset_probability=np.arange(len(power)) == 100)
    _, closed = run_monitor(create_monitor([("washer", "power", "W")]), evidence)
    assert closed.text == (
        "washer: power is back at 1.3 W, and the event is over after 80 min; "
        "it rose 1999 W to a peak of 2000 W"
    )


def test_lasting_step_settles():
    _, closed = detect_messages(make_room() + make_bump(100, 999, 2), [(101, 0)])
    assert "has settled at" in closed.text


def test_second_onset_after_inactive_slots_is_a_new_event():
    values = make_room() + make_bump(60, 999, 1) + make_bump(120, 20, 5)
    openings = [
        message for message in detect_messages(values, [(61, 0), (121, 0)]) if message.state == "open"
    ]
    assert [get_minute(message.start) for message in openings] == [60, 120]


def test_opposite_onset_during_a_long_excursion_is_a_new_event():
    values = make_room() + make_bump(60, 999, 3) + make_bump(170, 20, -2)
    openings = [
        message for message in detect_messages(values, [(61, 0), (171, 0)]) if message.state == "open"
    ]
    assert [message.magnitude > 0 for message in openings] == [True, False]


def test_neighbors_share_an_event_and_a_distant_node_has_its_own():
    values = make_room(4)
    for node, (start, size) in enumerate([(100, 1), (108, 3), (115, 2), (112, 2)]):
        values[:, node] += make_bump(start, 30, size)
    messages = detect_messages(values, [(101, 0), (109, 1), (116, 2), (113, 3)], neighbors=(0, 1, 2))
    closings = {tuple(message.nodes): message for message in messages if message.state == "closed"}
    assert set(closings) == {("n0", "n1", "n2"), ("n3",)}
    assert closings["n0", "n1", "n2"].text.startswith("n1: ")
    assert closings["n0", "n1", "n2"].text.endswith("also at n0, n2")


@pytest.mark.parametrize(("nodes", "expected_count"), [([0], 0), ([0, 1], 2)])
def test_uncertain_onset_needs_a_neighbor(nodes, expected_count):
    values = make_room(2) + make_bump(100, 30, 1)[:, None]
    assert (
        len(detect_messages(values, [(101, node) for node in nodes], (0, 1), probability=0.85))
        == expected_count
    )


@pytest.mark.parametrize("is_fault", [False, True])
def test_jump_in_the_lookahead_waits_for_its_classification(is_fault):
    values = make_room()
    values[100:103] = 0
    messages = detect_messages(values, [(98, 0), (99, 0)], is_faulty=(values == 0) & is_fault)
    openings = [(message.kind, get_minute(message.time)) for message in messages if message.state == "open"]
    assert openings == ([] if is_fault else [("event", 103)])
