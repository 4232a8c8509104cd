from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sinknode.engine.settings import Settings, SourceSettings
from sinknode.status import api
from support.outputs import (
    MISSING,
    START,
    make_filled,
    make_good,
    make_message,
    make_node_state,
    make_rejected,
    make_replaced,
    make_slot,
    make_suspect,
)

SPECIAL_CHARACTER_NAME = 'barn/"north" & \\ +#?'


def test_node_detail_has_exact_values_before_and_after_flush(create_site):
    cells = [
        make_good(123456789.125),
        make_replaced(20.5, 1e308),
        make_filled(21, 0.5),
        make_rejected(-127),
        MISSING,
    ]
    slots = [
        make_slot(index, {SPECIAL_CHARACTER_NAME: cell, "b": make_good(0)})
        for index, cell in enumerate(cells)
    ]
    site = create_site(*slots, make_slot(9, {SPECIAL_CHARACTER_NAME: make_suspect(7)}))
    expected = {
        "quantity": "temperature",
        "unit": "",
        "period": 30,
        "time": [START + 30 * index for index in (0, 1, 2, 3, 4, 9)],
        "value": [123456789.125, 20.5, 21, None, None, 7],
        "quality": [0, 2, 4, 3, 5, 6],
        "raw": {"1": 1e308, "3": -127},
        "margin": {"1": 0.25, "2": 0.5},
        "gaps": [5],
        "limits": [],
    }
    target = f"/api/node?name={quote(SPECIAL_CHARACTER_NAME, safe='')}"
    assert site.get_json(target)["curves"] == [expected]
    site.commit(flush=True)
    assert create_site().get_json(target)["curves"] == [expected]


@pytest.mark.parametrize("published_name", ["k\u00fcche", "ku\u0308che"], ids=["NFC", "NFD"])
def test_node_detail_is_found_in_either_normal_form(create_site, published_name):
    site = create_site(make_slot(0, {published_name: make_good(1)}))
    site.monitor.set_node_states([make_node_state(published_name)])
    for name in ("k\u00fcche", "ku\u0308che"):
        assert site.get_json(f"/api/node?name={quote(name)}")["curves"][0]["value"] == [1]


def test_unit_is_that_of_the_nodes_source(create_site):
    sources = {unit: SourceSettings(units={"temperature": unit}) for unit in ("°C", "°F")}
    site = create_site(make_slot(0, dict.fromkeys("ab", make_good(1))), settings=Settings(sources=sources))
    site.monitor.set_node_states([make_node_state("a", source="°C"), make_node_state("b", source="°F")])
    assert [site.api.build_node_detail(node).curves[0].unit for node in "ab"] == ["°C", "°F"]


def test_long_range_is_downsampled_with_its_peak_and_short_range_is_exact(create_site, monkeypatch):
    monkeypatch.setattr(api, "MAX_POINTS_PER_SERIES", 100)
    site = create_site()
    for first in range(0, 1000, 100):
        indices = range(first, first + 100)
        site.commit(*(make_slot(i, {"a": make_good(83 if i == 421 else i % 7)}) for i in indices), flush=True)
    detail = site.api.build_node_detail("a", START, START + 30_000)
    [series] = detail.curves
    assert (detail.spacing, max(series.value), series.gaps) == (1024, 83, [])
    assert len(series.time) <= 100
    detail = site.api.build_node_detail("a", START + 30 * 420, START + 30 * 422)
    assert (detail.spacing, detail.curves[0].value) == (0, [0, 83, 2])


def test_default_range_is_the_newest_slots(create_site):
    site = create_site(*(make_slot(index, {"a": make_good(index)}) for index in range(500)))
    site.monitor.set_node_states([make_node_state("a")])
    assert site.get_json("/api/node?name=a")["curves"][0]["value"] == list(range(20, 500))


def test_forgotten_node_is_found_only_within_its_history(create_site):
    site = create_site(make_slot(0, {"a": make_good(1)}))
    site.monitor.set_node_states([])
    assert site.api.build_node_detail("a", START, START).curves[0].value == [1]
    assert site.api.build_node_detail("a", START + 1) is None


def test_view_range_excludes_values_older_than_the_retention(create_site):
    site = create_site(make_slot(-36_000_000, {"a": make_good(1)}), make_slot(0, {"a": make_good(1)}))
    assert site.get_json("/api/overview")["history"] == {
        "start": 0,
        "view_start": START + 30 - 7 * 86400,
        "view_end": START + 30,
    }


def test_metrics_parse_and_have_the_counts(create_site):
    site = create_site(
        make_slot(
            0, {SPECIAL_CHARACTER_NAME: make_replaced(20, 85), "b": make_suspect(21), "c": make_good(22)}
        ),
        make_message("fault", "open", [SPECIAL_CHARACTER_NAME]),
        make_message("limit", "open", ["c"], id="limit", severity="critical"),
    )
    text = site.api.build_response("/metrics").body.decode()
    samples = {
        (sample.name.removeprefix("sinknode_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("values_total", "replaced"): 1,
        ("values_total", "suspect"): 1,
        ("values_total", "missing"): 0,
        ("incidents_total", "fault"): 1,
        ("incidents_open", "limit"): 1,
        ("alerts_total", "warning"): 1,
        ("alerts_open", "critical"): 1,
        ("nodes", "ok"): 1,
        ("nodes", "muted"): 0,
        ("node_problem", "fault", SPECIAL_CHARACTER_NAME): 1,
        ("node_alert", "c", "critical"): 1,
        ("last_slot_timestamp_seconds",): START + 30,
        ("broker_connected",): 1,
        ("messages_received_total",): 7,
        ("readings_received_total",): 9,
        ("messages_published_total",): 5,
        ("outbox_messages",): 2,
        ("dropped_total", "bad_json"): 3,
    }
    assert expected.items() <= samples.items()
    assert (text.count("sinknode_node_problem{"), text.count("sinknode_node_alert{")) == (1, 2)
