"""Nodes that change their period."""

import math
from itertools import accumulate, pairwise

import pytest

from sinknode.incidents.rules import AlertRules, LimitRule
from sinknode.records import Reading
from support.engine import (
    T0,
    create_engine,
    feed_live,
    feed_readings,
    get_messages,
    get_node_counts,
    get_rows,
    make_readings,
    merge_readings,
)


def make_phases(*phases):
    """Return the readings of node "x" for each (gap, count) in `phases`, all with different values."""
    gaps = [gap for gap, count in phases for _ in range(count)]
    times = accumulate(gaps, initial=T0 + 0.05)
    return [Reading(time, "x", {"t": 20 + index / 1000}) for index, time in enumerate(times)]


def run_readings(readings, clock="data", **options):
    engine = create_engine(period=None, clock=clock, **options)
    feed = feed_live if clock == "wall" else feed_readings
    return engine, feed(engine, readings) + engine.finish()


@pytest.mark.parametrize(
    ("old", "new", "clock"),
    [
        (300, 10, "wall"),
        (300, 10, "data"),
        (3600, 120, "data"),
        (3, 0.1, "data"),
        (900, 14400, "data"),
        (30, 60, "wall"),
        (30, 45, "data"),
    ],
)
def test_node_moves_to_its_new_period_and_loses_no_reading(old, new, clock):
    readings = make_phases((old, 12), (new, 50))
    engine, outputs = run_readings(readings, clock)
    rows = get_rows(outputs)
    assert [row.raw for row in rows if row.raw] == [reading.values["t"] for reading in readings]
    assert all(earlier.time < later.time for earlier, later in pairwise(rows))
    assert all(row.raw for row in rows[-20:])
    assert get_node_counts(engine) == {new: 1}
    assert not get_messages(outputs, "silent")


def test_excursion_at_the_start_of_a_faster_period_is_output():
    readings = make_phases((300, 30), (10, 60))
    for reading in readings[32:42]:
        reading.values["t"] += 15
    _, outputs = run_readings(readings)
    assert sum(row.raw > 34 for row in get_rows(outputs) if row.raw) == 10


def test_burst_at_boot_gives_no_alert_and_then_the_real_period():
    engine, outputs = run_readings(make_phases((1, 15), (300, 20)))
    assert [message.severity for message in get_messages(outputs, "silent")] == ["info", "info"]
    assert get_node_counts(engine) == {300: 1}


def test_new_node_that_stops_is_an_alert_after_a_delay():
    engine, readings = create_engine(period=None, clock="wall"), make_phases((1, 15))
    messages = get_messages(feed_live(engine, readings) + engine.tick(T0 + 2000), "silent")
    assert [message.severity for message in messages] == ["info", "warning"]
    assert messages[1].magnitude == pytest.approx(900, abs=2)


def test_recurring_bursts_cause_no_silence_and_soon_no_moves():
    engine, outputs = run_readings(make_phases((300, 12), *[(10, 9), (300, 6)] * 6))
    assert not get_messages(outputs, "silent")
    assert {output.period for output in outputs[-20:]} == {300}
    assert get_node_counts(engine) == {300: 1}


def test_moved_node_joins_an_existing_group_with_its_incident():
    rules = AlertRules(limits=(LimitRule(node="x", quantity="t", above=19),))
    readings = make_phases((300, 12), (30, 40))
    readings += [Reading(readings[-1].time + 30 * step, "x", {"t": 15.0}) for step in range(1, 40)]
    engine, outputs = run_readings(
        merge_readings(readings, make_readings("a", range(180))), rules=rules, source={"passthrough": ("t",)}
    )
    messages = get_messages(outputs, "limit")
    assert [(message.state, message.id) for message in messages] == [
        ("open", messages[0].id),
        ("closed", messages[0].id),
    ]
    assert get_node_counts(engine) == {30: 2}


def test_moved_node_stays_muted():
    engine, readings = create_engine(period=None), make_phases((300, 12), (30, 40))
    feed_readings(engine, readings[:10])
    engine.mute_node("x", math.inf)
    feed_readings(engine, readings[10:])
    assert [(node.period, node.muted_until) for node in engine.describe_nodes()] == [(30, math.inf)]


def test_configured_period_is_never_changed():
    engine = create_engine(period=300.0)
    feed_readings(engine, make_phases((300, 12), (10, 100)))
    assert get_node_counts(engine) == {300: 1}
