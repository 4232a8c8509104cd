import base64
import gzip
import json
import re

import numpy as np
import pytest

from sinknode.history.incident_table import IncidentSummary
from sinknode.status import report
from sinknode.status.report_ranges import NodeDensity, find_main_range, select_detail_bounds
from sinknode.status.series_history import get_range_mask
from support.outputs import START, make_good, make_message, make_slot
from support.status_site import write_report


def read_report(path):
    """Return the overview, and the detail of each node."""
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', path.read_text())[1])
    details = {node: json.loads(gzip.decompress(base64.b64decode(text))) for node, text in data["details"]}
    return data["overview"], details


@pytest.fixture
def small_budgets(monkeypatch):
    monkeypatch.setattr(report, "MAX_DOWNSAMPLED_POINT_COUNT", 400)
    monkeypatch.setattr(report, "MAX_DETAIL_POINT_COUNT", 600)
    monkeypatch.setattr(report, "MAX_BUFFERED_POINT_COUNT", 10_000)


def test_report_has_every_value_around_incidents_and_extremes_elsewhere(tmp_path, small_budgets):
    values = np.random.default_rng(0).normal(46, 1, (3000, 2)).round(2)
    values[[700, 2500], [0, 1]] = 83, -5
    slots = [make_slot(index, {"a": make_good(a), "b": make_good(b)}) for index, (a, b) in enumerate(values)]
    # The incident is reported long after its values have left the buffer.
    message = make_message("event", "closed", ["a"], start=690, at=710)
    overview, details = read_report(write_report(tmp_path / "report.html", [*slots, message]))
    [a], [b] = details["a"]["curves"], details["b"]["curves"]
    value_by_index = {(time - START) / 30: value for time, value in zip(a["time"], a["value"], strict=True)}
    assert [value_by_index.get(index) for index in range(630, 770)] == values[630:770, 0].tolist()
    assert details["a"]["full_resolution"] == [[START + 630 * 30, START + 770 * 30]]
    assert (min(b["value"]), max(b["value"])) == (-5, values[:, 1].max())
    assert (len(b["time"]) <= 200, a["gaps"], b["gaps"]) == (True, [], [])
    assert overview["values"]["good"] == 6000


def test_report_stays_within_budget_and_prefers_alerts(tmp_path, small_budgets):
    slots = [make_slot(index, {"a": make_good(index % 11)}) for index in range(5000)]
    messages = [
        make_message(
            "event", "closed", ["a"], id=str(i), start=i, at=i + 9, severity="info" if i < 4800 else "warning"
        )
        for i in range(0, 5000, 200)
    ]
    _, details = read_report(write_report(tmp_path / "report.html", [*slots, *messages]))
    assert 700 < len(details["a"]["curves"][0]["time"]) <= 1000
    assert details["a"]["full_resolution"][-1] == [START + 4740 * 30, START + 4869 * 30]


@pytest.mark.parametrize("outlier_index", [-36_000_000, 41_000_000], ids=["1970", "2043"])
def test_outlying_rows_change_neither_view_range_nor_resolution(tmp_path, small_budgets, outlier_index):
    slots = [make_slot(index, {"a": make_good(index % 11)}) for index in range(2000)]
    outliers = [make_slot(outlier_index + offset, {"a": make_good(1)}) for offset in range(3)]
    _, expected_details = read_report(write_report(tmp_path / "clean.html", slots))
    all_slots = sorted(slots + outliers, key=lambda slot: slot.time)
    overview, details = read_report(write_report(tmp_path / "report.html", all_slots))
    assert details["a"]["spacing"] == expected_details["a"]["spacing"] == 512
    assert overview["history"]["view_start"] == START
    assert overview["history"]["view_end"] == pytest.approx(START + 60_000, abs=512)


def test_report_of_no_outputs_is_valid(tmp_path):
    overview, details = read_report(write_report(tmp_path / "report.html", []))
    assert (overview["history"], details) == (None, {})


def test_find_main_range_keeps_an_ordinary_outage():
    times = np.concatenate([np.arange(100.0), np.arange(800.0, 900)])
    assert find_main_range(86400 * times) == (0, 86400 * 899)
    assert find_main_range(np.append(times, 86400)) == (0, 86400)


@pytest.mark.parametrize("seed", range(5))
def test_detail_bounds_are_disjoint_and_within_budget(seed):
    rng, empty = np.random.default_rng(seed), dict.fromkeys(IncidentSummary.__struct_fields__)
    spans = [(start, start + rng.integers(500)) for start in rng.integers(20_000, size=30)]
    incidents = [
        IncidentSummary(**empty | {"severity": "info", "nodes": ["a"], "start": start, "end": end})
        for start, end in spans
    ]
    times = np.arange(-1000.0, 22_000)
    for budget in (1000, 10_000, 100_000):
        bounds = select_detail_bounds(incidents, {"a": NodeDensity(1.0, 2)}, budget)["a"]
        assert (np.diff(bounds) > 0).all()
        assert 2 * get_range_mask(bounds, times).sum() <= budget
    assert all(get_range_mask(bounds, np.arange(start - 60.0, end + 60)).all() for start, end in spans)
