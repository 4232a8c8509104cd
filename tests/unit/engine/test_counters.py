import pytest

from sinknode.records import Reading
from support.engine import get_rows, get_time, run_engine

PASSTHROUGH = {"passthrough": ("energy", "wind_dir", "count")}
RISING = [5210 + index / 100 for index in range(20)]


def run_counter(values, quantity="energy", **options):
    readings = [
        Reading(get_time(slot), "meter", {quantity: float(value)}) for slot, value in enumerate(values)
    ]
    return get_rows(run_engine(readings, PASSTHROUGH, **options))


@pytest.mark.parametrize("history", [RISING, [5210.19] * 20])
@pytest.mark.parametrize("drop", [[0], [0, 0], [2605]])
def test_momentary_drop_is_replaced_by_the_last_reading(history, drop):
    rows = run_counter([*history, *drop, 5210.25, 5210.26])
    assert [(row.raw, row.value, row.margin, row.quality) for row in rows[20:-2]] == [
        (value, history[-1], 0.06, "replaced") for value in drop
    ]
    assert {row.quality for row in rows[:20] + rows[-2:]} == {"unchecked"}


def test_reset_is_followed():
    values = [*RISING, 0, 0.01, 0.02, 0.03]
    assert [(row.value, row.quality) for row in run_counter(values)] == [
        (value, "unchecked") for value in values
    ]


@pytest.mark.parametrize(("rest", "suspect_count"), [([0, 5210.3], 1), ([0, 0.01, 0.02], 1), ([0] * 8, 3)])
def test_drop_without_lookahead_is_kept_as_suspect(rest, suspect_count):
    rows = run_counter(RISING + rest, lag=0)
    assert [row.value for row in rows] == RISING + rest
    assert [index for index, row in enumerate(rows) if row.quality == "suspect"] == list(
        range(20, 20 + suspect_count)
    )


@pytest.mark.parametrize(
    ("quantity", "values"),
    [
        ("wind_dir", [*range(200, 220), 3, 221]),
        ("count", [3] * 15 + [0, 3]),
        ("energy", [300, 200, 100, *range(101, 130), 5, 130]),
        ("energy", [*RISING, 5210.18, 5210.2]),
    ],
)
def test_gauges_and_small_decreases_are_not_altered(quantity, values):
    assert {row.quality for row in run_counter(values, quantity)} == {"unchecked"}
