import math

import pytest

from sinknode.engine.core import Engine
from sinknode.incidents.rules import AlertRules, LimitRule
from sinknode.records import Availability, Reading
from support.bundled_models import load_bundled_models
from support.engine import (
    compute_temperature,
    create_engine,
    create_settings,
    feed_live,
    get_messages,
    get_rows,
    get_time,
    merge_readings,
    run_engine,
)

HOUR = 3600.0
ON_CHANGE = {"on_change": True, "heartbeat": 4 * HOUR, "period": 300.0, "passthrough": ("door",)}


def make_changes(*hours_and_values, quantity="t"):
    return [Reading(get_time(0) + HOUR * hour, "room", {quantity: value}) for hour, value in hours_and_values]


def test_unchanged_hours_are_held_and_marked():
    outputs = run_engine(make_changes((0, 20.0), (0.1, 20.5), (3.1, 21.0), (6.1, 20.5)), ON_CHANGE)
    assert [row.value for row in get_rows(outputs)] == [20.0] + [20.5] * 36 + [21.0] * 36 + [20.5]
    assert all(row.raw == row.value and row.quality in ("good", "unchecked") for row in get_rows(outputs))
    assert [index for index, slot in enumerate(outputs) if not slot.is_held[0]] == [0, 1, 37, 73]


def test_value_is_held_until_the_heartbeat_and_no_longer():
    door = make_changes(*((hour, 0.0) for hour in range(8)), quantity="door")
    outputs = run_engine(merge_readings(make_changes((0, 20.0), (0.1, 20.5)), door), ON_CHANGE)
    rows = [row for row in get_rows(outputs) if row.quantity == "t"]
    assert [row.raw for row in rows if row.raw] == [20.0] + [20.5] * 49
    assert rows[-1].quality == "missing"


def test_newest_reading_is_held_and_a_missing_value_ends_the_hold():
    changes = make_changes((0, 19.0), (0.1, 20.0), (0.11, 21.0), (0.3, math.nan), (0.45, 22.0))
    assert [row.raw for row in get_rows(run_engine(changes, ON_CHANGE))] == [19.0, 21.0, 21.0, None, 22.0]


def test_single_packet_is_output_at_once_and_not_held():
    engine = create_engine(ON_CHANGE, clock="wall")
    outputs = feed_live(engine, make_changes((0, 20.0))) + engine.tick(get_time(0) + 900)
    assert [row.value for row in get_rows(outputs)] == [20.0]
    assert engine.tick(get_time(0) + 3 * 86400) == []
    assert engine.get_group_summaries() == []


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize("quantity", ["door", "t"])
def test_limit_with_a_duration_opens_on_a_single_report(quantity, is_restored):
    rules = AlertRules(limits=(LimitRule(quantity=quantity, above=0.5, duration="30m"),))
    engine = create_engine(ON_CHANGE, clock="wall", rules=rules)
    outputs = feed_live(engine, [Reading(get_time(0), "room", {quantity: 1.0, "humidity": 50.0})])
    if is_restored:
        settings = create_settings(ON_CHANGE, clock="wall", rules=rules)
        engine = Engine.restore(engine.create_snapshot(), settings, load_bundled_models())
    outputs += engine.tick(get_time(0) + HOUR)
    assert [message.state for message in get_messages(outputs, "limit")] == ["open"]
    assert [row.value for row in get_rows(outputs) if row.quantity == "humidity"] == [50.0]

    # A series that never reports again is retired, and the next slot closes its incident.
    later_outputs = [output for day in (3, 4) for output in engine.tick(get_time(0) + day * 86400)]
    assert [(message.kind, message.state) for message in get_messages(later_outputs)] == [("limit", "closed")]
    assert engine.get_group_summaries() == []


def test_faulty_reading_is_not_held():
    changes = [(slot / 12, compute_temperature("room", slot)) for slot in range(200)]
    readings = make_changes(*changes, (200 / 12, -127.0), (204 / 12, changes[-1][1]))
    rows = get_rows(run_engine(readings, ON_CHANGE | {"ranges": {"t": (-40.0, 80.0)}}))[200:204]
    assert [(row.raw, row.quality) for row in rows] == [(-127.0, "replaced")] + [(None, "filled")] * 3
    assert [row.value for row in rows] == pytest.approx([changes[-1][1]] * 4, abs=0.2)


def test_unchanged_readings_are_not_scored_and_are_not_marked_as_held():
    changes = [(slot / 12, compute_temperature("room", min(slot, 150))) for slot in range(400)]
    outputs = run_engine(make_changes(*changes), ON_CHANGE)[151:]
    assert {(row.raw, row.quality) for row in get_rows(outputs)} == {(changes[-1][1], "good")}
    assert not any(slot.is_held[0] or slot.fault_probability[0] >= 0 for slot in outputs)


@pytest.mark.parametrize("resting", [0.0, 1.0])
def test_door_that_opens_and_closes_within_one_slot_is_output(resting):
    states = (0, resting), (0.1, resting), (0.26, 1 - resting), (0.27, resting), (0.45, resting)
    rows = get_rows(run_engine(make_changes(*states, quantity="door"), ON_CHANGE))
    assert [row.value != resting for row in rows] == [False, False, False, True, False, False]


def test_limit_alarm_sees_a_switch_that_changes_back_within_one_slot():
    rules = AlertRules(limits=(LimitRule(quantity="door", above=0.5),))
    readings = make_changes((0, 0.0), (0.1, 0.0), (0.26, 1.0), (0.27, 0.0), (0.9, 0.0), quantity="door")
    outputs = run_engine(readings, ON_CHANGE, rules=rules)
    assert [message.state for message in get_messages(outputs, "limit")] == ["open", "closed"]


@pytest.mark.parametrize(("active_hours", "expected_hours"), [(30, 3), (10, 15)])
def test_timeout_is_learnt_during_the_first_day(active_hours, expected_hours):
    engine = create_engine(ON_CHANGE | {"heartbeat": 25 * HOUR, "period": 900.0}, clock="wall")
    readings = make_changes(*((hour, hour % 2.0) for hour in range(active_hours + 1)), quantity="door")
    outputs = feed_live(engine, readings) + engine.tick(readings[-1].time + 26 * HOUR)
    [silent] = get_messages(outputs, "silent")
    assert (silent.time.timestamp() - readings[-1].time) / HOUR == pytest.approx(expected_hours, abs=0.6)
    assert max(row.time for row in get_rows(outputs) if row.raw is not None) < silent.time.timestamp()


def test_offline_notice_ends_the_hold_and_online_notice_resumes_it():
    engine = create_engine(ON_CHANGE | {"heartbeat": math.inf, "period": HOUR}, clock="wall")
    feed_live(engine, make_changes((0, 0.0), (1, 1.0), quantity="door"))
    values = []
    for hour, is_online in ((100, False), (103, True), (105, True)):
        now = get_time(0) + hour * HOUR
        outputs = engine.tick(now)
        values.append([row.value for row in get_rows(outputs)])
        assert [message.state for message in get_messages(outputs)] == (["closed"] if hour == 105 else [])
        engine.receive(Availability(now, "default", "room", is_online))
    assert values == [[1.0] * 99, [None], [1.0] * 2]
