"""One table in the forms in which people save it."""

import csv
import gzip
import math
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sinknode.errors import InputError
from sinknode.names import escape_formula, validate_name
from sinknode.records import Reading
from sinknode.traces.tables import text
from support.traces import collect_series, format_csv, get_warnings

seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

START = datetime(2024, 3, 12, 23, 59, 30, tzinfo=UTC)
READINGS = [
    Reading(START.timestamp() + 30 * step, node, {"light": 1200.5 + step, "temperature": offset + step / 4})
    for step in range(3)
    for node, offset in [("007", -3.125), ("Küche", 20.5), ("cold room", 4.0)]
]
HEADER = ["time", "node", "temperature", "light"]


def make_rows(format_time=datetime.isoformat, format_number=repr):
    return [
        [
            format_time(datetime.fromtimestamp(reading.time, UTC)),
            reading.node,
            *(format_number(reading.values[q]) for q in HEADER[2:]),
        ]
        for reading in READINGS
    ]


def format_with_times(format_time):
    return format_csv([HEADER, *make_rows(format_time)])


def format_decimal_comma(number):
    return f"{number:_}".replace(".", ",").replace("_", ".")


PLAIN = format_csv([HEADER, *make_rows()])
VARIANTS = {
    "clean": PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "tabs": format_csv([HEADER, *make_rows()], "\t"),
    "all quoted": format_csv([HEADER, *make_rows()], quoting=csv.QUOTE_ALL),
    "spaces after commas": PLAIN.replace(",", ", "),
    "trailing delimiters": PLAIN.replace("\n", ",,\n"),
    "semicolons and decimal commas": format_csv(
        [HEADER, *make_rows(format_number=format_decimal_comma)], ";"
    ),
    "quoted decimal commas": format_csv([HEADER, *make_rows(format_number=format_decimal_comma)]),
    "thousands": format_csv([HEADER, *make_rows(format_number="{:,}".format)]),
    "title and empty rows": "sep=,\nCold store,,,\nDate,2024-03-14,,\n,,,\n"
    + PLAIN.replace("\n", "\n\n,,,\n"),
    "headers in capitals, with units": format_csv(
        [["Timestamp", "Node ID", "TEMPERATURE (°C)", " Light"], *make_rows()]
    ),
    "columns reversed": format_csv(row[::-1] for row in [HEADER, *make_rows()]),
    "index column": format_csv([["", *HEADER], *([number, *row] for number, row in enumerate(make_rows()))]),
    "record numbers with a point": format_csv(
        [["#", *HEADER], *([float(n), *row] for n, row in enumerate(make_rows()))]
    ),
    "row ids": format_csv([["id", *HEADER], *([2 * number, *row] for number, row in enumerate(make_rows()))]),
    "notes over two lines": format_csv([["note", *HEADER], *(['a,\n"b"', *row] for row in make_rows())]),
    "rows reversed": format_csv([HEADER, *make_rows()[::-1]]),
    "files joined": format_csv([HEADER, *make_rows()[:4], HEADER, *make_rows()[4:]]),
    "no offset": format_with_times("{:%Y-%m-%d %H:%M:%S}".format),
    "another offset": format_with_times(
        lambda time: time.astimezone(timezone(timedelta(hours=-5))).isoformat()
    ),
    "epoch seconds": format_with_times(lambda time: int(time.timestamp())),
    "epoch milliseconds": format_with_times(lambda time: int(time.timestamp()) * 1000),
    "day first": format_with_times("{:%d/%m/%Y %H:%M:%S}".format),
    "month first": format_with_times("{:%m/%d/%y %I:%M:%S %p}".format),
    "month names": format_with_times("{:%a, %d %b %Y %H:%M:%S} GMT".format),
    "ordinal days": format_with_times("{:%B %dth, %Y at %I:%M:%S %p}".format),
    "two-digit year after a month name": format_with_times("{:%d-%b-%y %H:%M:%S}".format),
    "asctime": format_with_times(datetime.ctime),
    "javascript": format_with_times("{:%a %b %d %Y %H:%M:%S} GMT+0000 (Coordinated Universal Time)".format),
    "compact": format_with_times("{:%Y%m%d%H%M%S}".format),
    "zulu": format_with_times("{:%Y-%m-%dT%H:%M:%S}Z".format),
    "units in cells": format_csv(
        [HEADER, *([*row[:2], f"{row[2]} °C", f"{row[3]}lx"] for row in make_rows())]
    ),
    "comments": PLAIN.replace("\n", "\n# checked\n"),
    "files joined with other column orders": format_csv([HEADER, *make_rows()[:4]])
    + format_csv(row[::-1] for row in [HEADER, *make_rows()[4:]]),
    "date and time apart": "date," + format_with_times("{:%d.%m.%Y,%H:%M:%S}".format).replace('"', ""),
    "time under another heading": PLAIN.replace("time", "Zeit"),
    "a row per value": format_csv(
        [["time", "node", "quantity", "value"]]
        + [[*row[:2], HEADER[index], row[index]] for index in (2, 3) for row in make_rows()]
    ),
    "a column per node": format_csv(
        [["time", "quantity", "007", "Küche", "cold room"]]
        + [
            [make_rows()[n][0], HEADER[index], *(row[index] for row in make_rows()[n : n + 3])]
            for index in (2, 3)
            for n in (0, 3, 6)
        ]
    ),
}


@pytest.mark.parametrize("block_characters", [10, 1 << 18])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_readings(read_content, monkeypatch, variant, block_characters):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", block_characters)
    trace = read_content(VARIANTS[variant])
    assert (list(trace), len(trace), trace.bad_line_count) == (READINGS, len(READINGS), 0)
    assert (trace.start, trace.end) == (READINGS[0].time, READINGS[-1].time)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (
            "time,node,v\n03/04/2024 00:00,a,1",
            r"line 2: '03/04/2024' could have the day or the month first.*--date-order",
            {"date_order": "mdy"},
            [Reading(1709510400, "a", {"v": 1})],
        ),
        (
            "time,node,v\n24/03/04,a,1\n24/03/05,a,2",
            "could have the year first or last.*--date-order",
            {"date_order": "ymd"},
            [Reading(1709510400, "a", {"v": 1}), Reading(1709596800, "a", {"v": 2})],
        ),
        (
            "time;node;v\n60;a;1.234",
            "line 2: '1.234' could be a fraction or thousands.*--decimal",
            {"decimal": ","},
            [Reading(60, "a", {"v": 1234})],
        ),
        (
            "time,Hall,Loft\n60,1,2",
            "'Hall', 'Loft' could be nodes or quantities.*--quantity",
            {"quantity": "v"},
            [Reading(60, "Hall", {"v": 1}), Reading(60, "Loft", {"v": 2})],
        ),
        (
            "time,v\n45355.4166666667,1",
            "--time-unit days",
            {"time_unit": "days"},
            [Reading(1709546400, "shed", {"v": 1})],
        ),
        (
            "time,v\n45355,1",
            "--time-unit seconds",
            {"time_unit": "seconds"},
            [Reading(45355, "shed", {"v": 1})],
        ),
        ("time,a,b\n60,1,2", "--node", {"node": "n"}, [Reading(60, "n", {"a": 1, "b": 2})]),
        (
            "time,place,v\n60,x,2\n120,y,3",
            "If 'place' names the nodes, give it as --node-column",
            {"node_column": ["place"]},
            [Reading(60, "x", {"v": 2}), Reading(120, "y", {"v": 3})],
        ),
        (
            "1773446400001 1 0 20,95\n1773446400002 2 0 8,5",
            "no header.*--columns",
            {"columns": ["time", "node", "-", "v"]},
            [Reading(1773446400.001, "1", {"v": 20.95}), Reading(1773446400.002, "2", {"v": 8.5})],
        ),
        (
            "Sekunden,Raum,Wert\n60,a,1",
            "no column is headed `time`.*--columns",
            {"columns": ["time", "node", "v"]},
            [Reading(60, "a", {"v": 1})],
        ),
        (
            "Date-Time (CST),v\n1970-01-01 00:01,1",
            "ambiguous time zone.*--timezone",
            {"timezone": timezone(timedelta(hours=-6))},
            [Reading(21660, "shed", {"v": 1})],
        ),
        (
            "time,node,v\n60,Küche,1".encode("utf-16"),
            "--encoding",
            {"encoding": "utf-16"},
            [Reading(60, "Küche", {"v": 1})],
        ),
        (
            "time,v\n60,1 °C".encode("cp1252"),
            "--encoding",
            {"encoding": "cp1252"},
            [Reading(60, "shed", {"v": 1})],
        ),
    ],
)
def test_error_names_the_option_that_resolves_it(read_content, content, message, options, expected):
    with pytest.raises(InputError, match=message):
        read_content(content)
    assert list(read_content(content, **options)) == expected


def test_text_columns_are_skipped_and_listed(read_content):
    trace = read_content("time,a,b,remark\n60,1,2,windy", quantity="v")
    assert [reading.node for reading in trace] == ["a", "b"]
    assert "columns left out: 'remark'" in get_warnings(trace)


def test_numeric_headings_beside_unnamed_times(read_content):
    trace = read_content("Logger,77,\n,007,12\n2026-03-14 00:00,1,2")
    assert collect_series(trace) == {("007", "value"): [1], ("12", "value"): [2]}


def test_row_per_value_without_node_column_is_named_after_the_file(read_content):
    assert list(read_content("time,field,value\n1,u,2\n1,v,3")) == [Reading(1, "shed", {"u": 2, "v": 3})]


def test_column_that_starts_with_errors_is_numeric(read_content):
    trace = read_content("time,node,v,note\n" + "1,a,ERR,ok\n" * 300 + "2,a,5,ok\n" * 100)
    assert (len(trace), trace.bad_line_count) == (100, 300)


def test_last_row_determines_date_order_and_decimal_mark(read_content):
    trace = read_content("time;node;v\n" + "03/04/2024;a;1.234\n" * 20_000 + "13/04/2024;a;0,5\n")
    assert next(iter(trace)) == Reading(datetime(2024, 4, 3, tzinfo=UTC).timestamp(), "a", {"v": 1234})


def test_missing_option_adds_words_and_numbers(read_content):
    trace = read_content("time,v\n1,Err\n2,-99.0\n3,4", missing=["ERR", "-99"])
    assert (collect_series(trace), trace.bad_line_count) == ({("shed", "v"): [4]}, 0)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("time,node,v\n", {}, "no rows"),
        ("2024-03-04T00:00:00Z,a,1\n", {}, "no header"),
        ("2024-03-04 00:00:00 21 50 1013\n", {}, "no header"),
        ("1,a,2,3\n", {"columns": ["time", "node", "v"]}, "3 names, but the rows have 4 cells"),
        ("time,place,v\n1,a,2", {"node_column": ["plaice"]}, "did you mean 'place'"),
        ("time,v\n1,2", {"source": "tasmoda"}, "did you mean 'tasmota'"),
        ("time,v\n1,2", {"encoding": "klingon"}, "unknown encoding"),
        ("time,node,v,V,v\n1,a,1,2,3\n", {}, "2 columns are headed 'v'"),
        ("Time GMT_07,v\n2026-03-14,1", {}, "ambiguous time zone"),
        ("time,node,v\n1.70954E+12,a,1\n", {}, "a spreadsheet has rounded it"),
        ("time,node,v\n13/01/2024,a,1\n01/13/2024,a,1\n", {}, "has the day first, but"),
        ("time,node,v\n13/01/2024,a,1\n", {"date_order": "mdy"}, "month must be in"),
        ("time,node,v\nMarch 2024,a,1\n", {}, "not a usable time"),
        ("time,node,°C\n1,a,1".encode("latin-1"), {}, "not UTF-8"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-20], {}, "cannot read"),
    ],
)
def test_unusable_file_is_rejected_with_its_cause(read_content, content, options, message):
    with pytest.raises(InputError, match=message):
        read_content(content, **options)


def is_valid_name(name):
    try:
        return validate_name(name) == name
    except ValueError:
        return False


NAMES = (st.text(max_size=6) | st.text("=+-@'\",; \t|1a.#", max_size=5)).filter(is_valid_name)


@settings(seeded, max_examples=60)
@given(st.lists(st.tuples(NAMES, NAMES, st.floats(allow_infinity=False), NAMES), min_size=1, max_size=5))
def test_dump_layout_keeps_names_and_values_exactly(read_content, entries):
    rows = [
        [time, escape_formula(node), escape_formula(quantity), repr(value), escape_formula(source)]
        for time, (node, quantity, value, source) in enumerate(entries)
    ]
    trace = read_content(format_csv([["time", "node", "quantity", "value", "source"], *rows]))
    assert [(reading.node, *map(repr, reading.values.items()), reading.source) for reading in trace] == [
        (node, repr((quantity, value)), source) for node, quantity, value, source in entries
    ]


@settings(seeded, max_examples=200)
@given(
    st.sampled_from([b"", *(content.encode() for content in VARIANTS.values() if isinstance(content, str))]),
    st.integers(0, 150),
    st.integers(0, 400),
    st.binary(max_size=30) | st.text('\0\n\r,;\t" .-:/e019', max_size=12).map(str.encode),
)
def test_corrupted_file_gives_readings_or_input_error(read_content, content, offset, length, patch):
    try:
        trace = read_content(content[:offset] + patch + content[offset + length :])
    except InputError:
        return
    assert all(math.isfinite(reading.time) and is_valid_name(reading.node) for reading in trace)
