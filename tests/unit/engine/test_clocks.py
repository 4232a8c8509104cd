import math

import pytest
from msgspec.structs import replace

from sinknode.engine import drops
from sinknode.pipeline import MAX_ESTIMATE_AGE_SLOTS, Pipeline
from sinknode.records import Reading
from sinknode.times import to_datetime
from support.engine import (
    PERIOD,
    create_engine,
    feed_live,
    feed_readings,
    get_late_readings,
    get_messages,
    get_rows,
    get_time,
    make_comparable,
    make_readings,
    merge_readings,
    run_engine,
    tick_until,
)

YEAR = 365 * 86400.0


def shift_readings(readings, seconds, node=None):
    return [
        replace(item, time=item.time + seconds) if node in (None, item.node) else item for item in readings
    ]


def get_raw_values(outputs, node):
    return [(row.slot, row.raw) for row in get_rows(outputs, node)]


def get_sent_values(node, slots):
    return [
        (slot, reading.values["t"]) for slot, reading in zip(slots, make_readings(node, slots), strict=True)
    ]


@pytest.mark.parametrize("period", [PERIOD, None])
def test_wall_and_data_clocks_give_the_same_output(period):
    readings = merge_readings(
        make_readings("ab", range(120)), make_readings("c", [*range(40), *range(90, 120)])
    )
    engine = create_engine(clock="wall", period=period)
    assert make_comparable(feed_live(engine, readings) + engine.finish()) == make_comparable(
        run_engine(readings, period=period)
    )


@pytest.mark.parametrize("error", [600.0, 10 * YEAR, -57 * YEAR])
@pytest.mark.parametrize("nodes", ["wabc", "abcw"])
def test_data_clock_ignores_one_wrong_node_clock(nodes, error):
    outputs = feed_readings(create_engine(), shift_readings(make_readings(nodes, range(40)), error, "w"))
    assert get_raw_values(outputs, "a")[:36] == get_sent_values("a", range(36))
    assert {reading.node for reading in get_late_readings(outputs)} <= {"w"}


def test_misdated_reading_of_the_only_node_is_late():
    readings = make_readings("a", range(20))
    [misdated] = readings[10:11] = shift_readings(readings[10:11], YEAR)
    outputs = run_engine(readings)
    assert get_late_readings(outputs) == [misdated]
    assert get_raw_values(outputs, "a")[-9:] == get_sent_values("a", range(11, 20))


def test_slightly_unordered_readings_reach_their_slots():
    readings = make_readings("abcd", range(30))
    readings.insert(40, readings.pop(60))
    assert get_rows(run_engine(readings)) == get_rows(run_engine(make_readings("abcd", range(30))))


def test_data_clock_follows_the_last_reporting_node():
    readings = make_readings("abcde", range(10)) + make_readings("a", range(10, 300, 3))
    assert get_rows(feed_readings(create_engine(), readings), "a")[-1].slot > 150


@pytest.mark.parametrize("time", [math.nan, math.inf, -1e300, 1e18])
def test_impossible_time_is_counted(time):
    engine = create_engine()
    assert engine.receive(Reading(time, "a", {"t": 1.0})) == []
    assert engine.drops == {"impossible time": 1}


@pytest.mark.parametrize("step", [-5 * 3600.0, 5 * 3600.0, 30 * YEAR])
def test_wall_clock_step_causes_no_fills_messages_or_warm_up(step):
    engine = create_engine(clock="wall")
    outputs = feed_live(engine, make_readings("abc", range(200)))
    outputs += engine.handle_clock_step(get_time(200, 0) + step)
    outputs += (
        feed_live(engine, shift_readings(make_readings("abc", range(200, 230)), step)) + engine.finish()
    )
    actual = get_rows(outputs, "a")
    assert [row.raw for row in actual] == [raw for _, raw in get_sent_values("a", range(230))]
    assert actual[200].time == get_time(200, 0) + step
    assert {row.quality for row in actual[200:]} == {"good"}
    assert not get_messages(outputs) + get_late_readings(outputs)


def test_messages_after_a_clock_step_use_the_new_time():
    engine = create_engine(clock="wall")
    feed_live(engine, make_readings("ab", range(20)))
    engine.handle_clock_step(get_time(-1000, 0))
    [silent] = get_messages(tick_until(engine, get_time(-960)))
    assert to_datetime(get_time(-990, 0)) <= silent.time <= to_datetime(get_time(-980, 0))


def test_clock_step_within_open_slots_repeats_no_slot():
    engine = create_engine(clock="wall")
    outputs = feed_live(engine, make_readings("a", range(10))) + engine.handle_clock_step(get_time(8, 20))
    outputs += feed_live(engine, make_readings("a", range(10, 15))) + engine.finish()
    assert get_raw_values(outputs, "a") == get_sent_values("a", range(15))


def test_backlog_in_any_order_reaches_its_own_slots():
    uninterrupted, engine = create_engine(clock="wall"), create_engine(clock="wall")
    expected = feed_live(uninterrupted, make_readings("abc", range(150))) + tick_until(
        uninterrupted, get_time(150)
    )
    outputs = feed_live(engine, make_readings("abc", range(30)))
    outputs += feed_readings(
        engine, [reading for node in "cab" for reading in make_readings(node, range(30, 150))]
    )
    assert make_comparable(outputs + engine.tick(get_time(150))) == make_comparable(expected)


def test_slow_node_clock_is_corrected():
    engine = create_engine(clock="wall")
    feed_live(engine, make_readings("aw", range(10)))
    readings = shift_readings(make_readings("aw", range(10, 40)), -3600, "w")
    outputs = feed_live(engine, readings, arrival=lambda item: item.time + 3600 * (item.node == "w"))
    assert len(get_late_readings(outputs)) <= 3
    assert get_raw_values(outputs, "w")[-20:] == get_sent_values("w", range(17, 37))


def test_backlog_for_final_slots_is_late_and_not_redated():
    engine = create_engine(clock="wall")
    feed_live(engine, merge_readings(make_readings("a", range(60)), make_readings("b", range(10))))
    backlog = make_readings("b", range(10, 50))
    assert get_late_readings(feed_readings(engine, backlog)) == backlog


def test_next_deadline_is_none_when_idle_else_the_slot_end():
    engine = create_engine(clock="wall")
    assert engine.get_next_deadline() is None
    feed_live(engine, make_readings("a", range(5)))
    assert engine.get_next_deadline() == get_time(5, 0)


@pytest.mark.parametrize("lag", [0, 2, 7])
def test_long_gap_skips_the_pipeline(monkeypatch, lag):
    slot_counts, process_slots = [], Pipeline.process_slots

    def count_slots(pipeline, first_slot, windows, *masks):
        slot_counts.append(len(windows))
        return process_slots(pipeline, first_slot, windows, *masks)

    monkeypatch.setattr(Pipeline, "process_slots", count_slots)
    slots = [*range(20), *range(50_000, 50_020)]
    outputs = run_engine(make_readings("ab", slots), lag=lag)
    assert [item for item in get_raw_values(outputs, "a") if item[1]] == get_sent_values("a", slots)
    assert sum(slot_counts) < MAX_ESTIMATE_AGE_SLOTS + 100
    assert [message.state for message in get_messages(outputs, "silent")] == ["open", "closed"]


@pytest.mark.parametrize("row_count", [1, 3])
@pytest.mark.parametrize("error", [17 * YEAR, -57 * YEAR])
def test_rows_with_a_wrong_year_do_not_affect_other_rows(error, row_count):
    readings, engine = make_readings("abc", range(30)), create_engine()
    misdated = shift_readings(make_readings("abc"[:row_count], [3]), error)
    outputs = feed_readings(engine, merge_readings(readings, misdated)) + engine.finish()
    assert get_rows(outputs) == get_rows(run_engine(readings))
    assert not get_messages(outputs)
    assert engine.drops.total() == row_count


def test_last_row_dated_days_ahead_is_output_without_an_outage():
    readings, misdated = make_readings("abc", range(30)), make_readings("a", [9000])
    outputs = run_engine(readings + misdated)
    assert get_rows(outputs)[:-1] == get_rows(run_engine(readings))
    assert get_raw_values(outputs, "a")[-1:] == get_sent_values("a", [9000])
    assert not get_messages(outputs)


def test_jump_of_years_by_all_nodes_is_a_clock_step():
    readings = shift_readings(make_readings("ab", range(30)), -57 * YEAR) + make_readings("ab", range(30))
    outputs = run_engine(readings)
    assert [row.raw for row in get_rows(outputs)] == [reading.values["t"] for reading in readings]
    assert not get_messages(outputs)


def test_slow_node_keeps_its_offset_through_a_backlog_and_loses_it_when_corrected():
    engine = create_engine(clock="wall")

    def make_slow_readings(slots):
        return shift_readings(make_readings("aw", slots), -600, "w")

    def get_arrival(reading):
        return reading.time + 600 * (reading.node == "w")

    feed_live(engine, make_readings("aw", range(10)))
    feed_live(engine, make_slow_readings(range(10, 30)), get_arrival)
    engine.handle_downtime(get_time(30, 0), get_time(70, 0))
    outputs = feed_readings(engine, make_slow_readings(range(30, 70)))
    outputs += feed_live(engine, make_slow_readings(range(70, 80)), get_arrival)
    outputs += feed_live(engine, make_readings("aw", range(80, 90))) + engine.finish()
    assert get_raw_values(outputs, "w")[-60:] == get_sent_values("w", range(30, 90))
    assert drops.MERGED not in engine.drops


def test_node_timing_covers_admitted_pending_and_unknown_nodes():
    engine = create_engine(clock="wall")
    feed_live(engine, make_readings("a", range(5)) + make_readings("b", [4]))
    assert [engine.get_node_timing("default", node) for node in "abc"] == [
        (PERIOD, get_time(4)),
        (PERIOD, get_time(4)),
        (PERIOD, -math.inf),
    ]
