"""The agent end to end: a process, a broker and topics."""

import csv
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path

import psutil
import pytest

from sinknode.times import format_iso_time
from support.agent import DATA_CLOCK_OPTIONS, SINKNODE_COMMAND
from support.polling import wait_until
from support.replay_check import compare_run_with_process
from support.site import (
    compute_expected_outputs,
    generate_readings,
    get_received_outputs,
    has_received_last_outputs,
    publish_readings,
)
from support.stored_state import extract_store


def run_dump(agent):
    command = [*SINKNODE_COMMAND, "dump", "--state-dir", agent.state_dir]
    return subprocess.run(command, capture_output=True, check=True).stdout


def test_replay_through_broker_equals_process(broker, tmp_path):
    trace = tmp_path / "trace.csv"
    rows = [
        (format_iso_time(reading.time), reading.node, *reading.values.values())
        for reading in generate_readings(190)
    ]
    with trace.open("w") as file:
        csv.writer(file).writerows([("time", "node", "temperature", "humidity"), *rows])
    (values, messages), from_file = compare_run_with_process(trace, broker, tmp_path)
    assert len(values) > 1700
    assert messages
    assert (values, messages) == from_file


def test_slots_close_when_nothing_arrives(broker, connect_client, start_agent):
    listener = connect_client(broker, "sinknode/default/clean/#")
    start_agent(broker, "--period", "1s", "--lag", "0")
    wait_until(lambda: listener.publish("sensors/a/level", "1.5") or listener.received, interval=0.3)

    def get_qualities():
        return {
            payload["quality"]["level"] for payload in listener.get_json_payloads("sinknode/default/clean/a")
        }

    wait_until(lambda: get_qualities() & {"filled", "missing"})
    assert listener.get_json_payloads("sinknode/default/clean/a")[0]["values"] == {"level": 1.5}


@pytest.mark.parametrize(
    ("signal_number", "exit_code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_status_is_retained_and_follows_the_agent(
    start_mosquitto, connect_client, start_agent, signal_number, exit_code
):
    broker = start_mosquitto()
    agent = start_agent(broker)
    listener = connect_client(broker, "sinknode/default/status")
    wait_until(lambda: listener.received)
    agent.process.send_signal(signal_number)
    assert agent.process.wait(60) == exit_code
    wait_until(lambda: listener.get_payloads("#") == [b"online", b"offline"])
    late_subscriber = connect_client(broker, "sinknode/default/status")
    assert wait_until(lambda: late_subscriber.received) == [("sinknode/default/status", b"offline", True)]


def test_open_incidents_are_retained_and_survive_sigkill(start_mosquitto, connect_client, start_agent):
    broker, readings = start_mosquitto(), list(generate_readings(150))
    listener = connect_client(broker, "sinknode/#")
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    publish_readings(listener, readings)
    expected = compute_expected_outputs(readings)
    wait_until(lambda: has_received_last_outputs(listener, expected))
    agent.kill()
    listener.publish("sinknode/default/incidents", b"", retain=True)
    agent.start()
    late_subscriber = connect_client(broker, "sinknode/default/incidents")
    [silent] = [
        payload
        for payload in wait_until(lambda: late_subscriber.get_json_payloads("#"))[-1]
        if payload["kind"] == "silent"
    ]
    assert silent["nodes"] == ["n0"]
    assert silent["id"] in {
        payload["id"] for payload in listener.get_json_payloads("sinknode/default/events")
    }


def test_bad_payloads_are_acknowledged_counted_and_logged_once(start_mosquitto, connect_client, start_agent):
    broker, readings = start_mosquitto(), list(generate_readings(10))
    listener = connect_client(broker, "sinknode/#")
    agent = start_agent(
        broker, *DATA_CLOCK_OPTIONS, "--listen", "127.0.0.1:0", config='[broker]\nprotocol = "3.1.1"'
    )
    # More than the broker will leave unacknowledged.
    for _ in range(100):
        listener.publish("sensors/a", b'{"x\nWARNING forged\xff', wait=False)
    publish_readings(listener, readings)
    expected = compute_expected_outputs(readings)
    wait_until(lambda: has_received_last_outputs(listener, expected))
    assert get_received_outputs(listener) == expected
    assert agent.read_log().count("dropped") == 1
    assert "\nWARNING forged" not in agent.read_log()
    with urllib.request.urlopen(agent.page_url + "metrics") as metrics:
        lines = metrics.read().decode().splitlines()
    assert 'sinknode_dropped_total{cause="malformed"} 100.0' in lines
    assert f"sinknode_messages_received_total {100.0 + len(readings)}" in lines
    assert f"sinknode_readings_received_total {float(len(readings))}" in lines


def test_retained_undated_value_is_dropped(start_mosquitto, connect_client, start_agent):
    broker = start_mosquitto()
    connect_client(broker).publish("sensors/dead/temperature", "21", retain=True)
    agent = start_agent(broker)
    agent.wait_for_log("dropped (retained")
    agent.stop()
    assert run_dump(agent) == b"time,node,quantity,value,source\n"


def test_names_stay_one_level_and_own_output_is_never_read(start_mosquitto, connect_client, start_agent):
    broker = start_mosquitto()
    listener = connect_client(broker, "#")
    config = """
        [sources.everything]
        topics = ["#"]
        node = "node"
        time = "time"
        [homeassistant]
        enabled = true
    """
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS, config=config)
    for reading in generate_readings(10, nodes=2):
        listener.publish(
            "in", {"time": format_iso_time(reading.time), "node": f"={reading.node}/#+", "t": 1.0}
        )
    wait_until(lambda: len(listener.get_payloads("sinknode/default/clean/=n0%2F%23%2B")) >= 6)
    wait_until(lambda: listener.get_payloads("homeassistant/device/+/config"))
    agent.stop()
    assert "dropped" not in agent.read_log()
    rows = list(csv.DictReader(run_dump(agent).decode().splitlines()))
    assert {(row["node"], row["quantity"]) for row in rows} == {("'=n0/#+", "t"), ("'=n1/#+", "t")}


def test_discovery_config_is_republished_on_birth_message(broker, connect_client, start_agent):
    listener = connect_client(broker, "homeassistant/device/#")
    start_agent(broker, config="[homeassistant]\nenabled = true")
    first = wait_until(lambda: listener.get_payloads("#"))[0]
    listener.publish("homeassistant/status", "online")
    wait_until(lambda: listener.get_payloads("#") == [first, first])


def test_agent_connects_only_to_its_broker(start_mosquitto, connect_client, start_agent):
    broker, readings = start_mosquitto(), list(generate_readings(60))
    listener, expected = connect_client(broker, "sinknode/#"), compute_expected_outputs(readings)
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    publish_readings(listener, readings)
    wait_until(lambda: has_received_last_outputs(listener, expected))
    assert [connection.raddr for connection in psutil.Process(agent.process.pid).net_connections()] == [
        ("127.0.0.1", broker.port)
    ]


def test_occupied_page_port_does_not_stop_the_agent(broker, start_agent):
    with socket.create_server(("127.0.0.1", 0)) as occupied:
        agent = start_agent(broker, "--listen", f"127.0.0.1:{occupied.getsockname()[1]}")
    assert "without the status page" in agent.read_log()


def test_systemd_notifications_are_sent_without_a_broker(start_mosquitto, start_agent, tmp_path_factory):
    broker = start_mosquitto()
    broker.stop()
    address = str(Path(tmp_path_factory.mktemp("sd"), "notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address)
        systemd.settimeout(60)
        agent = start_agent(broker, env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "400000"}, wait=False)
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        assert agent.stop() == 0
        assert b"STOPPING=1" in iter(lambda: systemd.recv(99), b"")


def test_invalid_config_exits_with_ex_config(broker, start_agent):
    agent = start_agent(broker, config="nonsense = 1", wait=False)
    assert agent.process.wait(60) == 78


def test_warm_up_after_an_upgrade_feeds_the_watchdog(broker, start_agent, tmp_path_factory):
    state_directory = tmp_path_factory.mktemp("old")
    extract_store("format-1-populated", state_directory)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(state_directory / "notify"))
        systemd.settimeout(60)
        env = {"NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "4000"}
        agent = start_agent(broker, *DATA_CLOCK_OPTIONS, "--state-dir", state_directory, env=env, wait=False)
        states = list(iter(lambda: systemd.recv(99), b"READY=1"))
    assert b"EXTEND_TIMEOUT_USEC=120000000" in states
    assert states.count(b"WATCHDOG=1") > 1
    agent.wait_for_log("subscribed to")
    assert "rebuilding its state" in agent.read_log()
    assert agent.stop() == 0
    assert "rebuilding its state" not in agent.start().read_log()
