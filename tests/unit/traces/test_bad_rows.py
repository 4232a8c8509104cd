"""A bad row affects no other row, and every value is read or counted."""

import gzip
import random
import tracemalloc
from datetime import timedelta

import pytest

from sinknode.errors import InputError
from sinknode.traces import external_sort
from sinknode.traces.tables import text
from support.traces import START, collect_series, format_csv, get_warnings, make_times, make_values

VALUES = make_values(50, 21)
LINES = [f"{time.isoformat()},a,{value}" for time, value in zip(make_times(50), VALUES, strict=True)]


def test_bad_lines_are_counted_and_the_first_five_reported(read_content):
    lines = [b"time,node,a,b", b"1,n,1,2", b"noon,n,1,2", b"2,,1,2", b"3,n,oops,2", b"4,n,1,2,3"]
    trace = read_content(b"\n".join([*lines, b"5,n\xff,1,2", b'6,n,"1,2', b"7,n,inf,n/a", b"8,n,1,2"]))
    assert [(reading.time, reading.values) for reading in trace] == [
        (1, {"a": 1, "b": 2}),
        (3, {"b": 2}),
        (6, {"b": 2}),
        (8, {"a": 1, "b": 2}),
    ]
    summary, *details = get_warnings(trace).splitlines()
    assert summary.endswith("7 bad lines")
    assert [line.split(":")[0] for line in details] == [f"  line {number}" for number in range(3, 8)]


@pytest.mark.parametrize("line_index", [0, 20, 49])
@pytest.mark.parametrize(
    "corrupt_text",
    [
        pytest.param("2026-03-14T00:00:01,a,2" + "\0" * 4096, id="truncated row and NULs"),
        pytest.param("\0" * 3_000_000, id="megabytes of NULs"),
        pytest.param("x" * 3_000_000 + "\n", id="over-long line"),
        pytest.param("1," * 400_000 + "\n", id="over-wide line"),
    ],
)
def test_damaged_line_affects_no_other_row(read_content, corrupt_text, line_index):
    lines = [*LINES[:line_index], corrupt_text + LINES[line_index], *LINES[line_index + 1 :]]
    trace = read_content("\n".join(["time,node,v", *lines]))
    assert (collect_series(trace), trace.bad_line_count) == ({("a", "v"): VALUES}, 1)
    assert f"line {line_index + 2}:" in get_warnings(trace)


@pytest.mark.parametrize(
    "outlier_times", [["2043-01-01T00:00:00"], ["2001-05-05", "2043-01-01"], list(range(0, 1800, 60))]
)
def test_rows_dated_far_from_the_rest_are_counted(read_content, outlier_times):
    trace = read_content("\n".join(["time,node,v", *LINES, *(f"{time},a,21" for time in outlier_times)]))
    assert collect_series(trace) == {("a", "v"): VALUES}
    assert trace.drops == {"dated far from the other rows": len(outlier_times)}
    assert trace.start == START.timestamp()


@pytest.mark.parametrize(
    "times",
    [
        pytest.param(make_times(40) + make_times(400, start=START + timedelta(days=900)), id="two campaigns"),
        pytest.param(
            make_times(30, 91 * 86400) + make_times(2, 91 * 86400, START + timedelta(days=3300)),
            id="quarterly",
        ),
    ],
)
def test_long_gaps_drop_no_rows(read_content, times):
    trace = read_content(format_csv([["time", "v"], *([time.isoformat(), 1] for time in times)]))
    assert len(trace) == len(times)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"x" * 2_000_000, "over 1,000,000 characters", id="one long line"),
        pytest.param(b"time" + b",v" * 60_000, "over 50,000 columns", id="many columns"),
        pytest.param(
            gzip.compress(b"time,v\n1,2\n" + b"\n" * 17_000_000, mtime=0), "500 times its size", id="gzip"
        ),
    ],
)
def test_input_past_a_limit_is_rejected(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


@pytest.mark.parametrize("seed", range(12))
def test_every_value_is_read_exactly_or_counted(read_content, monkeypatch, seed):
    generator = random.Random(seed)
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", generator.choice([300, 5000]))
    monkeypatch.setattr(external_sort, "RUN_RECORD_COUNT", generator.choice([30, 200]))
    monkeypatch.setattr(external_sort, "_PAGE_RECORD_COUNT", 8)
    rows, expected, bad_line_count, drop_count = [], [], 0, 0
    for index in range(400):
        time, node = START.timestamp() + index // 4 * 30, generator.choice(["a", "007", "ignored"])
        quantity, value = generator.choice("xy"), generator.gauss(0, 1)
        row = [time, node, quantity, repr(value)]
        if generator.random() < 0.1:
            column, cell = generator.choice([(0, "noon"), (1, ""), (2, "\x07"), (3, "ERR")])
            row[column] = cell
            bad_line_count += 1
        elif node == "ignored" or index == 200:
            row[0] += 10**9
            drop_count += 1
        else:
            expected.append((time, node, quantity, value))
        rows.append(row)
    if seed % 2:
        generator.shuffle(rows)
    content = format_csv([["time", "node", "quantity", "value"], *rows], generator.choice(",;\t"))
    trace = read_content(content, {"default": {"ignore_nodes": ["ignored"]}})
    readings = list(trace)
    actual = [(reading.time, reading.node, *item) for reading in readings for item in reading.values.items()]
    assert sorted(actual) == sorted(expected)
    assert [entry[:2] for entry in actual] == sorted(entry[:2] for entry in expected)
    assert (trace.bad_line_count, trace.drops.total(), len(trace)) == (
        bad_line_count,
        drop_count,
        len(readings),
    )


@pytest.mark.parametrize("column_count", [1, 64])
def test_memory_does_not_grow_with_shuffled_rows(read_content, monkeypatch, column_count):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 1 << 13)
    monkeypatch.setattr(external_sort, "RUN_RECORD_COUNT", 1 << 11)
    monkeypatch.setattr(external_sort, "_PAGE_RECORD_COUNT", 32)

    def measure_peak_bytes(row_count):
        header = ",".join(["time", *(f"n{index}" for index in range(column_count))])
        times = random.Random(1).sample(range(10**9, 10**9 + row_count), row_count)
        content = "\n".join([header, *(f"{time}{',1.5' * column_count}" for time in times)]).encode()
        tracemalloc.start()
        value_count = sum(map(len, read_content(content, quantity="v").iter_batches()))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert value_count == row_count * column_count
        return peak_bytes

    row_count = max(200, 6000 // column_count)
    assert measure_peak_bytes(5 * row_count) < 1.3 * measure_peak_bytes(row_count)
