"""Brokers that limit message size, QoS, retained messages or publishing."""

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.errors import InputError
from sinknode.gateway import backlog
from sinknode.mqtt import client as client_module
from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.handshake import BrokerFeatures, connect_broker
from support.agent import DATA_CLOCK_OPTIONS
from support.polling import wait_until
from support.site import compute_expected_outputs, generate_readings, get_received_outputs, publish_readings

STATUS_TOPIC = "sinknode/default/status"


@pytest.mark.parametrize("limit", ["message_size_limit 190", "max_packet_size 230"])
def test_oversized_outputs_are_logged_and_kept_until_accepted(
    start_mosquitto, connect_client, start_agent, limit
):
    broker, readings = start_mosquitto(limit), list(generate_readings(10))
    listener = connect_client(broker, "sinknode/#")
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    publish_readings(listener, readings)
    agent.wait_for_log(": too large")
    wait_until(lambda: listener.publish("sinknode/default/ping", "1") or listener.get_payloads("+/+/pong"))
    assert agent.stop() == 0
    assert "lost the connection" not in agent.read_log()
    broker.configure()
    broker.restart()
    agent.start()
    expected = {topic: set(payloads) for topic, payloads in compute_expected_outputs(readings).items()}
    wait_until(
        lambda: {topic: set(items) for topic, items in get_received_outputs(listener).items()} == expected
    )


@pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
@pytest.mark.parametrize(
    ("settings", "qos", "can_retain"),
    [
        ([], 1, True),
        (["retain_available false"], 1, False),
        (["max_qos 0"], 0, True),
        (["retain_available false", "max_qos 0"], 0, False),
    ],
)
def test_handshake_detects_the_features_of_the_broker(start_mosquitto, protocol, settings, qos, can_retain):
    handshake = connect_broker(BrokerConfig(start_mosquitto(*settings).url, protocol=protocol), "id", "will")
    handshake.client.disconnect()
    assert handshake.features[:3] == BrokerFeatures(protocol == "auto", qos, can_retain)[:3]


def test_handshake_does_not_downgrade_behind_a_proxy_without_a_broker(start_mosquitto, start_proxy):
    proxy = start_proxy(start_mosquitto())
    proxy.block()
    with pytest.raises(InputError, match=r"did not answer|cannot reach"):
        connect_broker(BrokerConfig(proxy.url), "id", "will")


def test_agent_works_without_qos_1_and_retained_messages(start_mosquitto, connect_client, start_agent):
    broker, readings = start_mosquitto("retain_available false", "max_qos 0"), list(generate_readings(30))
    listener = connect_client(broker, "sinknode/#", qos=0)
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    publish_readings(listener, readings)
    expected = compute_expected_outputs(readings)
    wait_until(lambda: get_received_outputs(listener) == expected)
    agent.kill()
    wait_until(lambda: listener.get_payloads(STATUS_TOPIC) == [b"online", b"offline"])
    assert "(MQTT 5, QoS 0 only, no retained messages)" in agent.read_log()


@pytest.fixture
def read_only_broker(start_mosquitto, tmp_path):
    """Like a LoRaWAN network server: QoS 0, and only the user `network` may publish."""
    (tmp_path / "acl").write_text("topic read #\nuser network\ntopic write #\n")
    return start_mosquitto("max_qos 0", f"acl_file {tmp_path / 'acl'}", "log_type all")


READ_ONLY_CONFIG = '[broker]\nprotocol = "3.1.1"\n'


def test_read_only_broker_is_reported(read_only_broker, run_service, caplog, monkeypatch):
    monkeypatch.setattr(backlog, "IDLE_TIMEOUT_SECONDS", 0.1)
    with run_service(read_only_broker, protocol="3.1.1"):
        wait_until(lambda: "did not come back; if the broker is read-only" in caplog.text)


def test_outputs_go_to_the_output_broker(read_only_broker, start_mosquitto, connect_client, start_agent):
    output_broker, readings = start_mosquitto(), list(generate_readings(30))
    listener = connect_client(output_broker, "#")
    config = f'output_broker = "{output_broker.url}"\n[homeassistant]\nenabled = true\n{READ_ONLY_CONFIG}'
    agent = start_agent(read_only_broker, *DATA_CLOCK_OPTIONS, config=config)
    agent_id = "from sinknode-default"
    network = connect_client(read_only_broker, username="network", qos=0)
    publish_readings(network, readings[:50])
    wait_until(lambda: get_received_outputs(listener))
    output_broker.stop()
    publish_readings(network, readings[50:])
    output_broker.start()
    expected = compute_expected_outputs(readings)
    wait_until(lambda: get_received_outputs(listener) == expected)
    assert f"SUBSCRIBE {agent_id}" in read_only_broker.read_log()
    assert f"PUBLISH {agent_id}" not in read_only_broker.read_log()

    read_only_broker.stop()
    wait_until(lambda: listener.get_payloads(STATUS_TOPIC)[-2:] == [b"online", b"offline"])
    config_count = len(listener.get_payloads("homeassistant/device/#"))
    listener.publish("homeassistant/status", "online")
    wait_until(lambda: len(listener.get_payloads("homeassistant/device/#")) > config_count)
    assert agent.stop() == 0


def test_check_reports_whether_publishing_works(read_only_broker, start_mosquitto, tmp_path, monkeypatch):
    def run_check(config):
        (tmp_path / "config.toml").write_text(config)
        options = ["--config", str(tmp_path / "config.toml"), "--broker", read_only_broker.url]
        return CliRunner().invoke(main, ["check", *options])

    output_broker = start_mosquitto("retain_available false")
    result = run_check(f'output_broker = "{output_broker.url}"\n{READ_ONLY_CONFIG}')
    assert result.exit_code == 0
    assert f"outputs: {output_broker.url} accepts messages" in result.output
    assert "no retained messages" in result.output
    monkeypatch.setattr(client_module, "RESPONSE_TIMEOUT_SECONDS", 2)
    result = run_check(READ_ONLY_CONFIG)
    assert result.exit_code == 1
    assert f"cannot publish to {read_only_broker.url}" in result.output
    assert "[output_broker]" in result.output
