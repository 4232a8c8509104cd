"""The page, the metrics and `sinknode incidents` of a real agent behind Mosquitto."""

import json
import urllib.request

from click.testing import CliRunner

from sinknode.cli import main, node
from sinknode.records import Reading
from support.agent import DATA_CLOCK_OPTIONS
from support.polling import wait_until
from support.site import START, generate_readings, publish_readings


def fetch_text(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def test_page_shows_history_and_node_states_after_sigkill(
    page, start_mosquitto, connect_client, start_agent, monkeypatch
):
    monkeypatch.setattr(node, "RESPONSE_TIMEOUT_SECONDS", 60)
    broker = start_mosquitto()
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS, "--listen", "127.0.0.1:0")
    readings = [*generate_readings(200, 3), Reading(START + 199.9 * 30, "stray", {"temperature": 1.0})]
    publish_readings(connect_client(broker), readings)
    wait_until(lambda: f"messages_received_total {len(readings)}.0" in fetch_text(agent.page_url + "metrics"))
    state_options = ["--state-dir", str(agent.state_dir)]
    assert CliRunner().invoke(main, ["node", "mute", "n2", "--for", "1h", *state_options]).exit_code == 0
    agent.kill()

    result = CliRunner().invoke(main, ["incidents", "--kind", "silent", "--format", "jsonl", *state_options])
    incident = json.loads(result.output)
    page.open(agent.start().page_url)
    page.assert_query(".node.muted, .node.waiting", ["n2", "stray"])
    page.click("#incidents .text", incident["text"])
    page.assert_query("#node-name, figcaption b", ["Node n0", "humidity", "temperature"])
    assert (incident["nodes"], len(page.query(".span.selected"))) == (["n0"], 2)
    page.click("#presets button", "All")
    page.send_mouse_event("mouseMoved", page.get_chart_point(0))
    first_values = readings[0].values
    expected = [
        f"Mar 23, 00:00:00 · unchecked · {first_values[name]:g}" for name in ("humidity", "temperature")
    ]
    page.assert_query("figcaption output", expected)
    page.open("about:blank")
