import csv
import functools
from pathlib import Path

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.incidents.cause_features import FEATURE_NAMES
from sinknode.models import BUNDLED_MODEL_DIRECTORY, read_manifest, write_models
from sinknode.records import IncidentMessage
from sinknode.times import to_datetime
from sinknode_export.classify import synthetic_faults, training

generate_fault_examples = functools.cache(synthetic_faults.generate_fault_examples)


def run_cli(arguments):
    return CliRunner().invoke(main, arguments.split(), catch_exceptions=False)


def read_rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def enter_causes(causes):
    rows = read_rows("incidents.csv")
    with Path("incidents.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"cause": causes.get(row["predicted"], "")} for row in rows)


@pytest.fixture(autouse=True)
def write_incident_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "generate_fault_examples", lambda: generate_fault_examples(200))
    faults = generate_fault_examples(60, seed=2)
    opened = IncidentMessage(
        "", "fault", "open", to_datetime(60), to_datetime(0), ["=1+1"], ["level"], 1.0, "level faulty"
    )
    messages = [opened]
    for index, (features, cause) in enumerate(
        zip(faults.features.tolist(), faults.labels.tolist(), strict=True)
    ):
        named = dict(zip(FEATURE_NAMES, np.round(features, 3).tolist(), strict=True))
        messages += 2 * [
            msgspec.structs.replace(opened, id=str(index), state="closed", cause=cause, features=named)
        ]
    Path("events.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(messages))
    assert run_cli("classify incidents events.jsonl --out incidents.csv").exit_code == 0


def test_incidents_lists_each_closed_fault_once_with_escaped_text():
    rows = read_rows("incidents.csv")
    assert len(rows) == 60
    assert (rows[0]["nodes"], rows[0]["cause"], rows[0]["end"]) == ("'=1+1", "", "1970-01-01T00:01:00Z")


def test_fit_learns_corrections_and_keeps_existing_networks():
    write_models(
        Path("custom"),
        None,
        {"pipeline.onnx": (BUNDLED_MODEL_DIRECTORY / "pipeline.onnx").read_bytes()},
        {"custom": True},
    )
    enter_causes({"drift": "battery", "stuck": "Stuck"})
    assert (
        "Only the new rows have these labels: battery\n"
        in run_cli("classify fit incidents.csv --out custom").stderr
    )
    assert read_manifest(Path("custom")).files["pipeline.onnx"].provenance == {"custom": True}

    for options, name in (("", "drift"), ("--models custom", "battery")):
        assert run_cli(f"classify predict incidents.csv --out predicted.csv {options}").exit_code == 0
        rows = read_rows("predicted.csv")
        assert np.mean([row["predicted"] == name for row in rows if row["cause"] == "battery"]) > 0.8
        assert {"spikes", "noise", "stuck", "offset"} <= {row["predicted"] for row in rows}


@pytest.mark.parametrize(
    ("causes", "error"),
    [({}, "no value in its 'cause' column"), ({"spikes": "spike"}, "did you mean 'spikes'")],
)
def test_fit_rejects_missing_and_misspelt_causes(causes, error):
    enter_causes(causes)
    assert error in run_cli("classify fit incidents.csv --out custom").stderr


def test_incidents_refuses_to_overwrite_existing_table():
    enter_causes({"stuck": "stuck"})
    assert (
        "may hold your corrections" in run_cli("classify incidents events.jsonl --out incidents.csv").stderr
    )
    assert any(row["cause"] for row in read_rows("incidents.csv"))


@pytest.mark.parametrize(
    ("text", "error"), [("\n", "no closed fault"), ("\ntime,node\n", "line 2: not a sinknode")]
)
def test_incidents_rejects_file_without_closed_faults(text, error):
    Path("other").write_text(text)
    assert error in run_cli("classify incidents other --out new.csv").stderr
