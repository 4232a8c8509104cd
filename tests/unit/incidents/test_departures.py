"""Severity that is learnt from a series' history."""

import re

import numpy as np
import pytest

from support.equipment import DAY, EQUIPMENT, generate_weather
from support.incidents import build_evidence, create_monitor, get_minute, run_monitor, select_alerts

PERIOD_MINUTES = 5
FAILURES = [(name, failure) for name, equipment in EQUIPMENT.items() for failure in equipment.deadlines]


def detect_messages(values_by_minute, quantity="temperature", unit=None):
    """`values_by_minute` is (minutes,) or (minutes, nodes)."""
    evidence = build_evidence(values_by_minute[::PERIOD_MINUTES])
    series = [(f"n{index}", quantity, unit) for index in range(evidence.raw.shape[1])]
    return run_monitor(create_monitor(series, 60 * PERIOD_MINUTES), evidence)


def get_alert_minutes(messages):
    return [get_minute(alert.time) for alert in select_alerts(messages)]


def make_freezer(day_count):
    """A cycle of -20 ± 1.5, with a defrost to -10 every 8 hours."""
    minutes = np.arange(day_count * DAY)
    return (-20 + 1.5 * np.sin(minutes / 7) + 10 * (minutes % 480 // 25 == 3)).round(1)


@pytest.mark.parametrize(("name", "failure"), FAILURES)
def test_equipment_failure_is_alerted_in_time(name, failure):
    equipment, failure_minute = EQUIPMENT[name], 9 * DAY + 200
    values = equipment.simulate(np.random.default_rng(100), 11 * DAY, failure, failure_minute)
    delays = np.array(get_alert_minutes(detect_messages(values, equipment.quantity))) - failure_minute
    assert ((delays > 0) & (delays <= equipment.deadlines[failure])).any()


def test_healthy_site_has_less_than_one_alert_in_two_days():
    rng, day_count = np.random.default_rng(101), 14
    values = np.column_stack([item.simulate(rng, day_count * DAY, None, 0) for item in EQUIPMENT.values()])
    monitor = create_monitor([(name, item.quantity) for name, item in EQUIPMENT.items()], 300)
    minutes = get_alert_minutes(run_monitor(monitor, build_evidence(values[::5])))
    assert sum(minute > 4 * DAY for minute in minutes) < 5


def test_slow_warming_gives_accurate_messages_until_it_is_over():
    values = make_freezer(8)
    onset, repair = 5 * DAY + 120, 6 * DAY + 120
    values[onset:repair] = np.minimum(np.linspace(-20, 19, DAY), 6).round(1)
    opened, raised, closed = detect_messages(values, unit="°C")

    assert [message.severity for message in (opened, raised, closed)] == ["warning", "critical", "critical"]
    assert get_minute(opened.time) - onset < 360
    assert abs(get_minute(opened.start) - onset) < 60
    assert opened.value == values[round(get_minute(opened.time)) - PERIOD_MINUTES]
    assert opened.baseline == pytest.approx(-19.5, abs=0.6)
    assert opened.magnitude == pytest.approx(opened.value - opened.baseline, abs=0.02)
    assert opened.unit == "°C"
    pattern = (
        r"n0: temperature is -1\d(\.\d)? °C, normally -21\.\d to -1[5-8]\.\d, rising since 0[12]:\d\d UTC"
    )
    assert re.fullmatch(pattern, opened.text)
    assert 0 < get_minute(closed.time) - repair <= 60
    assert closed.magnitude == pytest.approx(6 - closed.baseline, abs=0.1)
    assert "is over" in closed.text
    assert "peak of 6 °C" in closed.text


def test_peak_includes_the_slots_before_the_alert():
    values = make_freezer(7)
    values[6 * DAY + 120 : 6 * DAY + 400] = -14
    values[6 * DAY + 125 : 6 * DAY + 130] = -9
    assert detect_messages(values)[-1].text.endswith("to a peak of -9")


def test_drift_over_weeks_is_alerted():
    values = make_freezer(30) + (np.arange(30 * DAY) / DAY - 8).clip(0).round(1) * 0.7
    alert = select_alerts(detect_messages(values))[0]
    assert alert.value < -5


@pytest.mark.parametrize("size", [9, -9])
def test_constant_series_is_back_at_its_exact_level(size):
    values = np.full(6 * DAY, 0.8)
    values[5 * DAY : 5 * DAY + 300] += size + np.arange(300) // 5 % 2 / 10
    opened, *_, closed = detect_messages(values, "level")
    assert "normally 0.8, " in opened.text
    assert get_minute(closed.time) <= 5 * DAY + 330


def test_appliance_that_was_used_once_has_no_cycle():
    power = np.full(10 * DAY, 1.2)
    power[560:600] = 2000
    assert detect_messages(power, "power") == []


def test_fall_has_a_negative_magnitude():
    values = make_freezer(6)
    values[5 * DAY :] -= 12
    alert = select_alerts(detect_messages(values))[0]
    assert alert.magnitude == pytest.approx(-12, abs=2.5)
    assert "low since" in alert.text or "falling since" in alert.text


def test_level_of_a_defrost_is_an_alert_only_when_it_lasts():
    values = make_freezer(7)
    assert detect_messages(values) == []
    values[6 * DAY : 6 * DAY + 300] = -12
    [minute] = get_alert_minutes(detect_messages(values))
    assert 25 < minute - 6 * DAY <= 90


@pytest.mark.parametrize(("duration", "expected_count"), [(60, 2), (600, 4)])
def test_one_failure_does_not_hide_the_next_and_only_short_ones_become_routine(duration, expected_count):
    values = make_freezer(18)
    for day in (9, 11, 13, 15):
        values[day * DAY : day * DAY + duration] = 15
    assert len(get_alert_minutes(detect_messages(values))) == expected_count


def test_lasting_level_becomes_the_new_normal_and_the_return_is_no_alert():
    values = make_freezer(20)
    values[5 * DAY : 12 * DAY] += 38
    values[17 * DAY :] += 20
    messages = detect_messages(values)
    first_closing = next(message for message in messages if message.state == "closed")
    assert 8.5 * DAY < get_minute(first_closing.time) < 9.5 * DAY
    assert "has settled at" in first_closing.text
    assert [minute // DAY for minute in get_alert_minutes(messages)] == [5, 17]


def test_stopped_cycle_is_alerted_and_closes_when_it_resumes():
    minutes = np.arange(6 * DAY)
    power = np.where(minutes % 60 < 20, 120.0, 0.8)
    power[4 * DAY : 5 * DAY] = 0.8
    opened, closed = detect_messages(power, "power", "W")
    assert opened.severity == "warning"
    assert get_minute(opened.time) - 4 * DAY < 180
    assert get_minute(opened.start) == 4 * DAY - 40
    assert "has stopped cycling and is 0.8 W" in opened.text
    assert "changing within 40 min" in opened.text
    assert 0 < get_minute(closed.time) - 5 * DAY <= 20


@pytest.mark.parametrize(("step", "expected_count"), [(3, 0), (100, 1)])
def test_first_day_alerts_only_on_a_large_departure(step, expected_count):
    values = (20 + np.sin(np.arange(DAY) / 30)).round(1)
    values[720:] += step
    assert len(get_alert_minutes(detect_messages(values))) == expected_count


def test_one_step_changes_and_counters_are_no_alerts():
    minutes = np.arange(12 * DAY)
    one_step = 45.0 + (minutes > 3 * DAY) + (minutes > 8 * DAY)
    counter = np.cumsum(np.where(minutes > 6 * DAY, 5.0, 0.1))
    assert detect_messages(np.column_stack([one_step, counter]), "reading") == []


def test_weather_that_all_nodes_share_is_at_most_one_alert_and_one_failure_is_its_own():
    rng = np.random.default_rng(3)
    weather = generate_weather(rng, 12 * DAY) + np.clip((np.arange(12 * DAY) - 8 * DAY) / DAY * 9, 0, 14)
    values = (weather[:, None] + rng.normal(0, 0.1, (12 * DAY, 10)) + np.linspace(0, 3, 10)).round(1)
    assert sum(minute > 8 * DAY for minute in get_alert_minutes(detect_messages(values))) <= 1
    values[11 * DAY :, 4] -= 60
    assert select_alerts(detect_messages(values))[-1].nodes == ["n4"]


def test_failure_of_every_node_is_one_alert():
    values = np.column_stack([np.roll(make_freezer(7), 97 * node) for node in range(6)])
    values[6 * DAY :] = -20 + np.arange(DAY)[:, None] / 30
    messages = detect_messages(values)
    [alert] = select_alerts(messages)
    assert get_minute(alert.time) - 6 * DAY < 360
    assert len(messages[-1].nodes) == 6


def test_later_failure_of_a_neighbor_is_its_own_alert():
    values = np.column_stack([make_freezer(7)] * 5)
    values[6 * DAY :, 0] = values[6 * DAY + 60 :, 1] = 10
    monitor = create_monitor([(f"n{node}", "temperature") for node in range(5)], 300)
    messages = run_monitor(monitor, build_evidence(values[::5]), neighbors=range(5))
    assert [alert.nodes for alert in select_alerts(messages)] == [["n0"], ["n1"]]


def test_quantity_that_moved_most_leads():
    minutes = np.arange(6 * DAY)
    values = np.column_stack([1000 + 20 * np.sin(minutes / 9), 66 + np.sin(minutes / 11)]).round(1)
    values[5 * DAY :] += [-100, 31]
    monitor = create_monitor([("station", "pressure"), ("station", "humidity", "%")], 300)
    [alert] = select_alerts(run_monitor(monitor, build_evidence(values[::5])))
    assert alert.quantities == ["humidity", "pressure"]
    assert (alert.unit, alert.magnitude) == ("%", pytest.approx(31, abs=1.5))


@pytest.mark.parametrize("is_repeated_reading_faulty", [False, True])
def test_held_value_counts_unless_it_repeats_a_faulty_reading(is_repeated_reading_faulty):
    values = make_freezer(6)[::5]
    slots = np.arange(len(values))
    values[1500:] = 20
    is_faulty = (slots == 1500) & is_repeated_reading_faulty
    evidence = build_evidence(values, is_held=slots > 1500, is_faulty=is_faulty)
    messages = run_monitor(create_monitor([("n0", "temperature")], 300), evidence)
    assert bool(messages) != is_repeated_reading_faulty


def test_alert_stays_open_while_there_are_no_readings():
    values = make_freezer(8)
    values[5 * DAY :] = 20
    values[5 * DAY + 40 :] = np.nan
    assert [message.state for message in detect_messages(values)] == ["open"]
