"""Properties that hold for any input."""

import math
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from sinknode.incidents import arrays
from sinknode.incidents.rules import AlertRules, LimitRule, SuppressionRule
from sinknode.records import SEVERITIES
from support.incidents import build_evidence, create_monitor, run_monitor, select_alerts
from support.serialization import round_trip

PERIOD, SLOT_COUNT = 900, 1200
SERIES = [(node, quantity) for node in "abc" for quantity in ("temperature", "power", "battery")]
RULES = AlertRules(
    limits=(LimitRule(quantity="temperature", above=60, duration="1h"),),
    suppressions=(SuppressionRule(node="a", hours="08:00-12:00"),),
)


def generate_evidence(seed, extreme_values=()):
    rng, shape = np.random.default_rng(seed), (SLOT_COUNT, len(SERIES))

    def generate_runs(count, max_length):
        mask = np.zeros(shape, bool)
        for start, column in zip(
            rng.integers(SLOT_COUNT, size=count), rng.integers(shape[1], size=count), strict=True
        ):
            mask[start : start + rng.integers(1, max_length), column] = True
        return mask

    values = 50 + 3 * np.sin(np.arange(SLOT_COUNT)[:, None] / rng.uniform(1, 9, shape[1]))
    values = (values + 40 * generate_runs(12, 80) - 45 * generate_runs(12, 400)).round(1)
    for value in extreme_values:
        values[generate_runs(10, 30)] = value
    values[generate_runs(40, 30)] = np.nan
    has_value = ~np.isnan(values)
    is_held = generate_runs(40, 9) & has_value
    return build_evidence(
        values,
        2,
        is_held=is_held,
        is_faulty=generate_runs(15, 30) & has_value & ~is_held,
        is_suspect=generate_runs(6, 60) & has_value & ~is_held,
        onset_probability=rng.random(shape) ** 60,
        event_probability=1.0 * generate_runs(30, 20),
    )


def save_and_restore_monitor(monitor):
    restored = create_monitor([], monitor.context.period, monitor.context.rules)
    restored.restore(round_trip(monitor.get_state()))
    return restored


@pytest.mark.parametrize("seed", range(3))
def test_messages_depend_neither_on_batching_nor_on_restarts(seed):
    evidence, rng = generate_evidence(seed), np.random.default_rng(seed)
    expected = run_monitor(create_monitor(SERIES, PERIOD, RULES), evidence, neighbors=(0, 3))
    monitor, messages, start = create_monitor(SERIES, PERIOD, RULES), [], 0
    while start < SLOT_COUNT:
        stop = start + int(rng.choice([1, 1, 2, 5, 13]))
        messages += run_monitor(monitor, evidence, start, stop, neighbors=(0, 3))
        monitor, start = save_and_restore_monitor(monitor) if rng.random() < 0.1 else monitor, stop
    assert messages == expected
    assert {message.kind for message in messages} == {"event", "fault", "limit"}


@pytest.mark.parametrize("seed", range(4))
def test_every_incident_has_a_valid_life_cycle(seed):
    evidence = generate_evidence(seed, extreme_values=(0, 1e-300, 1e30, -1e30)[: 2 * seed])
    monitor, rng = create_monitor(SERIES, PERIOD, RULES), np.random.default_rng(seed)
    messages_by_id = defaultdict(list)
    for start in range(0, SLOT_COUNT, 100):
        with np.errstate(all="raise", under="ignore"):
            for message in run_monitor(monitor, evidence, start, start + 100):
                messages_by_id[message.id].append(message)
        monitor.reset_series(int(rng.integers(len(SERIES))))
    open_messages = {message.id: message for message in monitor.get_open_messages()}
    for incident_id, (first, *rest) in messages_by_id.items():
        last = [first, *rest][-1]
        assert first.state == "open"
        assert all(message.state == "update" for message in rest[:-1])
        assert open_messages.get(incident_id) == (None if last.state == "closed" else last)
        for earlier, later in pairwise([first, *rest]):
            assert earlier.time <= later.time
            assert SEVERITIES.index(earlier.severity) <= SEVERITIES.index(later.severity)
        for message in (first, *rest):
            assert message.start < message.time
            assert math.isfinite(message.magnitude)
            assert "nan" not in message.text
            if message.state != "closed" and message.baseline is not None:
                tolerance = 0.02 * abs(message.magnitude) + 1e-4
                assert message.magnitude == pytest.approx(message.value - message.baseline, abs=tolerance)


def test_alerts_do_not_depend_on_unit_or_sign():
    evidence = generate_evidence(0)
    evidence = build_evidence(evidence.raw[:, ::3])
    expected, converted = (
        select_alerts(run_monitor(create_monitor(SERIES[::3], PERIOD), build_evidence(values)))
        for values in (evidence.raw, 32 - 1024 * evidence.raw)
    )
    assert expected
    assert [(alert.id, alert.start) for alert in converted] == [(alert.id, alert.start) for alert in expected]


def test_moved_node_keeps_its_incidents_and_history():
    rules = AlertRules(limits=(LimitRule(quantity="temperature", above=30),))
    minutes = np.arange(7 * 1440)
    values = np.tile(20 + np.sin(minutes / 20).round(1)[:, None], 2)
    values[6 * 1440 - 120 : 6 * 1440 + 60, 0] = 40
    values[6 * 1440 + 600 :, 1] = 10
    is_faulty = np.zeros(values.shape, bool)
    is_faulty[6 * 1440 - 30 : 6 * 1440, 1] = True
    values[is_faulty] = 999
    series = [("a", "temperature"), ("a", "humidity")]
    source = create_monitor(series, 300, rules)
    run_monitor(source, build_evidence(values[::5], is_faulty=is_faulty[::5]), 0, 6 * 288)
    open_messages = source.get_open_messages()
    assert {message.kind for message in open_messages} == {"event", "limit", "fault"}

    target = create_monitor([("b", "temperature"), *series[::-1]], 60, rules)
    target.attach_node(source.detach_node("a"))
    assert (source.get_open_messages(), target.get_open_messages()) == ([], open_messages)
    evidence = build_evidence(np.column_stack([np.full(len(values), 20), values[:, ::-1]]))
    messages = run_monitor(target, evidence, 6 * 1440)
    closed_ids = {message.id for message in messages if message.state == "closed"}
    assert closed_ids == {message.id for message in open_messages}
    assert select_alerts(messages)[-1].quantities == ["humidity"]


def test_time_offset_dates_messages_and_their_texts():
    monitor = create_monitor([("a", "t")], rules=AlertRules(limits=(LimitRule(quantity="t", above=1),)))
    monitor.context.time_offset = 7200
    [message] = run_monitor(monitor, build_evidence([5]))
    assert (message.start.hour, message.text[-9:]) == (2, "02:00 UTC")
    assert monitor.get_open_messages() == [message]


def test_messages_do_not_depend_on_how_series_are_sliced(monkeypatch):
    evidence = generate_evidence(0)
    expected = run_monitor(create_monitor(SERIES, PERIOD, RULES), evidence)
    monkeypatch.setattr(arrays, "_MAX_SLICE_SERIES_COUNT", 2)
    assert run_monitor(create_monitor(SERIES, PERIOD, RULES), evidence) == expected
