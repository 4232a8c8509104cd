import math

import numpy as np
import pytest

from sinknode.incidents.rules import AlertRules, SuppressionRule
from sinknode.records import Availability, Reading
from sinknode.times import to_datetime
from support.engine import (
    create_engine,
    feed_live,
    feed_readings,
    get_messages,
    get_rows,
    get_time,
    make_readings,
    merge_readings,
    run_engine,
    tick_until,
)

NODES = [f"n{number:02}" for number in range(20)]


def drop_randomly(readings, seed):
    rng = np.random.default_rng(seed)
    loss = {node: rng.uniform(0.1, 0.6) for node in NODES}
    return [reading for reading in readings if rng.random() > loss[reading.node]]


def test_stop_and_return_gives_one_open_and_one_closed():
    outputs = run_engine(
        merge_readings(make_readings("ab", range(100)), make_readings("c", [*range(30), *range(80, 100)]))
    )
    opened, closed = get_messages(outputs, "silent")
    assert (opened.state, closed.state, opened.id) == ("open", "closed", closed.id)
    assert opened.nodes == closed.nodes == ["c"]
    assert opened.start == closed.start == to_datetime(get_time(30, 0))
    assert to_datetime(get_time(40, 0)) <= opened.time <= to_datetime(get_time(50, 0))
    assert closed.time == to_datetime(get_time(81, 0))


def test_total_outage_ends_imputation_and_opens_an_incident():
    engine = create_engine(clock="wall")
    feed_live(engine, make_readings("abc", range(200)))
    outputs = tick_until(engine, get_time(200 + 12 * 120))
    for node in "abc":
        after = [row for row in get_rows(outputs, node) if row.slot >= 200]
        assert [row.quality for row in after] == ["filled"] * (len(after) - 1) + ["missing"]
        assert len(after) <= 241
    assert [(item.state, item.nodes) for item in get_messages(outputs, "silent")] == [
        ("open", ["a", "b", "c"])
    ]
    assert engine.get_open_incidents() == get_messages(outputs, "silent")


def test_ordinary_loss_opens_no_incident():
    assert not get_messages(run_engine(drop_randomly(make_readings(NODES, range(300)), 0)), "silent")


def test_outage_of_a_lossy_network_is_one_incident():
    outputs = run_engine(drop_randomly(make_readings(NODES, [*range(200), *range(700, 800)]), 1))
    silent = get_messages(outputs, "silent")
    assert [item.state for item in silent if item.state != "update"] == ["open", "closed"]
    assert len(silent) <= 4
    assert silent[0].nodes == silent[-1].nodes == NODES
    assert len([item for item in get_messages(outputs) if item.state == "open"]) <= 2


def test_node_that_does_not_return_keeps_the_incident_open():
    engine = create_engine()
    outputs = feed_readings(engine, make_readings("abc", range(20)) + make_readings("ab", range(60, 80)))
    assert [(item.state, item.nodes) for item in get_messages(outputs, "silent")] == [
        ("open", ["a", "b", "c"]),
        ("update", ["c"]),
    ]


def test_separate_stop_times_give_separate_incidents():
    readings = merge_readings(
        make_readings("abc", range(90)), make_readings("de", range(20)), make_readings("f", range(50))
    )
    assert [item.nodes for item in get_messages(run_engine(readings), "silent")] == [["d", "e"], ["f"]]


def test_missing_value_counts_as_a_report():
    missing_readings = [Reading(get_time(slot), "a", {"t": math.nan}) for slot in range(10, 60)]
    assert not get_messages(run_engine(make_readings("a", range(10)) + missing_readings), "silent")


@pytest.mark.parametrize(("is_new", "silent"), [(True, []), (False, [["b"]])])
def test_late_reading_counts_as_a_report_unless_it_is_old(is_new, silent):
    engine = create_engine()
    outputs = feed_readings(engine, make_readings("ab", range(10)) + make_readings("a", range(10, 15)))
    for slot in range(15, 60):
        resent = Reading(get_time(slot - 5 if is_new else 9), "b", {"t": float(slot)})
        outputs += feed_readings(engine, [*make_readings("a", [slot]), resent])
    assert [item.nodes for item in get_messages(outputs, "silent")] == silent


def get_silence_states(outputs):
    return [(message.state, message.severity) for message in get_messages(outputs, "silent")]


def test_texts_name_the_nodes_the_start_and_the_duration():
    outputs = run_engine(
        merge_readings(make_readings("abc", range(100)), make_readings("de", [*range(30), 89, 90]))
    )
    assert [message.text for message in get_messages(outputs, "silent")] == [
        "no readings from d, e since 08:15 UTC",
        "silence of d, e ended after 30 min",
    ]


def test_recurring_silence_is_info_until_it_lasts_longer_than_before():
    readings = [
        Reading(get_time(0) + slot, "b", {"t": 1.0})
        for slot in (*range(10), *range(900, 910), *range(1800, 1810), 4000, 4001)
    ]
    outputs = run_engine(readings, {"passthrough": ("t",)}, period=1.0, lag=0)
    assert get_silence_states(outputs)[:4] == [("open", "warning"), ("closed", "warning")] * 2
    assert get_silence_states(outputs)[4:] == [("open", "info"), ("update", "warning"), ("closed", "warning")]


def test_suppressed_silence_becomes_a_warning_when_the_rule_ends():
    engine = create_engine(
        clock="wall", rules=AlertRules(suppressions=(SuppressionRule(hours="08:00-13:00"),))
    )
    outputs = feed_live(engine, make_readings("a", range(10))) + engine.tick(get_time(900))
    assert get_silence_states(outputs) == [("open", "info"), ("update", "warning")]
    assert get_messages(outputs)[1].time.hour == 13


@pytest.mark.parametrize("downtime_slots", [60, 5000])
def test_downtime_of_the_agent_is_not_silence(downtime_slots):
    engine, end = create_engine(clock="wall"), 20 + downtime_slots
    feed_live(engine, make_readings("ab", range(20)))
    engine.handle_downtime(get_time(19, 2), get_time(end))
    outputs = engine.tick(get_time(end)) + feed_live(engine, make_readings("a", range(end, end + 30)))
    [message] = get_messages(outputs)
    assert message.nodes == ["b"]
    assert to_datetime(get_time(end + 15)) < message.time < to_datetime(get_time(end + 25))


def make_notice(slot, node, is_online):
    return Availability(get_time(slot, 20), "default", node, is_online)


@pytest.mark.parametrize("clock", ["wall", "data"])
def test_offline_notice_opens_a_warning_at_once_and_a_later_reading_closes_it(clock):
    engine = create_engine(clock=clock)
    feed_live(engine, make_readings("ab", range(10)))
    [message] = engine.receive(make_notice(9, "b", False))
    assert (message.state, message.severity, message.text) == (
        "open",
        "warning",
        "b went offline at 08:04 UTC",
    )
    assert not get_messages(
        engine.receive(make_notice(9, "b", False)) + feed_live(engine, make_readings("a", range(10, 13)))
    )
    assert get_silence_states(feed_live(engine, make_readings("ab", range(13, 15)))) == [
        ("closed", "warning")
    ]


def test_source_online_notice_does_not_clear_a_node_offline_notice():
    engine = create_engine(clock="wall")
    feed_live(engine, make_readings("abc", range(10)))
    notices = [make_notice(9, None, False), make_notice(9, "c", False), make_notice(9, None, True)]
    outputs = engine.receive_all([*notices, make_notice(9, "unknown", False)]) + engine.tick(get_time(22))
    assert [(message.state, message.nodes) for message in get_messages(outputs)] == [
        ("open", ["a", "b", "c"]),
        ("update", ["c"]),
    ]
    outputs = engine.receive(make_notice(22, "c", True)) + engine.tick(get_time(23))
    assert get_silence_states(outputs) == [("closed", "warning")]
