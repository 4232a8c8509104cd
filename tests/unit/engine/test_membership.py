import math

import pytest

from sinknode.engine import drops, pending_nodes
from sinknode.errors import InputError
from sinknode.records import Reading
from support.engine import (
    create_engine,
    feed_live,
    feed_readings,
    get_messages,
    get_node_counts,
    get_rows,
    get_time,
    make_readings,
    merge_readings,
    run_engine,
    tick_until,
)

DAY_SLOTS = 2880


@pytest.mark.parametrize("period", [30.0, None])
def test_repeated_single_packet_creates_no_node(period):
    spurious = [Reading(get_time(20, second), "65407", {"t": 294.0}) for second in (1, 1, 1.2)]
    engine = create_engine(period=period)
    outputs = (
        feed_readings(engine, merge_readings(make_readings("ab", range(60)), spurious)) + engine.finish()
    )
    assert {row.node for row in get_rows(outputs)} == {"a", "b"}
    assert not get_messages(outputs, "silent")
    assert engine.drops == {"node heard only once": 3}


def test_quantity_reported_once_is_output_unchecked_and_not_imputed():
    spurious = Reading(get_time(20, 2), "a", {"x": 1.0})
    actual = get_rows(run_engine(merge_readings(make_readings("ab", range(60)), [spurious])))
    assert [(row.slot, row.quality) for row in actual if row.quantity == "x"] == [(20, "unchecked")]


@pytest.mark.parametrize("period", [30.0, None])
def test_admission_loses_no_reading(period):
    new_readings = make_readings("n", [20, 27, 28, 30, *range(31, 40)])
    outputs = run_engine(merge_readings(make_readings("ab", range(40)), new_readings), period=period)
    assert [row.raw for row in get_rows(outputs, "n") if row.raw] == [
        item.values["t"] for item in new_readings
    ]


def test_trace_with_one_reading_per_node_is_output():
    assert [row.node for row in get_rows(run_engine(make_readings("abc", [0])))] == ["a", "b", "c"]


def test_expired_pending_node_is_output_unchecked():
    engine = create_engine(period=None, clock="wall")
    outputs = feed_live(engine, make_readings("a", range(3))) + tick_until(engine, get_time(400))
    assert [(row.slot, row.quality) for row in get_rows(outputs)] == [
        (slot, "unchecked") for slot in range(3)
    ]
    assert engine.get_next_deadline() is None


def test_series_limit_refuses_new_nodes_and_keeps_known_ones():
    flood = make_readings([f"phone{number}" for number in range(300)], [10, 11])
    engine = create_engine(max_series=20)
    outputs = feed_readings(engine, merge_readings(make_readings("ab", range(30)), flood)) + engine.finish()
    assert [group.series_count for group in engine.get_group_summaries()] == [20]
    assert engine.drops["series limit"] > 250
    assert [row.raw for row in get_rows(outputs, "a")] == [
        item.values["t"] for item in make_readings("a", range(30))
    ]


def test_flood_of_single_reports_is_bounded_and_evicts_no_real_node():
    engine = create_engine(period=None, max_series=100)
    feed_readings(engine, make_readings("a", range(3)))
    feed_readings(engine, [Reading(get_time(2, 2), f"phone{number}", {"t": 1.0}) for number in range(7_000)])
    assert sum(node.is_pending for node in engine.describe_nodes()) <= 5_000
    outputs = feed_readings(engine, make_readings("a", range(3, 12))) + engine.finish()
    assert [row.slot for row in get_rows(outputs)] == list(range(12))


def test_quantities_per_node_are_limited():
    engine = create_engine()
    feed_readings(
        engine,
        [
            *make_readings("a", range(3)),
            Reading(get_time(2, 2), "a", {f"q{number}": 1.0 for number in range(999)}),
        ],
    )
    assert engine.get_group_summaries()[0].series_count == 256
    assert engine.drops == {"series limit": 999 - 255}


def test_retirement_frees_the_series_and_closes_the_incident():
    engine = create_engine(period=86400.0, max_series=2)
    daily = [
        *make_readings("ab", range(0, 5 * DAY_SLOTS, DAY_SLOTS)),
        *make_readings("a", range(5 * DAY_SLOTS, 560 * DAY_SLOTS, DAY_SLOTS)),
    ]
    outputs = feed_readings(engine, daily)
    assert [(item.state, item.nodes) for item in get_messages(outputs, "silent")] == [
        ("open", ["b"]),
        ("closed", ["b"]),
    ]
    assert get_rows(
        feed_readings(engine, make_readings("ac", range(560 * DAY_SLOTS, 565 * DAY_SLOTS, DAY_SLOTS))), "c"
    )


def test_forgotten_node_leaves_no_state_in_its_rows():
    engine = create_engine(lag=5)
    feed_readings(engine, make_readings("ab", range(200)))
    engine.forget_node("b")
    outputs = feed_readings(
        engine, merge_readings(make_readings("a", range(200, 230)), make_readings("c", range(200, 230)))
    )
    assert not get_rows(outputs, "b")
    assert not get_messages(outputs, "silent")
    first_row = get_rows(outputs, "c")[0]
    assert (first_row.slot, first_row.quality) == (200, "unchecked")
    assert get_node_counts(engine) == {30: 2}


def test_reset_restarts_the_warm_up_of_one_node():
    engine = create_engine()
    feed_readings(engine, make_readings("abc", range(200)))
    engine.reset_node("a")
    outputs = feed_readings(engine, make_readings("abc", range(200, 203)))
    assert {(row.node, row.quality) for row in get_rows(outputs)} == {
        ("a", "unchecked"),
        ("b", "good"),
        ("c", "good"),
    }


def test_muted_node_is_unchecked_and_has_no_messages():
    engine = create_engine()
    feed_readings(engine, make_readings("abc", range(200)))
    engine.mute_node("a", 60 * 30)
    muted_readings = [Reading(get_time(slot), "a", {"t": 60.0 + slot % 7}) for slot in range(200, 220)]
    outputs = feed_readings(engine, merge_readings(make_readings("bc", range(200, 260)), muted_readings))
    assert [row.value for row in get_rows(outputs, "a")[3:]] == [
        item.values["t"] for item in muted_readings
    ] + [None]
    assert not [message for message in get_messages(outputs) if "a" in message.nodes]
    assert [
        item.nodes
        for item in get_messages(feed_readings(engine, make_readings("bc", range(260, 300))), "silent")
    ] == [["a"]]


def test_mute_closes_a_silent_incident_and_unmute_reopens_it():
    engine = create_engine()
    feed_readings(engine, merge_readings(make_readings("ab", range(60)), make_readings("c", range(10))))
    engine.mute_node("c", math.inf)
    assert [
        item.state
        for item in get_messages(feed_readings(engine, make_readings("ab", range(60, 100))), "silent")
    ] == ["closed"]
    engine.mute_node("c", 0)
    assert [
        item.state
        for item in get_messages(feed_readings(engine, make_readings("ab", range(100, 140))), "silent")
    ] == ["open"]


def test_command_for_unknown_node_names_it():
    with pytest.raises(InputError, match="'unknown'"):
        create_engine().reset_node("unknown")


def test_pending_node_is_listed_and_can_be_muted():
    engine = create_engine(period=None)
    feed_readings(engine, make_readings("ab", range(3)))
    engine.mute_node("a", 3600)
    assert [(node.name, node.is_pending, node.muted_until) for node in engine.describe_nodes()] == [
        ("a", True, get_time(2) + 3600),
        ("b", True, None),
    ]
    outputs = feed_readings(engine, make_readings("ab", range(3, 10)) + make_readings("b", range(10, 60)))
    assert not get_messages(outputs)
    muted, _ = engine.describe_nodes()
    assert (muted.period, muted.is_pending) == (30, False)
    assert muted.muted_until == pytest.approx(get_time(2) + 3600, abs=30)


def test_forgetting_a_pending_node_counts_its_values():
    engine = create_engine(period=None)
    feed_readings(engine, make_readings("ab", range(3)))
    engine.forget_node("a")
    assert [node.name for node in engine.describe_nodes()] == ["b"]
    assert engine.drops == {drops.NODE_FORGOTTEN: 3}


@pytest.mark.parametrize(("node_count", "max_dropped_fraction"), [(200, 0), (210, 0.06), (260, 0.25)])
def test_pending_nodes_over_capacity_lose_readings_in_proportion(
    monkeypatch, node_count, max_dropped_fraction
):
    monkeypatch.setattr(pending_nodes, "_MIN_NODE_CAPACITY", 200)
    readings = [
        Reading(get_time(slot), f"n{index}", {"count": 1.0})
        for slot in range(4)
        for index in range(node_count)
    ]
    engine = create_engine({"passthrough": ("count",)}, max_series=200)
    feed_readings(engine, readings)
    assert engine.drops[drops.SINGLE_REPORT] <= max_dropped_fraction * len(readings)
    assert get_node_counts(engine) == {30: 200}


def test_rotating_ids_are_retired_and_a_long_lived_silent_node_is_not():
    engine, series_counts = create_engine({"passthrough": ("count",)}), []
    for slot in range(0, 500, 10):
        nodes = [f"id{index}-{(slot + 10 * index) // 30}" for index in range(15)] + ["freezer"] * (slot < 300)
        feed_readings(
            engine,
            [Reading(get_time(slot + step), node, {"count": 1.0}) for step in range(10) for node in nodes],
        )
        series_counts.append(engine.get_group_summaries()[0].series_count)
    assert max(series_counts) < 70
    alerts = [message for message in engine.get_open_incidents() if message.severity == "warning"]
    assert len(engine.get_open_incidents()) > 1
    assert [message.nodes.count("freezer") for message in alerts] == [1]
