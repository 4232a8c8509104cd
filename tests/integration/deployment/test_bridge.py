"""The shipped Mosquitto bridge config."""

from contextlib import closing
from pathlib import Path

from support.agent import DATA_CLOCK_OPTIONS
from support.polling import wait_until
from support.site import (
    compute_expected_outputs,
    generate_readings,
    get_received_outputs,
    has_received_last_outputs,
    publish_readings,
)
from support.tcp_proxy import TcpProxy

SYSTEMD = Path(__file__).parents[3] / "systemd"


def read_bridge_config(site, upstream_port, *, include_values):
    """Return the lines of the shipped gateway and bridge configs, without TLS."""
    text = "".join((SYSTEMD / f"mosquitto-{name}.conf").read_text() for name in ("gateway", "bridge"))
    text = text.replace("upstream.example.org:8883", f"127.0.0.1:{upstream_port}").replace("SITE", site)
    if include_values:
        text = text.replace("#topic", "topic")
    return [line for line in text.splitlines() if line and not line.startswith(("#", "bridge_cafile"))]


def test_default_bridge_forwards_incidents_and_status_but_no_readings(start_mosquitto, connect_client):
    upstream = start_mosquitto()
    subscriber = connect_client(upstream, "#")
    publisher = connect_client(
        start_mosquitto(*read_bridge_config("north", upstream.port, include_values=False))
    )
    wait_until(lambda: b"1" in subscriber.get_payloads("sinknode/north/link"))
    publisher.publish("sensors/a", "1")
    for topic in ("clean/a", "late/a", "alerts", "events", "incidents", "status"):
        publisher.publish(f"sinknode/north/{topic}", "1")
    wait_until(lambda: subscriber.get_payloads("sinknode/north/status"))
    expected = {f"sinknode/north/{topic}" for topic in ("link", "alerts", "events", "incidents", "status")}
    assert {message.topic for message in subscriber.received} == expected


def test_bridge_with_values_loses_nothing_across_link_outage(
    start_mosquitto, connect_client, start_agent, cleanup
):
    upstream = start_mosquitto()
    subscriber, proxy = (
        connect_client(upstream, "sinknode/#"),
        cleanup.enter_context(closing(TcpProxy(upstream))),
    )
    sites = {}
    for seed, site in enumerate(["north", "south"]):
        broker = start_mosquitto(*read_bridge_config(site, proxy.port, include_values=True))
        start_agent(broker, *DATA_CLOCK_OPTIONS, site=site)
        readings = list(generate_readings(170, 8, seed=seed))
        sites[site] = (
            connect_client(broker, "sinknode/#"),
            readings,
            compute_expected_outputs(readings, site=site),
        )

    for site, (client, readings, _) in sites.items():
        publish_readings(client, readings[:100])
        wait_until(lambda site=site: subscriber.get_payloads(f"sinknode/{site}/clean/#"))
    proxy.block()
    wait_until(lambda: subscriber.get_payloads("sinknode/+/link")[-2:] == [b"0", b"0"])
    expected = {}
    for client, readings, outputs in sites.values():
        publish_readings(client, readings[100:])
        wait_until(lambda client=client, outputs=outputs: has_received_last_outputs(client, outputs))
        expected |= outputs
    assert not has_received_last_outputs(subscriber, expected)
    proxy.unblock()
    wait_until(lambda: has_received_last_outputs(subscriber, expected))
    assert get_received_outputs(subscriber) == expected
