"""Replays a trace through a broker into `sinknode run`, and compares the outputs with `sinknode process`.

PYTHONPATH=tests python -m support.replay_check TRACE
"""

import csv
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import click

from support.agent import SINKNODE_COMMAND, AgentProcess
from support.mosquitto import Mosquitto
from support.mqtt_client import RecordingClient
from support.polling import wait_until


def compare_run_with_process(trace, broker, directory):
    """Return (values, messages) from the agent and from the file, up to the agent's last final slot.

    Values are hashed, since a long trace has millions.
    """
    clean, events = directory / "clean.csv", directory / "events.jsonl"
    subprocess.run([*SINKNODE_COMMAND, "process", trace, "--clean", clean, "--events", events], check=True)
    with ExitStack() as stack:
        subscriber = stack.enter_context(closing(RecordingClient(broker, "sinknode/default/#")))
        agent = AgentProcess(directory / "agent", broker, "--clock", "data")
        stack.callback(agent.kill)
        agent.start()
        subprocess.run(
            [*SINKNODE_COMMAND, "replay", trace, "--broker", broker.url, "--speed", "max"], check=True
        )
        agent.stop()
        wait_until(lambda: subscriber.received[-1].payload == b"offline", 600)
    payloads = subscriber.get_payloads("sinknode/default/clean/#")
    end = max(json.loads(payload)["time"] for payload in payloads[-1000:])

    live_values = {
        hash((payload["time"], payload["node"], quantity, quality, *_get_payload_numbers(payload, quantity)))
        for payload in map(json.loads, payloads)
        for quantity, quality in payload["quality"].items()
    }
    with clean.open() as file:
        file_values = {
            hash((row["time"], row["node"], row["quantity"], row["quality"], *_parse_row_numbers(row)))
            for row in csv.DictReader(file)
            if row["time"] <= end
        }
    live_messages, file_messages = (
        [payload for payload in map(json.loads, lines) if payload["time"] <= end]
        for lines in (subscriber.get_payloads("sinknode/default/events"), events.read_text().splitlines())
    )
    return (live_values, live_messages), (file_values, file_messages)


def _get_payload_numbers(payload, quantity):
    return [payload[part].get(quantity) for part in ("values", "raw", "margin")]


def _parse_row_numbers(row):
    return [float(row[column]) if row[column] else None for column in ("value", "raw", "margin")]


@click.command()
@click.argument("trace")
def main(trace):
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        broker = Mosquitto(Path(directory, "broker")).start()
        stack.callback(broker.stop)
        live, from_file = compare_run_with_process(trace, broker, Path(directory))
    for name, (values, messages) in (("run", live), ("process", from_file)):
        click.echo(f"{name}: {len(values):,} values, {len(messages):,} messages")
    click.echo(f"the same: {live == from_file}")
    sys.exit(live != from_file)


if __name__ == "__main__":
    main()
