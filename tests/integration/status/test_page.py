"""The panels of the page and the report, in headless Chromium."""

import itertools

from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from sinknode.engine.settings import Settings
from sinknode.status.server import serve_status_page
from support.outputs import (
    MISSING,
    START,
    make_filled,
    make_good,
    make_message,
    make_node_state,
    make_rejected,
    make_replaced,
    make_service_status,
    make_slot,
    make_unchecked,
)
from support.polling import wait_until
from support.status_site import write_report

MARKUP_NAMES = [
    "<script>",
    '</script><img src=x onerror="document.title=1">',
    "<!--",
    "__proto__",
    "a&b=#%20$x",
]
INCIDENT_TEXTS = "#incidents .text"
BOUNDING_BOX = "(({left, right, top, bottom}) => [left, right, top, bottom])(e.getBoundingClientRect())"


def test_names_are_rendered_as_text(page, publish_outputs):
    cells = {(name, name): make_good(number) for number, name in enumerate(MARKUP_NAMES)}
    messages = [make_message("fault", "open", [name], id=name, text=name) for name in MARKUP_NAMES]
    page.open(publish_outputs(make_slot(0, cells), make_slot(1, cells), *messages))
    for number, name in enumerate(MARKUP_NAMES):
        page.click(INCIDENT_TEXTS, name)
        page.assert_query("#node-name, figcaption b", [f"Node {name}", name])
        assert page.query("figcaption output")[0].endswith(f"good · {number}")
    for selector in (INCIDENT_TEXTS, "#rows button", ".node"):
        assert sorted(page.query(selector)) == sorted(MARKUP_NAMES)
    assert page.query("script, img", "e.tagName") == ["SCRIPT", "SCRIPT"]


def test_live_page_follows_new_alerts_and_shows_the_closing_text(page, serve_site):
    site = serve_site()
    page.open(site.url)
    page.assert_query(
        "#connection, #incident-message, #node-name", ["live", "No incidents.", "No readings yet"]
    )
    site.commit(make_slot(0, {"n10": make_good(20), "n9": make_good(20)}))
    page.assert_query(".node.ok", ["n9", "n10"])

    slot = make_slot(1, {"n10": make_replaced(20.5, 85), "n9": make_good(20)})
    site.commit(slot, make_message("fault", "open", ["n10"], text="rose 7.5"))
    page.assert_query(".node.warning, #node-name", ["n10", "Node n10"])
    page.assert_query("figcaption output", ["Mar 23, 00:00:30 · replaced · 20.5 ± 0.25 · read 85"])
    assert page.query("path.margin, path.overflow, .bar.warning", "e.getBBox().height > 0") == [True] * 3
    assert page.driver.title == "(1) barn · sinknode"

    site.service_status = make_service_status(connected=False)
    site.commit(make_message("fault", "closed", ["n10"], at=10, text="rose 23"))
    page.assert_query(f"#connection, .node.warning, {INCIDENT_TEXTS}", ["agent has no broker", "rose 23"])
    assert page.query("#incidents .note") == ["fault · Mar 23, 00:00 · 5 min"]


def test_live_page_reports_a_stopped_agent_and_recovers(page, serve_site):
    api = serve_site().api
    with serve_status_page(api, "127.0.0.1:0") as url:
        page.open(url)
        page.assert_query("#connection", ["live"])
    page.assert_query("#connection", ["agent not answering"])
    with serve_status_page(api, url.split("/")[2]):
        page.assert_query("#connection", ["live"])
        page.open("about:blank")
    assert "ERR_CONNECTION" in page.read_console_errors()[0]


def test_incidents_are_sorted_and_filtered_by_severity_and_kind(page, publish_outputs):
    incidents = [
        ("limit", "closed", "critical"),
        ("fault", "open", "warning"),
        ("event", "closed", "warning"),
        ("event", "open", "info"),
    ]
    messages = [
        make_message(kind, state, ["a"], id=str(index), start=index, at=9, text=str(index), severity=severity)
        for index, (kind, state, severity) in enumerate(incidents)
    ]
    page.open(publish_outputs(make_slot(0, {"a": make_good(1)}), *messages))
    page.assert_query(INCIDENT_TEXTS, list("1203"))
    for order, expected in [("By severity", "0123"), ("Newest first", "3210")]:
        Select(page.find_element("#incident-order")).select_by_visible_text(order)
        assert page.query(INCIDENT_TEXTS) == list(expected)
    page.click("#severities button", "1 info")
    assert page.query(INCIDENT_TEXTS) == list("210")
    Select(page.find_element("#incident-kind")).select_by_visible_text("event")
    assert page.query(INCIDENT_TEXTS) == ["2"]
    page.click("#severities button", "1 warning")
    assert page.query(f"{INCIDENT_TEXTS}, #incident-message") == ["No incident matches the filters."]


def test_older_incidents_load_on_request(page, serve_site):
    messages = [make_message("event", "closed", ["a"], id=str(n), start=n, at=n) for n in range(150)]
    page.open(serve_site(make_slot(0, {"a": make_good(1)}), *messages).url)
    page.assert_query("#severities .warning", ["100+ warning"])
    page.click("#more-incidents")
    page.assert_query("#severities .warning", ["150 warning"])
    assert (len(page.query(INCIDENT_TEXTS)), page.query("#more-incidents", "e.hidden")) == (150, [True])


def test_muted_and_waiting_nodes_have_their_style_and_message(page, serve_site):
    site = serve_site(make_slot(0, {"hot": make_good(20)}), make_slot(1, {"hot": make_unchecked(85)}))
    states = [make_node_state("hot", muted_until=START + 7200), make_node_state("new", is_pending=True)]
    site.monitor.set_node_states(states)
    page.open(site.url, zone="Asia/Tokyo")
    page.assert_query(".node", ["node muted", "node waiting"], "e.className")
    message = "Muted until Mar 23, 11:00. Its readings pass unchecked and raise no incidents."
    page.assert_query("#node-health, #node-message", ["muted", message])
    assert page.query("#when") == ["up to Mar 23, 2004, 09:01 GMT+9"]
    page.click(".node", "new")
    page.assert_query("#node-message", [True], "e.textContent.includes('waiting to be admitted')")


def test_unknown_node_and_search_without_match_have_messages(page, publish_outputs):
    page.open(publish_outputs(make_slot(0, {"a": make_good(1)})) + "#node=nobody")
    page.assert_query("#node-message", ["No node is named “nobody”."])
    page.find_element("#search").send_keys("zz")
    assert page.query("#search-message, #table-message") == ["No node matches “zz”."] * 2
    assert all("404" in error for error in page.read_console_errors())


def test_search_matches_name_in_another_normal_form(page, serve_site):
    page.open(serve_site(make_slot(0, dict.fromkeys(["a", "ku\u0308che"], make_good(1)))).url)
    page.find_element("#search").send_keys("K\u00fc")
    page.assert_query("#search-results button", ["ku\u0308che"])


def test_table_rows_keep_focus_and_clicks_across_refreshes(page, serve_site):
    site = serve_site(make_slot(0, dict.fromkeys("abc", make_good(1))))
    page.open(site.url)
    button = page.find_element("#rows button", "c")
    page.driver.execute_script("arguments[0].focus()", button)
    site.commit(make_message("fault", "open", ["c"]))
    page.assert_query("#rows button", ["c", "a", "b"])
    assert page.driver.switch_to.active_element == button

    left, right, top, bottom = page.query(
        "#rows tr:last-child button", f"(e.scrollIntoView(), {BOUNDING_BOX})"
    )[0]
    point = {"x": (left + right) / 2, "y": (top + bottom) / 2}
    page.send_mouse_event("mousePressed", point, button="left", clickCount=1)
    site.commit(make_message("silent", "open", ["b"], id="moves b to the top", severity="critical"))
    site.service_status = make_service_status(connected=False)
    page.assert_query("#connection", ["agent has no broker"])
    page.send_mouse_event("mouseReleased", point, button="left", clickCount=1)
    assert page.driver.current_url.endswith("#node=b")


def test_map_shows_whole_names_without_overlap(page, serve_site):
    names = [f"greenhouse-{side}-{number}" for side in ("north", "south") for number in range(1, 5)]
    locations = {name: (index % 4 * 10, 10 - index // 4 * 10) for index, name in enumerate(names)}
    url = serve_site(
        make_slot(0, dict.fromkeys(names, make_good(1))), settings=Settings(locations=locations)
    ).url
    for is_phone in (False, True):
        page.open(url, is_phone=is_phone)
        page.assert_query(
            "#map .node", [False] * 8, "e.scrollWidth > e.clientWidth || 'collapsed' in e.dataset"
        )
        prefix = "greenhouse-" if page.query("#map-note") != [""] else ""
        assert [prefix + label for label in page.query("#map .node")] == names
        boxes = page.query("#map .node", BOUNDING_BOX)
        for a, b in itertools.combinations(boxes, 2):
            assert a[1] <= b[0] or b[1] <= a[0] or a[3] <= b[2] or b[3] <= a[2]
        assert (boxes[0][0] < boxes[3][0], boxes[0][2] < boxes[4][2]) == (True, True)


def test_phone_has_search_on_first_screen_and_no_overflow(page, serve_site):
    long_name = "x" * 128
    cells = {"a": make_good(1), (long_name, long_name): make_replaced(123456.7, -123456789.125)}
    page.open(serve_site(make_slot(0, cells), make_message("fault", "open", [long_name])).url, is_phone=True)
    wait_until(lambda: page.query("figcaption output"))
    assert page.query("figcaption output")[0].endswith("read -123456789.125")
    assert page.query("html, section, figcaption output", "e.scrollWidth - e.clientWidth") == [0] * 6
    assert page.query("html", "e.clientWidth") == [360]
    assert page.query("#search", BOUNDING_BOX)[0][3] < 150


def test_any_of_ten_thousand_nodes_is_found_by_search(page, serve_site):
    cells = {f"n{index}": make_good(index) for index in range(10_000)}
    page.open(serve_site(make_slot(0, cells), make_message("silent", "open", ["n7777"])).url)
    page.assert_query("#rows tr:first-child button, #more-nodes", ["n7777", "Show more (15 of 10,000)"])
    assert page.query("#grid", "[e.children.length, e.scrollHeight < 400]") == [[10_000, True]]
    page.find_element("#search").send_keys("N424", Keys.ENTER)
    page.assert_query("#node-name, figcaption output", ["Node n424", "Mar 23, 00:00:00 · good · 424"])


def test_report_is_one_file_with_loss_and_faults_by_node(page, tmp_path):
    columns = {
        "healthy": [make_good(5)] * 4,
        "lossy": [make_good(1e30), make_filled(-1e30), make_filled(0), MISSING],
        "broken": [make_rejected(-127), make_rejected(float("inf")), make_rejected(-127), MISSING],
    }
    slots = [make_slot(index, {node: cells[index] for node, cells in columns.items()}) for index in range(4)]
    outputs = [*slots, make_message("fault", "open", ["broken"])]
    page.open(write_report(tmp_path / "report.html", outputs, title="</title><b>trace").as_uri())
    assert page.query("#rows tr", "[...e.cells].map(cell => cell.textContent)") == [
        ["broken", "fault", "25.0%", "0", "3", "1"],
        ["healthy", "ok", "0%", "0", "0", "0"],
        ["lossy", "silent", "75.0%", "0", "0", "0"],
    ]
    page.click("#columns button", "Lost")
    assert page.query("#rows button") == ["lossy", "broken", "healthy"]
    for node in columns:
        page.click(".node", node)
        page.assert_query("#node-name, figcaption b", [f"Node {node}", "temperature"])
    assert page.query("#site") == ["</title><b>trace"]
    assert page.driver.execute_script("return performance.getEntriesByType('resource')") == []
