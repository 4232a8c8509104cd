"""Sources through a real broker and the real agent."""

import json
import time
from datetime import UTC, datetime

from click.testing import CliRunner

from sinknode.cli import main
from sinknode.records import Reading
from sinknode.sources.config import get_preset_names
from sinknode.traces.reader import read_trace
from support.polling import wait_until
from support.source_cases import read_case_steps


def shift_to_present(payload):
    """Return `payload` with the examples' timestamp, in each format, replaced by the current time."""
    now = int(time.time())
    iso = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    return payload.replace(b"1798880400", b"%d" % now).replace(b"2027-01-02T09:00:00", iso.encode())


def test_readings_of_every_preset_are_output_unchanged(broker, connect_client, start_agent):
    mqtt_client = connect_client(broker, "sinknode/+/clean/#")
    start_agent(broker, "--period", "1s", config=f"sources = {json.dumps(get_preset_names())}")
    examples = [read_case_steps(preset)[0] for preset in get_preset_names()]
    expected = {
        (node, quantity, value)
        for step in examples
        for _, node, values in step.expected[:1]
        for quantity, value in values.items()
        if value is not None
    }

    def publish_and_check():
        for step in examples:
            mqtt_client.publish(step.topic, shift_to_present(step.payload))
        return expected <= {
            (item["node"], *value)
            for item in mqtt_client.get_json_payloads("#")
            for value in item["values"].items()
        }

    wait_until(publish_and_check, timeout=180, interval=0.5)
    assert {item["node"] for item in mqtt_client.get_json_payloads("#")} == {node for node, _, _ in expected}


def test_retained_message_is_dropped_and_logged(broker, connect_client, start_agent):
    mqtt_client = connect_client(broker, "sinknode/+/clean/#", "sinknode/+/late/#")
    mqtt_client.publish("zigbee2mqtt/dead", {"temperature": 4}, retain=True)
    agent = start_agent(broker, "--period", "0.5s", config='sources = ["zigbee2mqtt", "chirpstack"]')
    no_codec = read_case_steps("chirpstack")[1]
    mqtt_client.publish(no_codec.topic, no_codec.payload)
    mqtt_client.publish("zigbee2mqtt/alive", {"temperature": 5}, retain=True)
    wait_until(lambda: mqtt_client.get_json_payloads("#"))
    agent.wait_for_log("'zigbee2mqtt/dead': a retained message with no time of its own")
    agent.wait_for_log("the device has a codec")
    assert {item["node"] for item in mqtt_client.get_json_payloads("#")} == {"alive"}


def test_dump_round_trips_names(broker, connect_client, start_agent, tmp_path):
    nodes, values = (
        ["007", "=A1", "'=A1", 'a;"b",c', "barn/Küche"],
        {"DS18B20.Temperature": 0.1 + 0.2, "-x": 1},
    )
    config = '[sources."@home"]\ntopics = ["in/{node...}"]\ntime = ["time"]'
    agent, mqtt_client = start_agent(broker, config=config), connect_client(broker)
    sent = int(time.time())
    for node in nodes:
        mqtt_client.publish(f"in/{node}", {"time": sent, **values})

    def is_dump_complete():
        CliRunner().invoke(main, ["dump", "--state-dir", agent.state_dir, "--out", tmp_path / "dump.csv"])
        return (tmp_path / "dump.csv").read_text().count("\n") > len(nodes) * len(values)

    wait_until(is_dump_complete)
    assert list(read_trace(tmp_path / "dump.csv")) == [
        Reading(sent, node, values, "@home") for node in sorted(nodes)
    ]
