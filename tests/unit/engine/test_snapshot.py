from compression import zstd
from pathlib import Path

import pytest

from sinknode.engine.core import Engine
from sinknode.engine.settings import SourceSettings
from sinknode.engine.snapshot import decode_snapshot
from sinknode.errors import InputError
from sinknode.records import Reading
from sinknode.times import to_datetime
from support.bundled_models import load_bundled_models
from support.engine import (
    create_engine,
    create_settings,
    feed_live,
    feed_readings,
    get_late_readings,
    get_messages,
    get_node_counts,
    get_rows,
    get_time,
    make_readings,
    merge_readings,
)
from support.serialization import pack_versioned


@pytest.fixture(scope="module")
def snapshot():
    """A snapshot after the warm-up, with node c silent."""
    engine = create_engine()
    feed_readings(engine, merge_readings(make_readings("ab", range(200)), make_readings("c", range(150))))
    return engine.create_snapshot()


def restore_engine(blob, source=None, **options):
    return Engine.restore(blob, create_settings(source, **options), load_bundled_models())


def test_restore_keeps_open_incidents_and_model_state(snapshot):
    engine = restore_engine(snapshot)
    [incident] = engine.get_open_incidents()
    outputs = feed_readings(engine, make_readings("abc", range(200, 205)))
    assert [(item.id, item.state) for item in get_messages(outputs, "silent")] == [(incident.id, "closed")]
    assert {row.quality for row in get_rows(outputs, "a")} == {"good"}


@pytest.mark.parametrize("lag", [0, 1, 6])
def test_changed_lag_neither_repeats_nor_skips_a_slot(snapshot, lag):
    engine = restore_engine(snapshot, lag=lag)
    actual = get_rows(feed_readings(engine, make_readings("ab", range(200, 220))) + engine.finish(), "a")
    assert [(row.slot, row.quality) for row in actual] == [(slot, "good") for slot in range(197, 220)]


def test_changed_period_flushes_slots_and_closes_incidents(snapshot):
    engine = restore_engine(restore_engine(snapshot, period=60.0).create_snapshot(), period=60.0)
    outputs = feed_readings(engine, make_readings("ab", range(200, 220, 2))) + engine.finish()
    assert [row.slot for row in get_rows(outputs, "a")] == [197, 198, 199, *range(200, 220, 2)]
    assert [item.state for item in get_messages(outputs, "silent")] == ["closed"]
    assert get_node_counts(engine) == {60: 2}


def test_changed_clock_mode_starts_new_groups():
    engine = create_engine(clock="wall")
    feed_readings(engine, make_readings("a", range(9000, 9003)))
    engine.tick(make_readings("a", [9003])[0].time)
    engine = restore_engine(engine.create_snapshot())
    outputs = feed_readings(engine, make_readings("a", range(5))) + engine.finish()
    assert [row.slot for row in get_rows(outputs)] == [9001, 9002, *range(5)]
    assert not get_late_readings(outputs)


@pytest.mark.parametrize(
    ("source", "qualities"),
    [({"ranges": {"t": (0.0, 1.0)}}, {"replaced", "rejected"}), ({"passthrough": ("t",)}, {"unchecked"})],
)
def test_changed_ranges_and_passthrough_apply_to_known_series(snapshot, source, qualities):
    actual = {
        row.quality
        for row in get_rows(
            feed_readings(restore_engine(snapshot, source), make_readings("ab", range(200, 205))), "a"
        )
    }
    assert actual
    assert actual <= qualities


def test_corrupt_snapshot_is_refused(snapshot):
    middle = len(snapshot) // 2
    flipped = snapshot[:middle] + bytes([snapshot[middle] ^ 1]) + snapshot[middle + 1 :]
    for blob in (b"", b"\xc1", snapshot[:middle], flipped):
        with pytest.raises(InputError, match="damaged"):
            restore_engine(blob)


def test_later_format_version_is_refused(snapshot):
    later = (99).to_bytes(4, "little") + zstd.decompress(snapshot)[4:]
    with pytest.raises(InputError, match="version 99"):
        restore_engine(zstd.compress(later))


def test_warm_up_rebuilds_discarded_model_state(snapshot):
    decoded = decode_snapshot(snapshot)
    for _, pipeline_state in decoded.groups:
        pipeline_state.model, pipeline_state.needs_history = None, True
    cold, warm = restore_engine(pack_versioned(decoded)), restore_engine(pack_versioned(decoded))
    history, progress = make_readings("abz", range(200)), []
    assert warm.needs_warm_up
    assert warm.get_warm_up_start() < history[0].time
    warm.warm_up(iter(history), lambda: progress.append(None))
    assert progress
    for engine, quality in ((cold, "unchecked"), (warm, "good")):
        assert {
            row.quality for row in get_rows(feed_readings(engine, make_readings("ab", range(200, 203))), "a")
        } == {quality}
        assert not engine.needs_warm_up


def test_format_1_snapshot_keeps_held_values_passthrough_series_and_the_clock_step():
    """Release 0.1.0 wrote it in slot 59, having followed a clock step of one day in slot 45.

    Node a sent t and count in every slot, b stopped after slot 9, and the door of c opened in slot 7.
    """
    blob = (Path(__file__).parents[2] / "data" / "snapshots" / "format-1-wall-clock.bin").read_bytes()
    sources = {
        "default": SourceSettings(passthrough=("count",)),
        "changes": SourceSettings(on_change=True, passthrough=("door",)),
    }
    engine = restore_engine(blob, clock="wall", sources=sources)
    [incident] = engine.get_open_incidents()
    assert (incident.nodes, incident.start) == (["b"], to_datetime(get_time(10, 0)))

    readings = [Reading(get_time(60), "a", {"count": 60.0}), Reading(get_time(60), "b", {"t": 21.0})]
    outputs = feed_live(engine, readings) + engine.finish()
    counts = [(row.slot, row.raw) for row in get_rows(outputs, "a") if row.quantity == "count"]
    assert counts == [(slot, slot) for slot in range(57, 61)]
    assert [row.value for row in get_rows(outputs, "c")] == [1.0] * 3
    assert [(message.id, message.state) for message in get_messages(outputs)] == [(incident.id, "closed")]
