import csv
import json
import time

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from support.outputs import START, make_message


@pytest.fixture
def run_incidents(create_site, tmp_path, set_local_zone):
    set_local_zone("Europe/Oslo")
    create_site(
        make_message("event", "closed", ["=cmd", "b"], id="a", at=20, text="=cmd rose 23", severity="info"),
        make_message("limit", "open", ["freezer"], id="b", start=120, at=121, text="frys ≥ -12 °C"),
    )
    return lambda *options: CliRunner().invoke(main, ["incidents", "--state-dir", str(tmp_path), *options])


def test_text_is_in_labelled_local_time(run_incidents):
    assert run_incidents().output.splitlines() == [
        "start                     duration  severity  kind    text",
        "2004-03-23 01:00:00 CET     10 min  info      event   =cmd rose 23",
        "2004-03-23 02:00:00 CET       open  warning   limit   frys ≥ -12 °C",
    ]


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        (["--severity", "warning"], ["b"]),
        (["--open"], ["b"]),
        (["--kind", "event"], ["a"]),
        (["--node", "b"], ["a"]),
        (["--since", "2004-03-23 01:11"], ["b"]),
        (["--until", "2004-03-23T00:59Z"], ["a"]),
        (["--since", "2h"], ["a", "b"]),
        (["--since", "1h"], ["b"]),
    ],
)
def test_options_filter_incidents(run_incidents, monkeypatch, options, expected_ids):
    monkeypatch.setattr(time, "time", lambda: START + 7200)
    lines = run_incidents("--format", "jsonl", *options).output.splitlines()
    assert [json.loads(line)["id"] for line in lines] == expected_ids


def test_csv_export_has_utc_times_and_escapes_formulas(run_incidents, tmp_path):
    assert run_incidents("--out", str(tmp_path / "out.csv")).exit_code == 0
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        rows = [[row[name] for name in ("start", "end", "nodes", "text")] for row in csv.DictReader(file)]
    assert rows == [
        ["2004-03-23T00:00:00Z", "2004-03-23T00:10:00Z", "'=cmd, b", "'=cmd rose 23"],
        ["2004-03-23T01:00:00Z", "", "freezer", "frys ≥ -12 °C"],
    ]


def test_no_match_and_invalid_options_are_explained(run_incidents, tmp_path):
    result = run_incidents("--node", "nobody")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "no incidents match\n")
    assert "expected a duration such as 12h" in run_incidents("--since", "yesterday").stderr
    assert "--since must be earlier" in run_incidents("--since", "1h", "--until", "2h").stderr
    assert "would overwrite" in run_incidents("--out", str(tmp_path / "sinknode.db")).stderr


@pytest.mark.parametrize("name", ["k\u00fchl", "ku\u0308hl"])
def test_node_option_matches_either_normal_form(create_site, tmp_path, name):
    create_site(
        make_message("limit", "open", ["k\u00fchl"], id="a"),
        make_message("limit", "open", ["ku\u0308hl"], id="b"),
    )
    result = CliRunner().invoke(
        main, ["incidents", "--state-dir", tmp_path, "--node", name, "--format", "jsonl"]
    )
    assert sorted(json.loads(line)["id"] for line in result.stdout.splitlines()) == ["a", "b"]
