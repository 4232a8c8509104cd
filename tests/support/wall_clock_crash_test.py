"""Kills, stops and pauses an agent on the wall clock while nodes send readings without a timestamp.

    PYTHONPATH=tests python -m support.wall_clock_crash_test

Arrival times differ from run to run, so outputs are checked against what was sent, not against another run.
"""

import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import click

from sinknode.gateway.input_session import STALL_SECONDS
from support.agent import AgentProcess
from support.mosquitto import Mosquitto
from support.mqtt_client import RecordingClient
from support.polling import wait_until

PERIOD_SECONDS, SEND_INTERVAL_SECONDS = 0.5, 0.25
# Longer than the 10 slots after which a node is silent.
PAUSE_SECONDS = 6.0
# Each round of readings uses the next quantity, so that no slot merges two readings into a median.
QUANTITY_COUNT = 32
MAX_TIME_ERROR_SECONDS = STALL_SECONDS + 2 * PERIOD_SECONDS


class Report(NamedTuple):
    """Readings are identified by their values, which are unique."""

    sent_count: int
    late_count: int
    lost: set[float]
    repeated: set[float]
    """Output under two different keys."""
    misdated: set[float]
    silent_incidents: list[str]


def run_wall_clock_crash_test(directory, faults, *, node_count, seed):
    rng, send_times = random.Random(seed), {}
    with ExitStack() as stack:
        broker = Mosquitto(directory / "broker").start()
        stack.callback(broker.stop)
        client = stack.enter_context(closing(RecordingClient(broker, "sinknode/#")))
        agent = AgentProcess(directory / "agent", broker, "--period", f"{PERIOD_SECONDS}s")
        stack.callback(agent.kill)

        def send_round():
            quantity = f"q{len(send_times) // node_count % QUANTITY_COUNT}"
            for node in range(node_count):
                value = len(send_times)
                send_times[value] = time.time()
                client.publish(f"sensors/n{node}/{quantity}", str(value), wait=node == node_count - 1)

        def send_until(condition):
            wait_until(lambda: send_round() or condition(), 120, SEND_INTERVAL_SECONDS)

        def send_for(seconds):
            end_time = time.monotonic() + seconds
            send_until(lambda: time.monotonic() > end_time)

        agent.start()
        send_for(3)
        for fault in faults:
            time.sleep(rng.expovariate(200))
            if fault == "restart":
                broker.restart()
            elif fault == "pause":
                agent.process.send_signal(signal.SIGSTOP)
                send_for(PAUSE_SECONDS)
                agent.process.send_signal(signal.SIGCONT)
            else:
                {"kill": agent.kill, "stop": agent.stop}[fault]()
                agent.start(wait=False)
                send_until(lambda: "subscribed to" in agent.read_log())
            send_for(rng.uniform(0, 2))
        sent_count = len(send_times)
        with suppress(TimeoutError):
            send_until(lambda: not _build_report(client, send_times, sent_count).lost)
        return _build_report(client, send_times, sent_count)


def _build_report(client, send_times, sent_count):
    clean, late = (
        {payload["key"]: payload for payload in map(json.loads, set(client.get_payloads(f"+/+/{level}/#")))}
        for level in ("clean", "late")
    )
    counts = Counter(value for payload in (clean | late).values() for value in payload["raw"].values())
    misdated = {
        value
        for payload in clean.values()
        for value in payload["raw"].values()
        if abs(datetime.fromisoformat(payload["time"]).timestamp() - send_times[value])
        > MAX_TIME_ERROR_SECONDS
    }
    return Report(
        sent_count,
        len(late),
        set(range(sent_count)) - counts.keys(),
        {value for value, count in counts.items() if count > 1},
        misdated,
        [
            message["text"]
            for message in client.get_json_payloads("+/+/events")
            if message["kind"] == "silent"
        ],
    )


@click.command(context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=20)
@click.option("--kills", "kill_count", default=30)
@click.option("--seed", default=1)
def main(node_count, kill_count, seed):
    faults = ["kill"] * kill_count + ["stop", "pause", "restart"] * (kill_count // 5)
    random.Random(seed).shuffle(faults)
    with tempfile.TemporaryDirectory() as directory:
        report = run_wall_clock_crash_test(Path(directory), faults, node_count=node_count, seed=seed)
    click.echo(report)
    sys.exit(any(report[2:]))


if __name__ == "__main__":
    main()
