import numpy as np
import pytest

from sinknode.engine.period_inference import infer_period
from sinknode.records import Reading
from support.engine import (
    T0,
    create_engine,
    feed_readings,
    get_node_counts,
    get_rows,
    merge_readings,
    run_engine,
)


def generate_times(rng, period, count, loss=0.0, jitter=0.0):
    times = T0 + period * (np.arange(count) + rng.random() + rng.normal(0, jitter, count))
    return np.sort(times[rng.random(count) >= loss]).tolist()


def generate_readings(rng, node, *cadence, **impairments):
    return [
        Reading(time, node, {"t": rng.normal(20)}) for time in generate_times(rng, *cadence, **impairments)
    ]


def infer_incrementally(times, known=()):
    """Return the period, and the number of readings that it took."""
    for count in range(1, len(times)):
        if period := infer_period(times[:count], known):
            return period, count
    return None, len(times)


@pytest.mark.parametrize("period", [1, 5, 7, 30, 45, 60, 300, 900, 3600, 86400])
def test_regular_period_is_inferred_within_seven_readings(period):
    actual, count = infer_incrementally(generate_times(np.random.default_rng(0), period, 20, jitter=0.002))
    assert actual == period
    assert count <= 7


def test_period_with_jitter_and_heavy_loss_is_correct_in_98_percent_of_runs():
    rng = np.random.default_rng(1)
    actual = [infer_incrementally(generate_times(rng, 30, 80, loss=0.38, jitter=0.08))[0] for _ in range(200)]
    assert actual.count(30) >= 196


def test_inference_ignores_repeated_frames_and_outages():
    times = [T0, *(T0 + 86400 + 60 * step + delay for step in range(12) for delay in (0, 0.1, 1.2))]
    assert infer_incrementally(times)[0] == 60


def test_irregular_reports_get_a_round_period_near_their_shorter_gaps():
    times = np.random.default_rng(2).exponential(100, 40).cumsum().tolist()
    assert infer_incrementally(times)[0] in (20, 30, 60)


def test_jitter_that_fits_a_fraction_of_the_period_creates_no_group():
    gaps = [31, 90, 30, 30, 120, 104, 77, 30, 210, 60, 30, 29, 91]
    gaps += [30, 30, 61, 30, 30, 120, 30, 31, 59, 30, 30, 30]
    assert infer_incrementally(np.cumsum([T0, *gaps, 30]).tolist(), [30.0])[0] == 30


@pytest.mark.parametrize("seed", range(3))
def test_lossy_network_forms_one_group(seed):
    rng = np.random.default_rng(seed)
    nodes = [
        generate_readings(rng, f"n{node}", 30, 100, loss=rng.uniform(0.1, 0.66), jitter=0.08)
        for node in range(52)
    ]
    engine = create_engine(period=None)
    feed_readings(engine, merge_readings(*nodes))
    assert get_node_counts(engine) == {30: 52}


def test_different_periods_form_different_groups():
    rng = np.random.default_rng(3)
    cadences = {"a": 30, "b": 30, "c": 60, "d": 60, "e": 300}
    readings = merge_readings(
        *(generate_readings(rng, node, period, 4200 // period, loss=0.1) for node, period in cadences.items())
    )
    engine = create_engine(period=None)
    outputs = feed_readings(engine, readings) + engine.finish()
    assert get_node_counts(engine) == {30: 2, 60: 2, 300: 1}
    for node, period in cadences.items():
        sent = [(item.time // period * period, item.values["t"]) for item in readings if item.node == node]
        assert [(row.time, row.raw) for row in get_rows(outputs, node) if row.raw is not None] == sent


def test_quantities_on_separate_topics_share_the_fastest_period():
    rng = np.random.default_rng(4)
    fast = generate_readings(rng, "a", 60, 20)
    humidity_readings = [Reading(reading.time + 7, "a", {"h": 50.0}) for reading in fast]
    engine = create_engine(period=None)
    feed_readings(engine, merge_readings(fast, humidity_readings, [Reading(T0, "a", {"battery": 3.0})]))
    assert get_node_counts(engine) == {60: 1}


def test_ten_readings_per_second_are_not_a_burst():
    engine = create_engine(period=None)
    feed_readings(engine, generate_readings(np.random.default_rng(5), "a", 0.1, 220, jitter=0.02))
    assert get_node_counts(engine) == {0.1: 1}


def test_trace_too_short_for_inference_is_output():
    readings = [Reading(T0 + 60 * step, "a", {"t": 20.0 + step}) for step in range(3)]
    engine = create_engine(period=None)
    actual = get_rows(feed_readings(engine, readings) + engine.finish())
    assert [(row.time, row.value) for row in actual] == [(item.time, item.values["t"]) for item in readings]


def make_exact_readings(node, period, duration):
    times = (T0 + 0.3 + np.arange(0, duration, period)).tolist()
    return [Reading(time, node, {"t": 20 + index % 7 / 100}) for index, time in enumerate(times)]


@pytest.mark.parametrize("period", [0.7, 7.5, 27, 31, 110, 137, 290, 299, 5000])
def test_exact_period_is_inferred_exactly_beside_a_known_one(period):
    assert infer_incrementally((T0 + period * np.arange(30)).tolist(), [30.0, 300.0])[0] == period


def test_pause_in_a_fast_sensor_is_not_its_period():
    readings = [
        item for index, item in enumerate(make_exact_readings("a", 0.1, 30)) if not 100 <= index < 105
    ]
    rows = get_rows(run_engine(readings, period=None))
    assert [row.raw for row in rows if row.raw] == [reading.values["t"] for reading in readings]


def test_slightly_faster_node_gets_its_own_group_and_slightly_slower_one_shares():
    nodes = {"a": 30, "b": 30, "fast": 27, "slow": 31}
    engine = create_engine(period=None)
    readings = merge_readings(*(make_exact_readings(node, period, 3000) for node, period in nodes.items()))
    outputs = feed_readings(engine, readings) + engine.finish()
    assert get_node_counts(engine) == {27: 1, 30: 3}
    assert {node.name: node.period for node in engine.describe_nodes()} == nodes
    assert sum(row.raw is not None for row in get_rows(outputs)) == len(readings)


def test_many_periods_share_few_groups_with_one_row_per_reading():
    sent = {f"n{period}": make_exact_readings(f"n{period}", period, 2400) for period in range(40, 200, 3)}
    sent["fast"] = [item for item in make_exact_readings("fast", 1, 2400) if item.time > T0 + 2350]
    engine = create_engine(period=None)
    outputs = feed_readings(engine, merge_readings(*sent.values())) + engine.finish()
    assert len(get_node_counts(engine)) <= 7
    rows = get_rows(outputs)
    for node, readings in sent.items():
        assert [row.raw for row in rows if row.node == node][: len(readings)] == [
            item.values["t"] for item in readings
        ], node


def test_node_on_a_faster_grid_has_one_filled_row_per_lost_reading():
    slow = make_exact_readings("slow", 31, 31 * 220)
    readings = merge_readings(make_exact_readings("a", 30, 31 * 220), slow[:200], slow[203:])
    rows = get_rows(run_engine(readings, period=None), "slow")
    assert [index for index, row in enumerate(rows[:220]) if row.raw is None] == [200, 201, 202]
