"""Invariants of the engine over seeded random input."""

import math
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from sinknode.engine import clock, ingestion
from sinknode.engine.core import Engine
from sinknode.engine.settings import SourceSettings
from sinknode.incidents.rules import AlertRules, LimitRule
from sinknode.records import Availability, CleanSlot, Reading, ReadingBatch
from support.bundled_models import load_bundled_models
from support.engine import (
    PERIOD,
    T0,
    create_settings,
    feed_readings,
    get_messages,
    get_rows,
    get_time,
    make_comparable,
    make_readings,
    merge_readings,
    run_engine,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EXTREME_VALUES = [1e308, -1e308, 1e30, -1e30, 1e20, 5e-324, 0.0]
NON_FINITE_VALUES = [math.nan, math.inf, -math.inf]
SOURCES = {
    "default": SourceSettings(ranges={"h": (0.0, 100.0)}, passthrough=("count",)),
    "changes": SourceSettings(on_change=True, heartbeat=1200.0, period=120.0, passthrough=("count",)),
}
RULES = AlertRules(limits=(LimitRule(quantity="t", below=19.8, above=20.2),))


def generate_settings(rng, clock_mode):
    period, lag, max_series = rng.choice([PERIOD, None, None]), rng.choice([0, 1, 2, 5]), rng.choice([12, 99])
    return create_settings(
        period=period, lag=lag, clock=clock_mode, sources=SOURCES, max_series=max_series, rules=RULES
    )


def generate_reading(rng, node, time, special_values):
    quantities = sorted(rng.sample(["t", "h", "count"], rng.choices(range(4), [1, 2, 2, 40])[0]))
    values = {
        name: rng.choice(special_values) if rng.random() < 0.02 else rng.gauss(20, 0.1) for name in quantities
    }
    name = node if rng.random() < 0.995 else f"stray{time}"
    return Reading(time, name, values, "changes" if node in "ef" else "default")


def generate_calls(seed, special_values):
    """Return settings and a list of (method name, *arguments), with every kind of input."""
    rng = random.Random(seed)
    settings, calls, slot = generate_settings(rng, ("wall", "data")[seed % 2]), [], 0
    for step in range(70):
        slot += rng.choices([1, 25, 5000], [300, 4, 1])[0]
        if rng.random() < 0.01:
            slot += rng.choice([-700, -1, 700])
            calls.append(("handle_clock_step", get_time(slot, 0)))
        if rng.random() < 0.02:
            calls.append(("handle_downtime", get_time(slot - 30), get_time(slot)))
        calls.append(("tick", get_time(slot, 0)))
        for node in "abcdef":
            if rng.random() < 0.85:
                time = get_time(
                    slot + rng.choices([0, -1, -4, -900, 3], [190, 4, 3, 1, 1])[0], rng.uniform(1, 3)
                )
                reading = generate_reading(rng, node, time, special_values)
                calls += [("receive", reading)] * rng.choices([1, 2], [9, 1])[0]
        if step > 40:
            calls += [
                ("receive", generate_reading(rng, "a", get_time(slot, second), [0.0])) for second in (12, 22)
            ]
        node = rng.choice("abcdef")
        if rng.random() < 0.06:
            calls.append(rng.choice([("reset_node", node), ("forget_node", node), ("mute_node", node, 300)]))
        if rng.random() < 0.1:
            source = "changes" if node in "ef" else "default"
            calls.append(
                (
                    "receive",
                    Availability(get_time(slot, 25), source, rng.choice([node, None]), rng.random() < 0.5),
                )
            )
    return settings, [*calls, ("finish",)]


def apply_calls(settings, calls, restart_indices=()):
    engine, outputs = Engine(settings, load_bundled_models()), []
    for index, (method, *arguments) in enumerate(calls):
        if not method.endswith("_node") or arguments[0] in {node.name for node in engine.describe_nodes()}:
            outputs += getattr(engine, method)(*arguments) or []
        if index in restart_indices:
            engine = Engine.restore(engine.create_snapshot(), settings, load_bundled_models())
    return engine, outputs


def generate_trace(seed, special_values):
    """Return readings in nearly ascending time, from nodes that change their period, pause and stop."""
    rng, readings = random.Random(seed), []
    for node in "abcdef":
        time = T0 + rng.choice([0, 0, 900])
        for _ in range(3):
            gap, jitter = rng.choice([20, 27, 30, 30, 30, 60]), rng.choice([0, 2])
            for _ in range(rng.randrange(20, 30)):
                time += gap * rng.choices([1, 2, 25], [200, 9, 1])[0]
                readings.append(generate_reading(rng, node, time + rng.uniform(0, jitter), special_values))
    readings = [reading for reading in merge_readings(readings) if reading.values]
    for offset in rng.sample([-40, -3, 3, 40], 2):
        index = rng.randrange(50, len(readings) - 50)
        readings.insert(index + offset, readings.pop(index))
    return generate_settings(rng, "data"), readings


def assert_values_are_accounted_for(engine, readings, outputs):
    sent = Counter((item.source, item.node, *pair) for item in readings for pair in item.values.items())
    output_counts = Counter()
    for slot in (output for output in outputs if isinstance(output, CleanSlot)):
        for row, is_held in zip(get_rows([slot]), slot.is_held, strict=True):
            if row.raw is not None:
                key = (slot.source, row.node, row.quantity, row.raw)
                assert key in sent, row
                output_counts[key] += not is_held
    assert output_counts <= sent
    assert output_counts.total() + engine.drops.total() == sent.total()
    assert output_counts.total() > sent.total() / 4


@pytest.mark.parametrize("seed", range(8))
def test_every_live_value_is_output_or_counted_and_every_raw_value_was_sent(seed):
    settings, calls = generate_calls(seed, EXTREME_VALUES)
    engine, outputs = apply_calls(settings, calls)
    readings = [call[1] for call in calls if call[0] == "receive" and isinstance(call[1], Reading)]
    assert_values_are_accounted_for(engine, readings, outputs)


@pytest.mark.parametrize("seed", range(4))
def test_every_value_of_a_trace_is_output_or_counted_and_every_raw_value_was_sent(seed):
    settings, readings = generate_trace(seed, EXTREME_VALUES)
    engine = Engine(settings, load_bundled_models())
    outputs = [*engine.receive_batch(ReadingBatch.from_readings(readings)), *engine.finish()]
    assert_values_are_accounted_for(engine, readings, outputs)


@pytest.mark.parametrize("seed", range(10, 13))
def test_outputs_do_not_depend_on_batching(monkeypatch, seed):
    # A shorter confirmation lets this small trace be stored in whole runs.
    for module in (ingestion, clock):
        monkeypatch.setattr(module, "MAX_CONFIRMATION_VALUE_COUNT", 16)
    settings, readings = generate_trace(seed, EXTREME_VALUES + NON_FINITE_VALUES)
    expected_engine, expected = apply_calls(
        settings, [*(("receive", item) for item in readings), ("finish",)]
    )
    for cut_count in (0, 7):
        engine, outputs = Engine(settings, load_bundled_models()), []
        cuts = sorted(random.Random(seed).sample(range(len(readings)), cut_count))
        for start, stop in pairwise([0, *cuts, len(readings)]):
            outputs += engine.receive_batch(ReadingBatch.from_readings(readings[start:stop]))
        assert make_comparable(outputs + engine.finish()) == make_comparable(expected)
        assert engine.drops == expected_engine.drops


@pytest.mark.parametrize("seed", range(20, 24))
def test_outputs_do_not_depend_on_restores(seed):
    settings, calls = generate_calls(seed, EXTREME_VALUES + NON_FINITE_VALUES)
    expected_engine, expected = apply_calls(settings, calls)
    engine, outputs = apply_calls(
        settings, calls, {0, 3, 10, *random.Random(seed).sample(range(len(calls)), 12)}
    )
    assert make_comparable(outputs) == make_comparable(expected)
    assert engine.drops == expected_engine.drops
    assert engine.get_open_incidents() == expected_engine.get_open_incidents()


@pytest.mark.parametrize("seed", range(30, 34))
def test_every_row_agrees_with_its_quality_and_every_incident_opens_once(seed):
    engine, outputs = apply_calls(*generate_calls(seed, EXTREME_VALUES + NON_FINITE_VALUES))
    # Whether there is a value, a raw value and a margin.
    shapes = dict.fromkeys(("good", "unchecked", "suspect"), (True, True, False)) | {
        "replaced": (True, True, True),
        "rejected": (False, True, False),
        "filled": (True, False, True),
        "missing": (False, False, False),
    }
    assert len(get_rows(outputs)) > 100
    for row in get_rows(outputs):
        numbers = (row.value, row.raw, row.margin)
        assert tuple(number is not None for number in numbers) == shapes[row.quality], row
        assert all(math.isfinite(number) for number in numbers if number is not None), row
        assert shapes[row.quality] != shapes["good"] or row.value == row.raw

    opened = Counter(message.id for message in get_messages(outputs) if message.state == "open")
    closed = Counter(message.id for message in get_messages(outputs) if message.state == "closed")
    assert max(opened.values(), default=1) == 1
    assert closed + Counter(message.id for message in engine.get_open_incidents()) == opened


@pytest.mark.parametrize("first_slot", [0, 150])
def test_extreme_values_do_not_affect_another_series(first_slot):
    rng, special_values = random.Random(first_slot), EXTREME_VALUES + NON_FINITE_VALUES
    extreme = [
        Reading(get_time(slot), "x", {"t": rng.choice(special_values)}) for slot in range(first_slot, 260)
    ]
    [lost] = make_readings("a", [250])
    healthy = [reading for reading in make_readings("abcd", range(260)) if reading != lost]
    rows = get_rows(run_engine(merge_readings(healthy, make_readings("x", range(first_slot)), extreme)), "a")
    assert {row.quality for row in rows[200:] if row.slot != 250} == {"good"}
    assert rows[250].value == pytest.approx(lost.values["t"], abs=0.2)
    assert rows[250].margin < 1


def test_snapshot_size_does_not_grow_with_time():
    engine, rng = Engine(create_settings(), load_bundled_models()), np.random.default_rng(0)

    def measure_size_after(slots):
        nodes = [f"n{index}" for index in range(16)]
        feed_readings(
            engine, [Reading(get_time(slot), node, {"t": rng.normal(20)}) for slot in slots for node in nodes]
        )
        return len(engine.create_snapshot())

    early_size = measure_size_after(range(320))
    assert measure_size_after(range(320, 800)) < 1.1 * early_size
