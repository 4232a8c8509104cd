import math

import numpy as np
import pytest

from sinknode.engine import drops, value_buffer
from sinknode.engine.gridding import grid_readings
from sinknode.errors import InputError
from sinknode.incidents.rules import AlertRules, LimitRule
from sinknode.records import Reading
from support.engine import (
    PERIOD,
    T0,
    create_engine,
    feed_readings,
    get_late_readings,
    get_messages,
    get_rows,
    get_time,
    make_readings,
    merge_readings,
    run_engine,
)


def get_third_slot_row(*readings, **options):
    extra = [Reading(get_time(3, second), "a", {"t": value}) for second, value in readings]
    [row] = [
        row for row in get_rows(run_engine(make_readings("a", range(3)) + extra, **options)) if row.slot == 3
    ]
    return row


@pytest.mark.parametrize("value", [0.1 + 0.2, 5e-324, -1 / 3, 123456789.123456789])
def test_single_reading_is_output_bit_for_bit(value):
    row = get_third_slot_row((1, value))
    assert (row.value, row.raw, row.margin) == (value, value, None)


@pytest.mark.parametrize(
    ("readings", "median"),
    [
        ([(1, 20.0), (2, 21.0)], 21.0),
        ([(1, 29.0), (2, 20.0), (3, 21.0)], 21.0),
        ([(1, 20.0), (2, 20.0), (3, 22.0)], 20.0),
        ([(1, 20.0), (1, 22.0)], 22.0),
        ([(1, 20.0), (2, math.nan), (3, math.inf)], 20.0),
    ],
)
def test_several_readings_in_a_slot_give_their_median_reading(readings, median):
    assert get_third_slot_row(*readings).raw == median


def test_repeated_series_time_and_value_counts_once():
    extra = [
        Reading(get_time(3), "a", {"t": 20.0}),
        Reading(get_time(3), "a", {"t": 20.0, "h": 50.0}),
        Reading(get_time(3, 2), "a", {"t": 22.0}),
    ]
    assert get_rows(run_engine(make_readings("a", range(3)) + extra))[-1].raw == 22.0


def test_redelivery_after_the_slot_is_final_is_dropped():
    readings = make_readings("abc", range(30))
    engine = create_engine()
    outputs = feed_readings(engine, readings[:60] + readings[30:]) + engine.finish()
    assert get_rows(outputs) == get_rows(run_engine(readings))
    assert not get_late_readings(outputs)
    assert engine.drops == {"duplicate": 30}


def test_slots_start_at_multiples_of_a_fractional_period():
    readings = [Reading(round(T0 + step / 10, 1), "a", {"t": float(step)}) for step in range(10)]
    assert [(row.time, row.raw) for row in get_rows(run_engine(readings, period=0.1))] == [
        (reading.time, reading.values["t"]) for reading in readings
    ]


@pytest.mark.parametrize("lag", [0, 1, 2, 5])
def test_slot_is_final_lag_slots_after_it_ends(lag):
    outputs = feed_readings(create_engine(lag=lag), make_readings("ab", range(21)))
    assert [row.slot for row in get_rows(outputs, "a")] == list(range(20 - lag))


@pytest.mark.parametrize(("period", "lag"), [(30, 2), (300, 2), (600, 1), (3600, 0)])
def test_default_lag_is_at_most_ten_minutes(period, lag):
    readings = [Reading(T0 + slot * period, "a", {"t": 1.0 + slot}) for slot in range(11)]
    assert len(get_rows(feed_readings(create_engine(period=period), readings))) == 10 - lag


def test_delayed_reading_is_late_only_after_its_slot_is_final():
    first, second = make_readings("b", [17, 18])
    readings = merge_readings(make_readings("a", range(21)), make_readings("b", range(17)))
    engine = create_engine()
    outputs = feed_readings(engine, [*readings, first, second]) + engine.finish()
    assert get_late_readings(outputs) == [first]
    assert engine.drops == {"late": 1}
    raw = {row.slot: row.raw for row in get_rows(outputs, "b")}
    assert (raw[17], raw[18]) == (None, second.values["t"])


def test_delayed_reading_in_a_scored_slot_is_unchecked():
    [delayed] = make_readings("b", [195])
    readings = [reading for reading in make_readings("ab", range(201)) if reading != delayed]
    actual = {row.slot: row for row in get_rows(run_engine([*readings, delayed], lag=10), "b")}
    assert (actual[195].value, actual[195].quality) == (delayed.values["t"], "unchecked")
    assert actual[194].quality == actual[196].quality == "good"


def test_gap_is_filled_and_then_has_one_missing_row():
    readings = merge_readings(make_readings("ab", range(500)), make_readings("c", [*range(200), 490]))
    gap = [row for row in get_rows(run_engine(readings), "c") if 200 <= row.slot < 490]
    assert 1 < len(gap) <= 241
    assert [row.quality for row in gap] == ["filled"] * (len(gap) - 1) + ["missing"]
    assert gap[0].value == pytest.approx(make_readings("c", [200])[0].values["t"], abs=0.3)
    assert gap[0].margin > 0
    assert gap[-1][3:6] == (None, None, None)


@pytest.mark.parametrize("second_reading", [1, 10])
def test_valid_range_rejects_from_the_first_reading(second_reading):
    readings = [Reading(get_time(0), "a", {"t": -127.0}), *make_readings("a", range(second_reading, 12))]
    first = get_rows(run_engine(readings, {"ranges": {"t": (-40.0, 80.0)}}))[0]
    assert (first.slot, first.value, first.raw, first.quality) == (0, None, -127.0, "rejected")


def test_out_of_range_reading_does_not_affect_the_median():
    assert get_third_slot_row((1, 20.0), (2, 85.0), source={"ranges": {"t": (0.0, 80.0)}}).value == 20.0


def test_passthrough_quantity_is_never_scored_or_filled():
    readings = [
        Reading(get_time(slot, second), "a", {"Wind_Dir": angle})
        for slot in range(200)
        if slot not in (150, 151)
        for second, angle in ((1, 1.0), (2, 359.0 if slot != 170 else 90.0))
    ]
    outputs = run_engine(readings, {"passthrough": ("*_dir",)})
    actual = {row.slot: (row.value, row.quality) for row in get_rows(outputs)}
    assert actual.pop(150) == (None, "missing")
    assert actual.pop(170) == (90.0, "unchecked")
    assert set(actual.values()) == {(359.0, "unchecked")}
    assert len(actual) == 197
    assert not get_messages(outputs)


def test_same_node_name_in_two_sources_is_two_nodes():
    indoors = make_readings("a", range(5))
    freezer = [Reading(reading.time, "a", {"t": -18.0}, "freezer") for reading in indoors]
    raws = [row.raw for row in get_rows(run_engine(merge_readings(indoors, freezer)))]
    assert sorted(raws) == sorted(reading.values["t"] for reading in indoors + freezer)


def test_rows_are_sorted_by_node_and_quantity():
    readings = [Reading(get_time(slot), node, {"z": 1.0, "b": 2.0}) for slot in range(3) for node in "ca"]
    actual = [(row.node, row.quantity) for row in get_rows(run_engine(readings)) if row.time == T0 + PERIOD]
    assert actual == [("a", "b"), ("a", "z"), ("c", "b"), ("c", "z")]


def make_dense_slot(quantity, changed_seconds, change):
    """Return 220 slots of one reading, except that slot 200 has one a second."""
    readings = [reading for reading in make_readings("a", range(220)) if reading.time != get_time(200)]
    level = readings[199].values["t"]
    dense = [
        Reading(
            get_time(200, second), "a", {"t": level + second % 3 / 100 + change * (second in changed_seconds)}
        )
        for second in range(30)
    ]
    return [Reading(item.time, "a", {quantity: item.values["t"]}) for item in merge_readings(readings, dense)]


@pytest.mark.parametrize(
    ("quantity", "changed_seconds", "change", "is_shown"),
    [
        ("temperature", range(10, 20), 15, True),
        ("temperature", range(10, 20), -15, True),
        ("temperature", [10], 65, False),
        ("power", [10], 2000, True),
        ("power", [], 0, False),
    ],
)
def test_excursion_within_one_slot_is_output_unless_it_is_an_inertial_spike(
    quantity, changed_seconds, change, is_shown
):
    readings, engine = make_dense_slot(quantity, changed_seconds, change), create_engine()
    rows = get_rows(feed_readings(engine, readings) + engine.finish())
    assert rows[200].value == pytest.approx(rows[199].value + change * is_shown, abs=0.1)
    assert rows[200].value in {reading.values[quantity] for reading in readings}
    assert rows[200].quality == ("unchecked" if is_shown else "good")
    assert engine.drops == {drops.MERGED: 29}


@pytest.mark.parametrize(
    ("quantity", "source", "changed_seconds", "change", "duration", "is_alarm"),
    [
        ("temperature", None, range(10, 20), 15, 0, True),
        ("temperature", None, range(10, 20), -15, 0, True),
        ("temperature", {"on_change": True}, range(10, 20), 15, 0, True),
        ("power", None, [10], 2000, 0, True),
        ("power", {"passthrough": ("power",)}, [10], 2000, 0, True),
        ("temperature", None, [10], 65, 0, False),
        ("temperature", None, range(10, 20), 15, "1s", False),
        ("power", {"ranges": {"power": (0.0, 100.0)}}, [10], 2000, 0, False),
    ],
)
def test_limit_without_a_duration_sees_the_extremes_within_one_slot(
    quantity, source, changed_seconds, change, duration, is_alarm
):
    readings = make_dense_slot(quantity, changed_seconds, change)[190:]
    rules = AlertRules(limits=(LimitRule(quantity=quantity, below=15, above=30, duration=duration),))
    messages = get_messages(run_engine(readings, source, rules=rules), "limit")
    assert [message.state for message in messages] == (["open", "closed"] if is_alarm else [])
    if is_alarm:
        assert messages[0].value == pytest.approx(readings[9].values[quantity] + change, abs=0.1)


def test_limit_ignores_the_extremes_of_a_muted_node():
    readings = make_dense_slot("power", [10], 2000)[190:]
    engine = create_engine(rules=AlertRules(limits=(LimitRule(quantity="power", above=30),)))
    feed_readings(engine, readings[:5])
    engine.mute_node("a", math.inf)
    assert not get_messages(feed_readings(engine, readings[5:]) + engine.finish())


def test_excursion_within_one_slot_is_output_during_the_warm_up():
    rows = get_rows(run_engine(make_dense_slot("temperature", range(10, 20), 15)[197:]))
    assert rows[3].value == pytest.approx(rows[2].value + 15, abs=0.1)


def test_slot_limit_keeps_the_earliest_values_and_one_of_every_series(monkeypatch):
    monkeypatch.setattr(value_buffer, "MAX_VALUES_PER_SLOT", 10)
    flood = [Reading(get_time(5, 1 + index / 100), "a", {"t": float(index)}) for index in range(50)]
    engine = create_engine()
    readings = [*make_readings("ab", range(5)), *flood, Reading(get_time(5, 9), "b", {"t": 7.0})]
    rows = get_rows(feed_readings(engine, readings) + engine.finish())
    assert [row.raw for row in rows[-2:]] == [5.0, 7.0]
    assert engine.drops == {drops.SLOT_LIMIT: 40, drops.MERGED: 9}


def test_grid_readings_selects_the_values_that_the_engine_outputs():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 20 * PERIOD, 120)).tolist()
    readings = [Reading(T0 + time, "ab"[index % 2], {"t": rng.normal()}) for index, time in enumerate(times)]
    grid = grid_readings(readings[::-1], PERIOD)
    expected = np.full((20, 2), np.nan)
    for row in get_rows(run_engine(readings)):
        expected[row.slot, grid.nodes.index(row.node)] = row.raw
    assert grid.start == T0
    np.testing.assert_array_equal(grid.values["t"], expected)


def test_grid_readings_refuses_a_trace_without_finite_values():
    with pytest.raises(InputError, match="no readings"):
        grid_readings([Reading(T0, "a", {"t": math.nan})], PERIOD)
