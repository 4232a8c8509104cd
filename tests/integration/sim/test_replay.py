import json
import signal
import subprocess
import time
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.records import Reading
from sinknode.times import format_iso_time
from sinknode_sim.replay import publisher
from support.agent import SINKNODE_COMMAND
from support.polling import wait_until
from support.site import (
    START,
    compute_expected_outputs,
    generate_readings,
    get_received_outputs,
    has_received_last_outputs,
    to_mqtt,
)
from support.synthetic_lab import generate_lab_site


def write_trace(path, readings):
    rows = [
        f"{format_iso_time(reading.time)},{reading.node},{quantity},{value}"
        for reading in readings
        for quantity, value in reading.values.items()
    ]
    path.write_text("\n".join(["time,node,quantity,value", *rows]))
    return path


def run_replay(trace, broker, *options):
    return CliRunner().invoke(main, ["replay", *map(str, [trace, "--broker", broker.url, *options])])


def wait_for_packets(result, subscriber):
    assert result.exit_code == 0, result.output
    count = int(result.stdout.split()[1].replace(",", ""))
    wait_until(lambda: len(subscriber.received) >= count)
    return [
        (topic.removeprefix("sensors/"), json.loads(payload)) for topic, payload, _ in subscriber.received
    ]


def test_replay_publishes_trace_in_time_order(broker, connect_client, tmp_path):
    readings, subscriber = list(generate_readings(20)), connect_client(broker, "sensors/#")
    result = run_replay(write_trace(tmp_path / "t.csv", readings[::-1]), broker, "--speed", "max")
    received = wait_for_packets(result, subscriber)
    assert received == [(reading.node, json.loads(to_mqtt(reading)[1])) for reading in readings]
    assert "Mosquitto queues 1,000" in result.stderr


def test_replay_keeps_intervals_and_escapes_node_names(broker, connect_client, tmp_path):
    trace = write_trace(tmp_path / "t.csv", [Reading(1e9 + 30 * i, "a/+#", {"t": i}) for i in range(3)])
    subscriber, started = connect_client(broker, "sensors/+"), time.monotonic()
    received = wait_for_packets(run_replay(trace, broker, "--speed", 100, "--untimed"), subscriber)
    assert time.monotonic() - started >= 0.6
    assert received == [("a%2F%2B%23", {"t": i}) for i in range(3)]


def test_truth_file_lists_every_difference_from_trace(broker, connect_client, tmp_path):
    site = generate_lab_site(np.random.default_rng(1), 600, 4)
    jitter = np.random.default_rng(2).uniform
    readings = [
        Reading(round(reading.time + jitter(0, 29), 2), reading.node, reading.values | {"count": 1.0})
        for reading in site.iter_readings()
    ]
    trace, subscriber = write_trace(tmp_path / "t.csv", readings), connect_client(broker, "sensors/#")
    options = ["--speed", "max", "--loss", 0.1, "--late", 0.05, "--duplicates", 0.05, "--outages", 1]
    options += ["--faults", 2, "--events", 1, "--period", "30s", "--truth"]
    received = wait_for_packets(run_replay(trace, broker, *options, tmp_path / "truth.jsonl"), subscriber)
    truth = [json.loads(line) for line in (tmp_path / "truth.jsonl").read_text().splitlines()]
    kinds = Counter(line["kind"] for line in truth)
    assert (kinds["fault"], kinds["event"], kinds["outage"]) == (2, 1, 1)

    original = {(reading.node, format_iso_time(reading.time)): reading.values for reading in readings}
    copies = Counter(original.keys())
    for line in truth[4:]:
        copies[line["node"], line["time"]] += {"lost": -1, "late": 0, "duplicate": 1}[line["kind"]]
    assert Counter((node, payload["time"]) for node, payload in received) == copies

    changed = [
        (node, quantity, payload["time"])
        for node, payload in received
        for quantity, value in original[node, payload["time"]].items()
        if payload[quantity] != value
    ]

    def is_explained_by(line, node, quantity, timestamp):
        # An event goes on decaying after its end.
        during = line["start"][:19] <= timestamp[:19] and (
            line["kind"] == "event" or timestamp[:19] < line["end"][:19]
        )
        return during and node in line["nodes"] and quantity in line["quantities"]

    assert all(any(is_explained_by(line, *change) for line in truth[:3]) for change in changed)
    assert all(any(is_explained_by(line, *change) for change in changed) for line in truth[:3])
    assert "count" not in {quantity for _, quantity, _ in changed}

    run_replay(trace, broker, *options, tmp_path / "again.jsonl")
    assert (tmp_path / "again.jsonl").read_text() == (tmp_path / "truth.jsonl").read_text()


def test_replay_reports_injections_that_do_not_fit(broker, tmp_path):
    readings = generate_lab_site(np.random.default_rng(1), 250, 2).iter_readings()
    result = run_replay(
        write_trace(tmp_path / "trace.csv", readings), broker, "--faults", 50, "--speed", "max"
    )
    assert "of 50 injections fit into the trace" in result.stderr


def test_keyboard_interrupt_keeps_partial_truth_file(broker, tmp_path, monkeypatch):
    def send_until_interrupt(_publisher, packets, _speed):
        next(packet for packet in packets if packet.reading.time > START + 300)
        raise KeyboardInterrupt

    monkeypatch.setattr(publisher.ReplayPublisher, "send_packets", send_until_interrupt)
    trace, truth = write_trace(tmp_path / "t.csv", generate_readings(100)), tmp_path / "truth.jsonl"
    result = run_replay(trace, broker, "--loss", 0.5, "--truth", truth)
    assert result.exit_code == 1
    assert f"({len(truth.read_text().splitlines())} lost)" in result.stdout


def test_flow_control_loses_nothing_while_agent_is_paused(
    start_mosquitto, connect_client, start_agent, tmp_path, cleanup
):
    broker = start_mosquitto("max_queued_messages 1000")
    readings = list(generate_readings(150, nodes=25))
    expected = compute_expected_outputs(readings)
    config = '[broker]\nprotocol = "3.1.1"'
    agent = start_agent(broker, "--clock", "data", "--period", "30s", config=config)
    subscriber = connect_client(broker, "sinknode/#")
    wait_until(lambda: subscriber.get_payloads("sinknode/+/status"))
    command = [*SINKNODE_COMMAND, "replay", write_trace(tmp_path / "t.csv", readings), "--broker", broker.url]
    replay_process = cleanup.enter_context(subprocess.Popen([*command, "--speed", "max"]))
    cleanup.callback(replay_process.kill)

    wait_until(lambda: subscriber.get_payloads("sinknode/+/pong"), interval=0.002)
    agent.process.send_signal(signal.SIGSTOP)
    # A repeated ping shows that the replay is waiting.
    wait_until(
        lambda: (
            (pings := subscriber.get_payloads("sinknode/+/ping"))[-3:] == pings[-1:] * 3
            or replay_process.poll() is not None
        )
    )
    assert replay_process.poll() is None
    agent.process.send_signal(signal.SIGCONT)

    assert replay_process.wait(120) == 0
    wait_until(lambda: has_received_last_outputs(subscriber, expected))
    assert get_received_outputs(subscriber) == expected


def test_unresponsive_agent_stops_replay_with_error(broker, connect_client, tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "TIMEOUT_SECONDS", 1.0)
    monkeypatch.setattr(publisher, "PING_RETRY_SECONDS", 0.1)
    discover_agents = publisher.ReplayPublisher.discover_agents

    def discover_unresponsive_agent(self):
        self._processed_counts["barn"] = 0
        return discover_agents(self)

    monkeypatch.setattr(publisher.ReplayPublisher, "discover_agents", discover_unresponsive_agent)
    trace = write_trace(tmp_path / "t.csv", generate_readings(400))
    result = run_replay(trace, broker, "--speed", "max")
    assert result.exit_code == 1
    assert "site 'barn' has not answered for 1 s, so the replay stopped after 900 packets" in result.output


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--speed", "0"], "expected a number above 0 or 'max'"),
        (["--speed", "nan"], "expected a number above 0 or 'max'"),
        (["--loss", "20"], "not in the range"),
        (["--faults", "1"], "need 240 slots; the trace has 20 of 30 s"),
        (["--truth", "t.csv"], "would overwrite t.csv"),
    ],
)
def test_invalid_option_is_rejected(broker, tmp_path, monkeypatch, options, expected_error):
    monkeypatch.chdir(tmp_path)
    result = run_replay(write_trace(tmp_path / "t.csv", generate_readings(20)), broker, *options)
    assert result.exit_code != 0
    assert expected_error in result.output
