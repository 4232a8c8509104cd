import numpy as np
import pytest

from sinknode.history import downsampling
from sinknode.history.downsampling import Downsampler, select_extremes
from sinknode.history.points import collect_points, get_faulty_mask
from sinknode.records import Quality
from support.outputs import MISSING, make_filled, make_good, make_replaced, make_slot, make_suspect


def generate_slots(seed, slot_count, node_count=5):
    """Return slots of two periods with every quality, in which nodes are absent at random."""
    rng = np.random.default_rng(seed)
    cell_factories = [make_good] * 20 + [
        make_filled,
        make_suspect,
        lambda x: make_replaced(0, 99 * x),
        lambda _: MISSING,
    ]
    slots = []
    for index in range(slot_count):
        nodes = [f"n{number}" for number in range(node_count) if number == 0 or rng.random() < 0.9]
        cells = {node: cell_factories[rng.integers(len(cell_factories))](rng.normal()) for node in nodes}
        slots.append(make_slot(index, cells))
        if index % 10 == 0:
            slots.append(make_slot(index // 10, {"a slow node": make_good(index)}, period=300.0))
    return slots


@pytest.mark.parametrize("seed", range(3))
def test_collect_points_keeps_every_value_under_its_series(seed):
    slots = generate_slots(seed, 100)
    nodes, quantities, points = collect_points(slots)
    expected = sorted(
        (node, slot.time, slot.period, quality, repr(value))
        for slot in slots
        for node, quality, value in zip(slot.nodes, slot.quality.tolist(), slot.value.tolist(), strict=True)
    )
    rows = points[["series", "time", "period", "quality", "value"]].tolist()
    assert [(nodes[series], *row, repr(value)) for series, *row, value in rows] == expected
    assert set(quantities) == {"temperature"}


@pytest.mark.parametrize("seed", range(3))
def test_downsampler_keeps_extremes_of_every_bucket_within_budget(seed, monkeypatch):
    monkeypatch.setattr(downsampling, "_MIN_REDUCED_POINT_COUNT", 100 * seed)
    all_points = collect_points(generate_slots(seed, 2000)).points
    downsampler = Downsampler(500)
    for batch_number in range(20):
        downsampler.add_points(
            all_points[(all_points["time"] - all_points["time"].min()) // 3000 == batch_number]
        )
    points = downsampler.get_points()
    assert 200 < len(points) <= 500
    assert {point.tobytes() for point in points} <= {point.tobytes() for point in all_points}

    def summarize_buckets(points):
        keys = points["series"] * 1e9 + points["time"] // downsampler.spacing
        for key in np.unique(keys):
            bucket = points[keys == key]
            for column in (
                bucket["value"][~np.isnan(bucket["value"])],
                bucket["raw"][get_faulty_mask(bucket)],
            ):
                yield key, column.min(initial=np.inf), column.max(initial=-np.inf)
            yield key, Quality.SUSPECT in bucket["quality"], Quality.MISSING in bucket["quality"]

    assert list(summarize_buckets(points)) == list(summarize_buckets(all_points))


def test_downsampler_keeps_every_point_below_budget_and_last_of_repeats():
    downsampler = Downsampler(3)
    for index, value in [(2, 20), (0, 0), (1, 10), (2, 21)]:
        downsampler.add_points(collect_points([make_slot(index, {"a": make_good(value)})]).points)
    assert (downsampler.get_points()["value"].tolist(), downsampler.spacing) == ([0, 10, 21], 0)


def test_downsampler_terminates_with_more_series_than_budget():
    downsampler = Downsampler(2)
    downsampler.add_points(collect_points([make_slot(0, dict.fromkeys("abc", make_good(1)))]).points)
    assert len(downsampler.get_points()) == 3


def test_select_extremes_accepts_no_points():
    assert len(select_extremes(Downsampler(1).get_points(), 64.0)) == 0
