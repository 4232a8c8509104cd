"""Incidents from the bundled models, through the pipeline."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from sinknode.incidents.rules import AlertRules, LimitRule
from sinknode.pipeline import Pipeline
from support.bundled_models import load_bundled_models
from support.equipment import DAY, EQUIPMENT
from support.incidents import START_TIME, select_alerts
from support.pipeline import make_room_site


def process_values(pipeline, period, values, is_out_of_range=None):
    """`values` is (slots, series); the lookahead is 2 slots."""
    windows = sliding_window_view(values, 3, axis=0).swapaxes(1, 2)
    no_flags = np.zeros(windows.shape, bool)
    out_of_range = no_flags if is_out_of_range is None else is_out_of_range(windows)
    return pipeline.process_slots(START_TIME // period, windows, out_of_range, no_flags)


def detect_messages(series, period, locations=None):
    """`series` maps (node, quantity) to values."""
    pipeline = Pipeline(load_bundled_models(), period, locations or {})
    for node, quantity in series:
        pipeline.add_series(node, quantity)
    result = process_values(pipeline, period, np.column_stack(list(series.values())))
    return [message for messages in result.messages for message in messages]


def detect_in_site(site, values, *, is_located=True):
    series = {(node, "temperature"): column for node, column in zip(site.nodes, values.T, strict=True)}
    return detect_messages(series, 30, site.locations if is_located else None)


def select_openings(messages, kind):
    return [message for message in messages if (message.kind, message.state) == (kind, "open")]


def get_slot(time, period):
    return (time.timestamp() - START_TIME) / period


def make_daily_cycle(slot_count, period, mean, amplitude, noise, seed=0):
    phase = 2 * np.pi * np.arange(slot_count) * period / 86400
    return mean + amplitude * np.sin(phase) + np.random.default_rng(seed).normal(0, noise, slot_count)


def make_bump(slot_count, start, length, time_constant=4):
    elapsed = np.arange(slot_count) - start + 1.0
    return (1 - np.exp(-elapsed.clip(0, length) / time_constant)) * np.exp(-(elapsed - length).clip(0) / 8)


@pytest.mark.parametrize("is_located", [True, False])
def test_warming_across_neighbors_is_one_event(is_located):
    site, values = make_room_site(900, nodes=24)
    coordinates = np.array([site.locations[node] for node in site.nodes])
    weights = np.exp(-((np.linalg.norm(coordinates - coordinates[8], axis=1) / 6) ** 2))
    values += np.outer(make_bump(900, 600, 40), 2.5 * weights * (weights > 0.2))
    opened, *_, closed = messages = detect_in_site(site, values, is_located=is_located)
    assert {message.id for message in messages} == {opened.id}
    assert 600 < get_slot(opened.time, 30) <= 606
    assert get_slot(opened.start, 30) == pytest.approx(600, abs=2)
    assert set(closed.nodes) <= {
        node for node, weight in zip(site.nodes, weights, strict=True) if weight > 0.2
    }
    assert closed.state == "closed"
    assert closed.magnitude == pytest.approx(2.5, abs=0.5)


@pytest.mark.parametrize("node_count", [1, 8])
def test_fire_at_one_node_is_announced_at_once_and_becomes_an_alert(node_count):
    site, values = make_room_site(640, node_count)
    values[600:, 0] += 3 * np.arange(1, 41) ** 1.2
    messages = detect_in_site(site, values)
    [opened] = select_openings(messages, "event")
    assert 600 < get_slot(opened.time, 30) <= 606
    assert [(alert.id, alert.nodes) for alert in select_alerts(messages)] == [(opened.id, ["1"])]


def test_outage_of_the_whole_network_opens_nothing():
    site, values = make_room_site(1600, nodes=12)
    values[900:1300] = np.nan
    assert detect_in_site(site, values) == []


@pytest.mark.parametrize("size", [4, -4])
def test_event_of_a_lone_node_has_its_magnitude(size):
    values = make_daily_cycle(900, 300, 20, 0.3, 0.02) + size * make_bump(900, 600, 12, 1.5)
    opened, *_, closed = detect_messages({("study", "temperature"): values.round(2)}, 300)
    assert (opened.kind, opened.id, closed.state) == ("event", closed.id, "closed")
    assert 0.5 < opened.magnitude / size < 1.1
    assert closed.magnitude == pytest.approx(size, abs=0.3)


def test_wash_cycles_are_events_and_no_faults():
    rng = np.random.default_rng(0)
    power = rng.normal(0.6, 0.05, 2600)
    for start in (500, 1800):
        levels = np.repeat([10, 2000, 120, 450], [30, 120, 220, 50])
        power[start : start + len(levels)] = levels * rng.normal(1, 0.04, len(levels))
    messages = detect_messages({("washer", "power"): power.round(1)}, 10)
    slots = np.array([get_slot(message.time, 10) for message in select_openings(messages, "event")])
    assert all(((start < slots) & (slots < start + 60)).any() for start in (500, 1800))
    assert not select_openings(messages, "fault")


def test_zeros_at_a_reboot_are_no_event():
    series = {
        ("clock", "temperature"): make_daily_cycle(1500, 120, 21, 1, 0.04).round(1),
        ("clock", "humidity"): make_daily_cycle(1500, 120, 45, -3, 0.2, seed=1).round(1),
    }
    for values in series.values():
        values[np.add.outer([300, 620, 910, 1250], [0, 1])] = 0
    assert detect_messages(series, 120) == []


def test_humidity_stuck_at_its_maximum_opens_one_fault():
    humidity = make_daily_cycle(1000, 600, 70, -15, 0.8, seed=1).round(1)
    humidity[590:] = 99.9
    temperature = make_daily_cycle(1000, 600, 12, 5, 0.1).round(1)
    messages = detect_messages(
        {("garden", "temperature"): temperature, ("garden", "humidity"): humidity}, 600
    )
    [opened] = select_openings(messages, "fault")
    assert (opened.quantities, opened.cause) == (["humidity"], "stuck")


def test_nightly_wrap_around_is_a_fault_and_no_event_alert():
    temperature = (make_daily_cycle(720, 600, 8, 4, 0.05) - np.linspace(0, 8, 720)).round(1)
    messages = detect_messages(
        {("shed", "temperature"): np.where(temperature < 0, temperature + 6553.6, temperature)}, 600
    )
    assert {alert.kind for alert in select_alerts(messages)} == {"fault"}


def test_failing_freezer_is_the_only_alert_among_its_defrosts():
    rng, failure_minute = np.random.default_rng(7), 6 * DAY
    series = {
        (f"freezer{index}", "temperature"): EQUIPMENT["freezer"].simulate(
            rng, 7 * DAY, failure, failure_minute
        )[::5]
        for index, failure in enumerate([None, "refrigerant leak", None])
    }
    alerts = [
        alert for alert in select_alerts(detect_messages(series, 300)) if get_slot(alert.time, 60) > 4 * DAY
    ]
    assert [(alert.kind, alert.nodes) for alert in alerts] == [("event", ["freezer1"])]


def test_limits_apply_to_passed_through_and_out_of_range_series():
    rules = AlertRules(limits=(LimitRule(quantity=("door", "temperature"), above=0.5, duration="5m"),))
    pipeline = Pipeline(load_bundled_models(), 60, {}, rules)
    pipeline.add_series("cellar", "door", is_passthrough=True)
    pipeline.add_series("cellar", "temperature", unit="°C")
    values = np.column_stack([np.zeros(100), make_daily_cycle(100, 60, -20, 1, 0.05)])
    values[50:] = 1, 500
    result = process_values(pipeline, 60, values, lambda windows: windows > 100)
    limits = select_openings([message for messages in result.messages for message in messages], "limit")
    assert [(message.quantities, message.value) for message in limits] == [
        (["door"], 1),
        (["temperature"], 500),
    ]
    assert result.is_checked[40].tolist() == [False, True]
    assert result.is_faulty[60].tolist() == [False, True]
