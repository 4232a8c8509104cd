import csv
import gzip
import io
import json
import re
from datetime import UTC
from pathlib import Path

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.cli.process_summary import ProcessSummary
from sinknode.config import Config
from sinknode.engine.core import Engine
from sinknode.outputs.csv import CLEAN_HEADER, format_clean_rows
from sinknode.outputs.payloads import encode_message_payload
from sinknode.records import CleanSlot, IncidentMessage
from sinknode.times import to_datetime
from support.bundled_models import load_bundled_models
from support.site import START, generate_readings
from support.traces import format_csv, format_readings, make_times, make_values

READINGS = list(generate_readings(170, nodes=3))


@pytest.fixture(autouse=True)
def trace_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(format_readings(READINGS))
    return tmp_path / "in.csv"


def run_process(*arguments, stdin=None):
    return CliRunner().invoke(main, ["process", *map(str, arguments)], input=stdin, catch_exceptions=False)


def read_clean_rows(path="clean.csv"):
    return list(csv.DictReader(io.StringIO(Path(path).read_text())))


def test_files_equal_the_outputs_of_single_readings():
    result = run_process("in.csv", "--clean", "clean.csv", "--events", "events.jsonl")
    engine = Engine(Config(clock="data").build_settings(), load_bundled_models())
    outputs = [output for reading in READINGS for output in engine.receive(reading)] + engine.finish()
    rows = [format_clean_rows(output) for output in outputs if isinstance(output, CleanSlot)]
    messages = [encode_message_payload(output) for output in outputs if isinstance(output, IncidentMessage)]
    assert Path("clean.csv").read_bytes() == b"".join([CLEAN_HEADER, *rows])
    assert Path("events.jsonl").read_bytes().splitlines() == messages
    assert "3 every 30 s" in result.stdout
    assert "1 silent" in result.stdout


def test_standard_input_and_output(trace_path):
    run_process("in.csv", "--clean", "clean.csv")
    result = run_process("-", "--clean", "-", stdin=gzip.compress(trace_path.read_bytes()))
    assert result.stdout == Path("clean.csv").read_text()
    assert "3 every 30 s" in result.stderr


def test_format_options_apply_and_warnings_go_to_stderr():
    Path("log.csv").write_text(
        "Time;Hall;Loft;Note\n03/04/2024 02:00;1,5;2;ok\n03/04/2024 02:01;ERR;3;ok\n03/04/2024 02:02;2;4;"
    )
    options = ["--quantity", "v", "--date-order", "dmy", "--timezone", "Europe/Oslo", "--period", "1m"]
    result = run_process("log.csv", "--clean", "clean.csv", *options)
    assert "columns left out: 'Note'" in result.stderr
    assert "1 bad line\n  line 3: Hall: 'ERR' is not a number" in result.stderr
    assert "2024-04-03 02:00:00 CEST to 2024-04-03 02:02:00 CEST" in result.stdout
    assert "left out:  1 bad line" in result.stdout
    assert "2024-04-03T00:00:00Z,Hall,v,1.5," in Path("clean.csv").read_text()


def test_summary_separates_alerts_from_routine_incidents():
    summary, time = ProcessSummary(UTC), to_datetime(START)
    for incident_id, state, severity in [
        ("a", "open", "info"),
        ("b", "open", "info"),
        ("b", "update", "warning"),
        ("b", "update", "critical"),
        ("b", "closed", "critical"),
        ("a", "closed", "info"),
    ]:
        text = f"{incident_id} {state}"
        summary.add_message(
            IncidentMessage(incident_id, "event", state, time, time, [], [], 1, text, severity)
        )
    assert summary.format_text({}, 0).splitlines()[-3:] == [
        "routine:   1 event",
        "alerts:    1 event",
        "  2004-03-23 00:00:00 UTC  critical  b update",
    ]


def test_config_gives_ranges_and_options_override_it():
    Path("site.toml").write_text('period = "1h"\n[sources.default]\nranges = { temperature = [0, 1] }\n')
    result = run_process("in.csv", "--config", "site.toml", "--period", "60s", "--clean", "clean.csv")
    assert "every 60 s" in result.stdout
    rows = [row for row in read_clean_rows() if row["raw"] and row["quantity"] == "temperature"]
    assert {row["quality"] for row in rows} == {"rejected"}


def test_error_code_is_never_published_and_messages_have_the_unit():
    values = [-7999] * 40 + make_values(40, 150) + [-7999] * 40
    rows = ([time.isoformat(), value] for time, value in zip(make_times(120), values, strict=True))
    Path("log.csv").write_text(format_csv([["time", "Net (W/m^2)"], *rows]))
    run_process("log.csv", "--clean", "clean.csv", "--events", "events.jsonl")
    qualities = [row["quality"] for row in read_clean_rows() if row["raw"] == "-7999.0"]
    assert len(qualities) == 80
    assert set(qualities) <= {"rejected", "replaced"}
    assert json.loads(Path("events.jsonl").read_text().splitlines()[0])["unit"] == "W/m²"


def test_home_assistant_history_is_held_and_cleaned():
    values = make_values(200, 21)
    values[150] = 85.0
    rows = (
        ["sensor.study_temperature", v, t.isoformat()]
        for t, v in zip(make_times(200, 180), values, strict=True)
    )
    Path("history.csv").write_text(format_csv([["entity_id", "state", "last_changed"], *rows]))
    run_process("history.csv", "--clean", "clean.csv")
    rows = read_clean_rows()
    assert len(rows) > 2.9 * len(values)
    assert max(float(row["value"]) for row in rows) < 22
    # Only the faulty reading is not held.
    assert [row["time"][11:16] for row in rows if row["quality"] == "filled"] == ["07:31", "07:32"]


def test_misdated_rows_do_not_change_the_outputs(trace_path):
    run_process("in.csv", "--clean", "expected.csv", "--events", "expected.jsonl")
    trace_path.write_text(trace_path.read_text() + "2043-01-01T00:00:00Z,n0,20,50\n5,n1,20,50\n")
    result = run_process("in.csv", "--clean", "clean.csv", "--events", "events.jsonl")
    assert read_clean_rows() == read_clean_rows("expected.csv")
    assert Path("events.jsonl").read_bytes() == Path("expected.jsonl").read_bytes()
    assert "4 (dated far from the other rows)" in result.stdout


def test_report_is_written():
    assert run_process("in.csv", "--report", "report.html").exit_code == 0
    assert re.search(r'"kind": ?"silent"', Path("report.html").read_text())


@pytest.mark.parametrize(
    "options",
    [
        ["--clean", "in.csv"],
        ["--events", "./link.csv"],
        ["--report", "in.csv"],
        ["--clean", "out", "--events", "out"],
        ["--locations", "locations.csv", "--clean", "locations.csv"],
        ["locations.csv", "--clean", "locations.csv"],
    ],
)
def test_output_never_overwrites_an_input_or_another_output(tmp_path, options):
    Path("link.csv").symlink_to("in.csv")
    Path("locations.csv").write_text("node,x,y\na,0,0\n")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run_process("in.csv", *options)
    assert (result.exit_code, "would overwrite" in result.stderr) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["empty.csv"], "empty.csv"),
        (["in.csv", "--models", "."], "manifest"),
        (["in.csv", "--report", "nowhere/report.html"], "no directory nowhere"),
        (["in.csv", "--events", "-", "--report", "-"], "only one of --events and --report"),
        (["in.csv", "--lag", "100000"], "lag"),
        (["in.csv", "--period", "0.0000001"], "period"),
    ],
)
def test_error_leaves_the_previous_output_unchanged(tmp_path, arguments, cause):
    Path("empty.csv").write_text("time,node,t\n")
    Path("clean.csv").write_text("previous")
    result = run_process("--clean", "clean.csv", "--events", "events.jsonl", *arguments)
    assert result.exit_code != 0
    assert cause in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clean.csv", "empty.csv", "in.csv"]
    assert Path("clean.csv").read_text() == "previous"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
def test_full_disk_names_its_file_and_no_output_appears(tmp_path):
    result = run_process("in.csv", "--clean", "/dev/full", "--events", "events.jsonl")
    assert "cannot write /dev/full" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize(("day", "hours"), [("2004-03-05", range(4, 10)), ("2004-03-06", range(18, 24))])
def test_intel_lab_is_completed_without_its_corrupt_packets(data_dir, day, hours):
    prefixes = tuple(f"{day} {hour:02}" for hour in hours)
    with gzip.open(data_dir / "intel-lab" / "52-motes-5-days.txt.gz", "rt") as file:
        text = "".join(line for line in file if line.startswith(prefixes))
    assert " 65407 " in text or " -8983.13 " in text
    Path("data.txt").write_text(text)
    result = run_process("data.txt", "--clean", "clean.csv", "--events", "events.jsonl")
    assert "nodes:     52 every 30 s\n" in result.stdout

    rows = [row for row in read_clean_rows() if row["value"]]
    limits = {"temperature": (10, 45), "humidity": (0, 100), "light": (-1, 10_000), "voltage": (2, 3)}
    for row in rows:
        low, high = limits[row["quantity"]]
        assert low < float(row["value"]) < high, row
    # Nothing is estimated during warm-up, which is a large fraction of so short a trace.
    warm_rows = [
        row for row in rows if row["quantity"] == "temperature" and row["time"] >= f"{day}T{hours[1]:02}"
    ]
    assert len(warm_rows) >= 0.98 * 52 * 120 * len(hours[1:])
    messages = map(json.loads, Path("events.jsonl").read_text().splitlines())
    assert "65407" not in {node for message in messages for node in message["nodes"]}
