"""Zooming, panning and what the charts draw, live and in a report, in headless Chromium."""

import pytest
from selenium.webdriver import Keys

from sinknode.engine.settings import Settings
from sinknode.incidents.rules import AlertRules, LimitRule
from sinknode.status import api, report
from support.outputs import START, make_good, make_message, make_slot, make_suspect
from support.polling import wait_until_equal
from support.status_site import write_report

VERTEX_COMMANDS = "e.getAttribute('d').replace(/[^ML]/g, '')"


def make_ramp(slot_count):
    """Return slots in which the value of node "a" is the slot's index."""
    return [make_slot(index, {"a": make_good(index)}) for index in range(slot_count)]


def assert_range(page, first_index, stop_index):
    """Assert that the charts show the slots from `first_index` to `stop_index`, to within two slots."""

    def get_indices():
        return [(time - START) / 30 for time in page.driver.execute_script("return getViewRange()")]

    wait_until_equal(get_indices, pytest.approx([first_index, stop_index], abs=2), timeout=10)


def test_mouse_zooms_pans_and_reads_values(page, publish_outputs):
    page.open(publish_outputs(*make_ramp(200)))
    page.send_mouse_event("mouseWheel", page.get_chart_point(0.25), deltaX=0, deltaY=-240)
    assert_range(page, 25, 125)
    page.drag_mouse(0.75, 0.25)
    assert_range(page, 75, 175)
    page.send_mouse_event("mouseMoved", page.get_chart_point(0.1))
    page.assert_query("figcaption output", ["Mar 23, 00:42:30 · good · 85"])
    page.drag_mouse(0.9, 0.1)
    assert_range(page, 100, 200)
    page.click("#presets button", "All")
    assert_range(page, 0, 200)


def test_keyboard_zooms_pans_and_steps_through_values(page, publish_outputs):
    page.open(publish_outputs(*make_ramp(200)) + f"#node=a&span=3000&to={START + 4500}")
    page.find_element("figure")
    charts = page.find_element("#charts")
    for keys, expected_range in [
        ("+", (75, 125)),
        (Keys.LEFT * 2, (50, 100)),
        (Keys.RIGHT + "-", (37.5, 137.5)),
        (Keys.END, (100, 200)),
        (Keys.HOME, (0, 200)),
    ]:
        charts.send_keys(keys)
        assert_range(page, *expected_range)
    charts.send_keys(Keys.SHIFT, Keys.RIGHT, Keys.RIGHT)
    page.assert_query("figcaption output", ["Mar 23, 00:51:00 · good · 102"])


def test_touch_pinches_pans_and_keeps_the_tapped_value(page, publish_outputs):
    page.open(publish_outputs(*make_ramp(200)), is_phone=True)
    page.touch_chart([0.4, 0.6], [0.35, 0.65], [0.3, 0.7])
    assert_range(page, 50, 150)
    page.touch_chart([0.3], [0.45], [0.6])
    assert_range(page, 20, 120)
    page.touch_chart([0.5])
    page.assert_query("figcaption output", ["Mar 23, 00:35:00 · good · 70"])
    page.driver.execute_script("drawPage()")
    assert page.query("figcaption output") == ["Mar 23, 00:35:00 · good · 70"]


def test_incident_opens_its_nodes_at_full_resolution_and_is_marked(page, publish_outputs, monkeypatch):
    monkeypatch.setattr(report, "MAX_DOWNSAMPLED_POINT_COUNT", 300)
    monkeypatch.setattr(api, "MAX_POINTS_PER_SERIES", 200)
    slots = [
        make_slot(i, dict.fromkeys("abc", make_good(83 if i == 505 else 46 + i % 2))) for i in range(2000)
    ]
    message = make_message("event", "closed", ["a", "b"], start=500, at=510, text="humidity rose")
    page.open(publish_outputs(*slots, message))
    page.assert_query("#resolution", [True], "e.textContent.startsWith('The minimum and maximum')")

    page.click("#incidents .text", "humidity rose")
    page.assert_query(
        "figcaption b, #resolution", ["a · temperature", "b · temperature", "Every value is shown."]
    )
    assert_range(page, 470, 540)
    page.assert_query("path.dot", [71, 71], "e.getAttribute('d').split('M').length - 1")
    assert len(page.query(".span.selected")) == 2
    page.send_mouse_event("mouseMoved", page.get_chart_point(0.5))
    page.assert_query("figcaption output", ["Mar 23, 04:12:30 · good · 83"] * 2)

    page.click("#selected-incident .chip", "b")
    page.driver.refresh()
    page.assert_query("#node-name, figcaption b", ["Node b", "temperature"])
    assert len(page.query(".span.selected")) == 1
    page.driver.back()
    page.assert_query("figcaption b", ["a · temperature", "b · temperature"])


def test_zoomed_live_chart_keeps_its_range_and_latest_view_follows(page, serve_site):
    site = serve_site(*make_ramp(200))
    page.open(site.url)
    page.send_mouse_event("mouseWheel", page.get_chart_point(0.25), deltaX=0, deltaY=-240)
    assert_range(page, 25, 125)
    site.commit(make_slot(219, {"a": make_good(219)}))
    page.assert_query("#when", ["up to Mar 23, 2004, 01:50 UTC"])
    assert_range(page, 25, 125)
    page.click("#presets button", "1 h")
    site.commit(make_slot(239, {"a": make_good(239)}))
    page.assert_query("figcaption output", ["Mar 23, 01:59:30 · good · 239"])
    assert_range(page, 120, 240)


def test_chart_marks_suspect_readings_and_breaks_the_line_at_an_outage(page, publish_outputs):
    cells = {0: make_good(0), 1: make_suspect(9), 2: make_good(2), 50: make_good(3), 51: make_good(4)}
    page.open(publish_outputs(*(make_slot(index, {"a": cell}) for index, cell in cells.items())))
    page.assert_query("path.suspect, path.value", ["M", "MLLML"], VERTEX_COMMANDS)
    assert page.query("#figures div:nth-child(5)") == ["suspect20.0%"]


def test_limits_of_the_node_are_drawn_and_named(page, publish_outputs):
    limits = (
        LimitRule(node="a", quantity="temp*", above=12, below=-500, duration="30m"),
        LimitRule(node="b", quantity="temperature", above=5),
    )
    page.open(publish_outputs(*make_ramp(10), settings=Settings(rules=AlertRules(limits=limits))))
    page.assert_query("figcaption small", ["limit: above 12 for 30 min, limit: below -500 for 30 min"])
    limit_y, line_top = page.query("path.limit-line, path.value", "e.getBBox().y")
    assert 0 < limit_y < line_top


def test_report_that_spans_years_shows_them(page, tmp_path):
    slots = [make_slot(index, {"a": make_good(index)}, period=86400.0) for index in range(800)]
    page.open(
        write_report(tmp_path / "report.html", [*slots, make_message("event", "closed", ["a"])]).as_uri()
    )
    page.assert_query("figcaption output", ["May 31, 2006, 00:00:00 · good · 799"])
    assert page.query("#incidents .note") == ["event · Mar 23, 2004, 00:00 · 30 s"]
    assert {"Jan 2005", "Jan 2006"} <= set(page.query("figure text"))


def test_rows_from_1970_do_not_flatten_the_report_and_stay_reachable(page, tmp_path):
    outliers = [make_slot(index - 36_000_000, {"a": make_good(-7)}) for index in range(3)]
    page.open(write_report(tmp_path / "report.html", outliers + make_ramp(200)).as_uri())
    page.assert_query("path.value", [200], f"{VERTEX_COMMANDS}.length - 1")
    assert_range(page, 0, 200)
    page.click("#outliers button")
    page.assert_query("figcaption output", ["Jan 1, 1970, 00:01:00 · good · -7"])
