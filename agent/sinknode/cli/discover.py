"""`sinknode discover`: listen to a broker, list its devices and print a config for them."""

import queue
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from sinknode.cli.gateway_options import broker_option, config_option
from sinknode.cli.options import DURATION
from sinknode.config import load_config
from sinknode.discovery.config_writer import format_config
from sinknode.discovery.device_summary import DeviceSummary, summarize_devices
from sinknode.discovery.source_inference import CapturedMessage, SourceTables, infer_sources
from sinknode.errors import InputError
from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.client import open_client, subscribe_filters
from sinknode.sources.config import build_source_settings, get_base_source_name, load_sources
from sinknode.sources.parsers.record import MAX_PAYLOAD_BYTES

MAX_MESSAGE_COUNT = 50_000
MAX_CAPTURE_BYTES = 32 * 2**20
_QUANTITIES_COLUMN_WIDTH = 70


@click.command(name="discover")
@broker_option
@config_option
@click.option(
    "--for", "duration", type=DURATION, default="60s", show_default=True, help="How long to listen."
)
def discover_sources(broker: str | None, config_path: Path | None, duration: float) -> None:
    """Listen to a broker, list the devices found, and print a config that reads them.

    The list goes to standard error, so `sinknode discover > sinknode.toml` saves the config.
    Nothing is published. --config supplies the login and TLS settings.
    """
    broker_config = load_config(config_path, broker=broker).broker
    messages = _capture_messages(broker_config, duration)
    tables = infer_sources(messages)
    if not tables:
        reason = (
            f"none of {len(messages):,} messages had a reading" if messages else "no message was received"
        )
        raise InputError(f"{reason}. Many sensors report only every 5 minutes: try --for 10m")
    _print_summary(tables, messages)
    broker_settings = {
        key: str(value.absolute()) if isinstance(value, Path) else value
        for key, value in msgspec.structs.asdict(broker_config).items()
        if value != getattr(BrokerConfig(), key) or key == "url"
    }
    click.echo(format_config(broker_settings, tables), nl=False)


def _capture_messages(broker: BrokerConfig, duration: float) -> list[CapturedMessage]:
    message_queue: queue.SimpleQueue[CapturedMessage] = queue.SimpleQueue()
    messages: list[CapturedMessage] = []
    byte_count = 0
    with open_client(broker) as client:
        # One byte over the limit is enough to have the payload rejected.
        client.on_message = lambda _client, _data, message: message_queue.put(
            CapturedMessage(
                message.topic, bytes(message.payload[: MAX_PAYLOAD_BYTES + 1]), message.retain, time.time()
            )
        )
        subscribe_filters(client, ["#"])
        deadline = time.monotonic() + duration
        with suppress(KeyboardInterrupt, queue.Empty):
            click.echo(f"Listening to {broker.address} for {duration:g} s. Ctrl-C ends it early.", err=True)
            while len(messages) < MAX_MESSAGE_COUNT and byte_count < MAX_CAPTURE_BYTES:
                messages.append(message_queue.get(timeout=max(0, deadline - time.monotonic())))
                byte_count += len(messages[-1].topic) + len(messages[-1].payload)
    return messages


def _print_summary(tables: SourceTables, messages: list[CapturedMessage]) -> None:
    sources = load_sources(tables)
    summary, settings = summarize_devices(sources, messages), build_source_settings(sources)
    rows = [("source", "format", "node", "cadence", "quantities")]
    for (name, node), device in sorted(summary.devices.items()):
        quantities = textwrap.shorten(
            ", ".join(sorted(device.times)), _QUANTITIES_COLUMN_WIDTH, placeholder=" ..."
        )
        base_name, cadence = get_base_source_name(name), _describe_cadence(device, settings[name].on_change)
        rows.append((base_name, sources[base_name].format, node, cadence, quantities))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["", *("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows), ""]
    for cause, count in summary.error_counts.most_common():
        lines.append(f"{cause} in {count:,} of {len(messages):,} messages, such as {summary.reasons[cause]}")
    click.echo("\n".join(lines), err=True)


def _describe_cadence(device: DeviceSummary, on_change: bool) -> str:
    if not device.get_report_times():
        return "retained only"
    if on_change:
        return "on change"
    interval = device.get_median_interval()
    if interval is None:
        return "one report"
    return f"every {interval:.0f} s" if interval >= 10 else f"every {interval:.2g} s"
