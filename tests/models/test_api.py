import doctest
import math
import re
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from sinknode import InputError, StreamCleaner, TraceWarning, clean_trace
from sinknode.cli import main
from sinknode.outputs.payloads import encode_message_payload
from support.site import START, generate_readings
from support.traces import format_readings

READINGS = list(generate_readings(170, nodes=3))


@pytest.fixture(scope="module")
def trace_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("api") / "in.csv"
    path.write_text(format_readings(READINGS))
    return path


@pytest.fixture(scope="module")
def expected(trace_path):
    return clean_trace(trace_path, backend="polars")


def convert_to_polars(frame, schema):
    if isinstance(frame, pl.DataFrame):
        return frame
    return pl.DataFrame(
        {name: [None if pd.isna(cell) else cell for cell in frame[name]] for name in frame}, schema
    )


def test_clean_trace_equals_process(trace_path, expected, tmp_path):
    clean_path, events_path = tmp_path / "clean.csv", tmp_path / "events.jsonl"
    CliRunner().invoke(main, ["process", str(trace_path), "--clean", clean_path, "--events", events_path])
    rows = pl.read_csv(clean_path, try_parse_dates=True, infer_schema_length=None)
    assert_frame_equal(expected.values.drop("fault_probability"), rows, check_exact=True)
    assert list(map(encode_message_payload, expected.messages)) == events_path.read_bytes().splitlines()
    assert [incident.state for incident in expected.incidents if incident.kind == "silent"] == ["closed"]
    probabilities = dict(expected.values.group_by("quality").agg(pl.col("fault_probability").mean()).rows())
    assert probabilities["filled"] is None
    assert probabilities["good"] < 0.1


FRAME_READERS = {
    "pandas with text times": (pd.DataFrame, pd.read_csv),
    "pandas with a shuffled index": (
        pd.DataFrame,
        lambda path: pd.read_csv(path).sample(frac=1, random_state=1),
    ),
    "pandas with time and node as index": (
        pd.DataFrame,
        lambda path: pd.read_csv(path, parse_dates=["time"], date_format="ISO8601").set_index(
            ["time", "node"]
        ),
    ),
    "polars in another zone": (
        pl.DataFrame,
        lambda path: pl.read_csv(path, try_parse_dates=True).with_columns(
            pl.col("time").dt.convert_time_zone("Asia/Tokyo")
        ),
    ),
    "lazy polars with a row per value": (
        pl.DataFrame,
        lambda path: pl.scan_csv(path).unpivot(index=["time", "node"], variable_name="quantity"),
    ),
}


@pytest.mark.parametrize("reader", FRAME_READERS)
def test_frames_give_the_same_values_in_their_own_library(trace_path, expected, reader):
    frame_type, read_frame = FRAME_READERS[reader]
    result = clean_trace(read_frame(trace_path))
    assert isinstance(result.values, frame_type)
    assert_frame_equal(
        convert_to_polars(result.values, expected.values.schema), expected.values, check_exact=True
    )
    assert result.messages == expected.messages


def test_options_and_warnings_of_a_frame_with_a_column_per_node():
    times = pd.date_range("2026-03-14", periods=3, freq="min")
    frame = pd.DataFrame({"007": [1.5, math.nan, 2.5], "=b": [4, 5, "ERR"], "skip": 0}, index=times)
    with pytest.warns(TraceWarning, match="'ERR' is not a number"):
        result = clean_trace(frame, quantity="v", ignore="skip", timezone="Europe/Oslo", period="1m")
    rows = result.values.dropna(subset="raw")
    assert list(zip(rows["node"], rows["raw"], strict=True)) == [
        ("007", 1.5),
        ("=b", 4),
        ("=b", 5),
        ("007", 2.5),
    ]
    assert (rows["time"].iloc[0], result.bad_line_count) == (datetime(2026, 3, 13, 23, tzinfo=UTC), 1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"perod": 1}, TypeError, "unexpected keyword argument 'perod'"),
        ({"period": "often"}, InputError, "period: 'often' is not a duration"),
        ({"timezone": "Mars/Olympus"}, InputError, "not a time zone"),
        ({"date_order": "ydm"}, InputError, "date_order"),
        ({"data": "absent.csv"}, InputError, "cannot read absent.csv"),
        ({"data": {"time": [1]}}, TypeError, "not dict"),
    ],
)
def test_invalid_argument_is_named(trace_path, options, error, message):
    with pytest.raises(error, match=message):
        clean_trace(**{"data": trace_path} | options)


def test_alert_rules_of_the_config_apply_to_every_interface(trace_path, tmp_path):
    config_path = tmp_path / "site.toml"
    config_path.write_text(
        '[[alarm]]\nnode = "n2"\nquantity = "humidity"\nbelow = 60\nseverity = "critical"\n'
        '[[suppress]]\nkind = "silent"\n'
    )
    incidents = clean_trace(trace_path, config=config_path).incidents
    alerts = [(alert.kind, alert.nodes, alert.severity) for alert in incidents if alert.severity != "info"]
    assert ("limit", ["n2"], "critical") in alerts
    assert "silent" not in [kind for kind, _, _ in alerts]
    summary = CliRunner().invoke(main, ["process", str(trace_path), "--config", config_path]).stdout
    assert re.search(r"alerts: .*1 limit", summary)
    cleaner = StreamCleaner(config=config_path)
    for reading in READINGS[:90]:
        cleaner.add_reading(reading.time, reading.node, reading.values)
    assert "limit" in [incident.kind for incident in cleaner.get_open_incidents()]


def test_stream_equals_clean_trace_across_a_snapshot(expected):
    cleaner, results = StreamCleaner(), []
    for index, reading in enumerate(READINGS):
        if index == 350:
            cleaner = StreamCleaner(snapshot=cleaner.create_snapshot())
            assert "silent" in [message.kind for message in cleaner.get_open_incidents()]
        results.append(cleaner.add_reading(reading.time, reading.node, reading.values))
    results.append(cleaner.finish())
    values = [value for result in results for value in result.values]
    assert values == expected.values.rows()
    assert [message for result in results for message in result.messages] == expected.messages


def test_stream_applies_the_config_and_counts_what_it_ignores(tmp_path):
    config_path = tmp_path / "site.toml"
    config_path.write_text('[sources.default]\naliases = { a = "cellar" }\nignore = ["debug"]\n')
    cleaner = StreamCleaner(config=config_path, period="1m")
    for minute in range(3):
        cleaner.add_reading(START + 60 * minute, "a", {"pump": True, "debug": 1})
    assert {(value.node, value.quantity, value.value) for value in cleaner.finish().values} == {
        ("cellar", "pump.state", 1)
    }
    assert cleaner.drops == {"ignored by the config": 3}


@pytest.mark.parametrize(
    "arguments",
    [
        (datetime.fromisoformat("2026-03-14"), "a", {"v": 1}),
        (math.nan, "a", {"v": 1}),
        (START, "", {"v": 1}),
        (START, 7, {"v": 1}),
        (START, "a", {"u": 1, "v": "warm"}),
    ],
)
def test_invalid_reading_leaves_the_stream_unchanged(arguments):
    cleaner = StreamCleaner()
    with pytest.raises(InputError, match=r"time must be|invalid reading"):
        cleaner.add_reading(*arguments)
    assert cleaner.finish().values == []


def test_documentation_examples(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "python.md"
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text(), re.DOTALL))
    monkeypatch.chdir(tmp_path)
    result = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(examples, {}, page.name, None, 0)
    )
    assert (result.failed, result.attempted) == (0, examples.count(">>> "))
    assert result.attempted > 10
