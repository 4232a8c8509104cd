"""Brokers that are absent, or refuse a protocol version, a subscription or a publish."""

import socket
import threading
import time
from contextlib import closing
from types import SimpleNamespace

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from sinknode.mqtt import connection as connection_module
from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.client import open_client
from sinknode.mqtt.poller import Poller
from sinknode.telemetry import Telemetry
from support.agent import DATA_CLOCK_OPTIONS
from support.polling import wait_until
from support.site import (
    compute_expected_outputs,
    generate_readings,
    get_received_outputs,
    has_received_last_outputs,
    publish_readings,
)


def test_agent_resubscribes_to_late_broker_without_persistence(start_mosquitto, connect_client, start_agent):
    broker, readings = start_mosquitto("persistence false"), list(generate_readings(10))
    broker.stop()
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS, wait=False)
    agent.wait_for_log("cannot reach")
    broker.start()
    agent.wait_for_log("subscribed to")
    broker.restart()
    agent.wait_for_log("subscribed to", count=2)
    listener, expected = connect_client(broker, "sinknode/#"), compute_expected_outputs(readings)
    publish_readings(listener, readings)
    wait_until(lambda: has_received_last_outputs(listener, expected))
    assert get_received_outputs(listener) == expected


def test_broker_without_mqtt_5_falls_back_to_3_1_1(start_agent):
    from sinknode_sim.demo.broker import run_embedded_broker

    with run_embedded_broker(port=0) as port:
        agent = start_agent(SimpleNamespace(url=f"mqtt://127.0.0.1:{port}"))
        assert f"{port} (MQTT 3.1.1)\n" in agent.read_log()
        assert agent.stop() == 0


def test_rejected_outputs_are_kept_until_accepted(start_mosquitto, connect_client, start_agent, tmp_path):
    acl_file = tmp_path / "acl"
    acl_file.write_text("topic readwrite #\ntopic deny sinknode/default/clean/n0\n")
    broker, readings = start_mosquitto(f"acl_file {acl_file}"), list(generate_readings(10))
    listener, expected = connect_client(broker, "sinknode/#"), compute_expected_outputs(readings)
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    publish_readings(listener, readings)
    allowed = {topic: payloads for topic, payloads in expected.items() if not topic.endswith("n0")}
    wait_until(lambda: get_received_outputs(listener) == allowed)
    agent.wait_for_log("refused an output on sinknode/default/clean/n0: not authorized")
    assert agent.stop() == 0
    broker.configure()
    broker.restart()
    agent.start()
    wait_until(lambda: get_received_outputs(listener) == expected)


def test_rejected_subscription_is_logged_and_retried(monkeypatch, caplog):
    """Mosquitto's ACL files never refuse a subscription, so this test uses a scripted broker."""

    def refuse_once(server):
        with server.accept()[0] as connection:
            connection.recv(999)
            connection.sendall(b"\x20\x02\x00\x00")
            for reason_code in (b"\x80", b"\x01"):
                connection.sendall(b"\x90\x03" + connection.recv(999)[2:4] + reason_code)
            connection.recv(999)

    monkeypatch.setattr(connection_module, "RESUBSCRIBE_DELAY_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse_once, args=[server], daemon=True).start()
        broker = BrokerConfig(f"mqtt://127.0.0.1:{server.getsockname()[1]}", protocol="3.1.1")
        poller = Poller()
        client = connection_module.MqttConnection(broker, "test", "status", poller.wake, Telemetry())
        client.filters = ["a/#"]
        wait_until(lambda: poller.poll_connections([client], 0) or client.granted_filters)
        client.disconnect()
        poller.close()
    assert "refused the subscription to a/#" in caplog.text


def test_unparsable_properties_do_not_block_other_messages(start_mosquitto, connect_client, start_agent):
    broker, readings = start_mosquitto(), list(generate_readings(10))
    listener, expected = connect_client(broker, "sinknode/#"), compute_expected_outputs(readings)
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("saved with", "\ufeffa byte order mark")
    with open_client(BrokerConfig(broker.url, protocol="5")) as sender:
        sender.publish("sensors/a", b"{", qos=1, properties=properties).wait_for_publish(60)
    publish_readings(listener, readings)
    wait_until(lambda: get_received_outputs(listener) == expected)
    assert "lost the connection" not in agent.read_log()


def test_source_removed_from_config_is_unsubscribed(start_mosquitto, connect_client, start_agent):
    broker = start_mosquitto()
    agent = start_agent(broker, config='sources = ["tasmota"]')
    agent.stop()
    agent.config.write_text("")
    agent.start()
    sender = connect_client(broker)
    sender.publish("tele/boiler/SENSOR", {"t": 1})
    sender.publish("sensors/a", b"{")
    agent.wait_for_log("sensors/a")
    assert "tele/" not in agent.read_log()


def test_backlog_of_large_messages_is_read_in_bounded_batches(start_mosquitto, connect_client, cleanup):
    broker, poller, batch_sizes = start_mosquitto(), cleanup.enter_context(closing(Poller())), []
    connection = connection_module.MqttConnection(
        BrokerConfig(broker.url), "id", None, poller.wake, Telemetry()
    )
    cleanup.callback(connection.disconnect)
    connection.filters = ["large"]
    wait_until(lambda: poller.poll_connections([connection], 0) or connection.granted_filters)
    sender = connect_client(broker)
    for _ in range(30):
        sender.publish("large", bytes(100_000))

    def read_batch():
        poller.poll_connections([connection], time.monotonic() + 1)
        batch_sizes.append(len(connection.pop_messages()))

    wait_until(lambda: read_batch() or sum(batch_sizes) >= 30, interval=0)
    assert max(batch_sizes) <= 3
