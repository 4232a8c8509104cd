"""Different sensors are never merged, and one sensor is never split."""

import random
from datetime import timedelta

import pytest

from sinknode.errors import InputError
from support.traces import START, collect_series, format_csv, get_warnings, make_times, make_values

COUNT = 60
STUDY, CELLAR = make_values(COUNT, 21), make_values(COUNT, 8)


def make_rows(values, *cells, delay_seconds=0):
    times = make_times(len(values), start=START + timedelta(seconds=delay_seconds))
    return [[time.isoformat(), *cells, value] for time, value in zip(times, values, strict=True)]


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(
    ("header", "study", "cellar", "nodes"),
    [
        (["place"], ["study"], ["cellar"], ["study", "cellar"]),
        (["node", "vendor", "place"], ["pi", "x", "study"], ["pi", "x", "cellar"], ["pi/study", "pi/cellar"]),
        (["device", "channel"], ["hub", 1], ["hub", 2], ["hub/1", "hub/2"]),
    ],
)
def test_tag_of_concurrent_rows_joins_the_node_name(read_content, header, study, cellar, nodes, is_sorted):
    rows = make_rows(STUDY, *study) + make_rows(CELLAR, *cellar)
    trace = read_content(format_csv([["time", *header, "t"], *(sorted(rows) if is_sorted else rows)]))
    assert collect_series(trace) == {(nodes[0], "t"): STUDY, (nodes[1], "t"): CELLAR}
    assert f"{header[-1]!r} is part of the node names" in get_warnings(trace)


def test_tag_of_alternating_rows_needs_an_option_unless_its_heading_is_known(read_content):
    rows = sorted(make_rows(STUDY, "pi", "a") + make_rows(CELLAR, "pi", "b", delay_seconds=7))
    expected = {("pi/a", "t"): STUDY, ("pi/b", "t"): CELLAR}
    assert collect_series(read_content(format_csv([["time", "node", "room", "t"], *rows]))) == expected
    content = format_csv([["time", "node", "place", "t"], *rows])
    with pytest.raises(InputError, match=r"'place', so it may distinguish sensors.*--node-column"):
        read_content(content)
    assert collect_series(read_content(content, node_column=["node", "place"])) == expected


@pytest.mark.parametrize(
    ("heading", "make_cell"),
    [
        ("via", lambda index: random.Random(index).choice(["north", "south"])),
        ("sky", lambda index: ["sunny", "cloudy"][index // 7 % 2]),
        ("location", lambda index: ["hall", "loft"][2 * index >= COUNT]),
        ("packet", lambda index: f"p{index}"),
        ("channel", lambda index: random.Random(index).randrange(8)),
    ],
)
def test_column_that_varies_within_one_sensor_does_not_split_it(read_content, heading, make_cell):
    rows = [[*row, make_cell(index)] for index, row in enumerate(make_rows(STUDY, "a"))]
    assert (
        collect_series(read_content(format_csv([["time", "node", "t", heading], *rows])))["a", "t"] == STUDY
    )


@pytest.mark.parametrize("headings", [["sensor1", "sensor2"], ["humid", "grid"], ["no", "nox"]])
def test_correlated_whole_numbers_are_values(read_content, headings):
    values = random.Random(1).choices(range(5), k=COUNT)
    rows = [[*row, 10 * row[-1]] for row in make_rows(values, "a")]
    series = collect_series(read_content(format_csv([["time", "node", *headings], *rows])))
    assert series["a", headings[0]] == values


def test_same_quantity_in_another_unit_is_another_series(read_content):
    trace = read_content("time,sensor,value,unit\n1,a,21,°C\n1,a,50,%\n2,a,22,degC\n2,b,70,°F")
    assert collect_series(trace) == {("a", "value"): [21, 22], ("a", "value (%)"): [50], ("b", "value"): [70]}
    assert trace.build_source_settings()["default"].units == {"value (%)": "%"}


@pytest.mark.parametrize(
    ("names", "nodes"),
    [
        (["study.csv", "cellar.csv"], ["study", "cellar"]),
        (["study/data.csv", "cellar/data.csv"], ["study/data", "cellar/data"]),
        (["room.1.csv", "room.2.csv"], ["room.1", "room.2"]),
    ],
)
def test_each_file_without_node_column_is_a_node(read_content, names, nodes):
    contents = [format_csv([["time", "t"], *make_rows(values)]) for values in (STUDY, CELLAR)]
    files = dict(zip(names, contents, strict=True))
    expected = {(nodes[0], "t"): STUDY, (nodes[1], "t"): CELLAR}
    assert (
        collect_series(read_content(files)) == collect_series(read_content(files, node="{file}")) == expected
    )
    with pytest.raises(InputError, match="several sensors"):
        read_content(files, node="house")


def test_overlapping_files_of_one_sensor_are_joined(read_content):
    rows = make_rows(STUDY)
    files = {
        "a.csv": format_csv([["time", "t"], *rows[:40]]),
        "b.csv": format_csv([["time", "t"], *rows[10:]]),
    }
    trace = read_content(files, node="study")
    assert (trace.value_count, trace.warnings) == (90, [])


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(make_rows(STUDY) + make_rows(CELLAR), id="concatenated"),
        pytest.param(
            make_rows(STUDY) + make_rows(CELLAR, delay_seconds=7), id="concatenated with offset times"
        ),
        pytest.param(
            make_rows(STUDY) + make_rows(make_values(COUNT, 21.1)), id="concatenated with similar values"
        ),
        pytest.param((make_rows(STUDY) + make_rows(CELLAR))[::-1], id="concatenated newest first"),
        pytest.param(sorted(make_rows(STUDY) + make_rows(CELLAR)), id="interleaved"),
        pytest.param(random.Random(1).sample(make_rows(STUDY) + make_rows(CELLAR), 2 * COUNT), id="shuffled"),
    ],
)
def test_sensors_without_identity_are_rejected(read_content, rows):
    with pytest.raises(InputError, match=r"'t' of node 'shed'.*several sensors.*--node-column"):
        read_content(format_csv([["time", "t"], *rows]))


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(make_rows(STUDY)[::2] + make_rows(STUDY)[1::2], id="backfilled"),
        pytest.param(
            sorted(make_rows(make_values(900, 21)), key=lambda row: round(row[1], 1)), id="grouped by value"
        ),
        pytest.param(sorted(make_rows(make_values(900, 21)), key=lambda row: row[1]), id="sorted by value"),
        pytest.param(random.Random(1).sample(make_rows(STUDY), COUNT), id="shuffled"),
        pytest.param([[time[:14] + "00", value] for time, value in make_rows(STUDY)], id="truncated times"),
    ],
)
def test_one_sensor_in_any_order_is_accepted(read_content, rows):
    assert read_content(format_csv([["time", "t"], *rows])).value_count == len(rows)
