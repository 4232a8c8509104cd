"""The example flow in docs/integrations.md, run by a real Node-RED."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.agent import DATA_CLOCK_OPTIONS
from support.polling import wait_until
from support.site import compute_expected_outputs, generate_readings, publish_readings

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "integrations.md"


def read_lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


@pytest.mark.skipif(not shutil.which("node-red"), reason="Node-RED is not installed")
def test_documented_flow_receives_values_and_incidents(
    broker, connect_client, start_agent, tmp_path, cleanup
):
    [flow] = re.findall(r"```json\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)
    (tmp_path / "flows.json").write_text(flow.replace('"1883"', f'"{broker.port}"'))
    # With neither an editor nor HTTP nodes, Node-RED listens on no port.
    (tmp_path / "settings.js").write_text("module.exports = {httpAdminRoot: false, httpNodeRoot: false};")
    command = ["node-red", "--no-telemetry", "--userDir", tmp_path, "flows.json"]
    node_red = cleanup.enter_context(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL))
    cleanup.callback(node_red.kill)
    client, alerts, values = connect_client(broker), tmp_path / "alerts.log", tmp_path / "values.jsonl"

    # Repeated until the flow has subscribed, and once more: the flow must still log it once.
    probe = {"id": "probe", "state": "open", "time": "now", "kind": "event", "text": "probe"}
    wait_until(lambda: client.publish("sinknode/other/events", probe) or read_lines(alerts), interval=0.5)
    client.publish("sinknode/other/events", probe)

    readings = list(generate_readings(180, nodes=3))
    sent = {
        topic: list(map(json.loads, payloads))
        for topic, payloads in compute_expected_outputs(readings).items()
    }
    opened = [item for item in sent.pop("sinknode/default/events") if item["state"] == "open"]
    expected = {
        (item["time"], item["node"], quantity, value, item["quality"][quantity])
        for topic, payloads in sent.items()
        if "/clean/" in topic
        for item in payloads
        for quantity, value in item["values"].items()
        if value is not None
    }
    start_agent(broker, *DATA_CLOCK_OPTIONS)
    publish_readings(client, readings)

    wait_until(lambda: len(read_lines(values)) >= len(expected) and len(read_lines(alerts)) > len(opened))
    assert {tuple(json.loads(line).values()) for line in read_lines(values)} == expected
    assert read_lines(alerts) == [
        "now event: probe",
        *(f"{item['time']} {item['kind']}: {item['text']}" for item in opened),
    ]
    assert any(" silent: " in line for line in read_lines(alerts))
