"""Publishes the demo's trace, and prints the agent's incidents as they arrive."""

import math

import click
import msgspec
from paho.mqtt.client import Client, MQTTMessage

from sinknode.mqtt.client import subscribe_filters
from sinknode.outputs.topics import Topics
from sinknode.records import IncidentMessage
from sinknode_sim.demo.environment import SITE
from sinknode_sim.demo.report import DemoReport, format_local_time
from sinknode_sim.demo.scenario import DemoScenario
from sinknode_sim.replay.channel import LossyChannel
from sinknode_sim.replay.publisher import ReplayPublisher

DEFAULT_DURATION_SECONDS = 45
ALERT_COLORS = {"warning": "yellow", "critical": "red"}


def play_scenario(client: Client, scenario: DemoScenario, speed: float | None, seed: int) -> DemoReport:
    """Publish the warm-up at full speed and the rest at `speed`. Return the report on the agent's outputs."""
    report, site, warmup_end = DemoReport(scenario), scenario.trace.healthy, scenario.warmup_end
    _subscribe_outputs(client, report, warmup_end)
    channel = LossyChannel(
        scenario.build_channel_config(), seed, lambda _, reading: report.record_loss(reading)
    )
    packets = list(channel.transmit_readings(scenario.trace))
    speed = speed or (site.get_slot_time(site.slot_count) - warmup_end) / DEFAULT_DURATION_SECONDS

    publisher = ReplayPublisher(client)
    publisher.discover_agents()
    click.echo(
        f"The agent learns from {(warmup_end - site.start) / 3600:.3g} hours without injections ... ",
        nl=False,
    )
    publisher.send_packets(packet for packet in packets if packet.arrival_time < warmup_end)
    publisher.wait_for_consumers()
    click.echo(report.format_warmup_summary())
    speed_text = "full speed" if speed == math.inf else f"{speed:,.0f} times real time"
    click.secho(f"\nIncidents as they arrive over MQTT, at {speed_text}", bold=True)
    publisher.send_packets((packet for packet in packets if packet.arrival_time >= warmup_end), speed)
    publisher.wait_for_consumers()
    return report


def _subscribe_outputs(client: Client, report: DemoReport, warmup_end: float) -> None:
    def on_incident(_client: Client, _data: object, received: MQTTMessage) -> None:
        message = msgspec.json.decode(received.payload, type=IncidentMessage)
        is_new = report.record_message(message)
        is_end_of_alert = message.state == "closed" and message.severity != "info"
        if (is_new or is_end_of_alert) and message.time.timestamp() > warmup_end:
            click.echo(_format_message(message))

    def on_clean(_client: Client, _data: object, received: MQTTMessage) -> None:
        report.record_clean_payload(received.payload)

    topics = Topics(SITE)
    callbacks = {topics.events: on_incident, f"{topics.base}/clean/#": on_clean}
    for topic_filter, callback in callbacks.items():
        client.message_callback_add(topic_filter, callback)
    subscribe_filters(client, list(callbacks))


def _format_message(message: IncidentMessage) -> str:
    """Return a line in which a new alert is coloured, and a routine event is dimmed."""
    time = format_local_time(message.time.timestamp())
    if message.severity == "info":
        return click.style(f"  {time}  routine  {message.text}", dim=True)
    if message.state == "closed":
        return f"  {time}  over     {message.text}"
    return click.style(f"  {time}  ALERT    {message.text}", fg=ALERT_COLORS[message.severity], bold=True)
