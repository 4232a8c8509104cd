"""Kills the agent and restarts its broker at seeded random times, then compares with an uninterrupted run.

PYTHONPATH=tests python -m support.crash_test
"""

import itertools
import random
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import click

from support.agent import AgentProcess
from support.mosquitto import Mosquitto
from support.mqtt_client import RecordingClient
from support.polling import wait_until
from support.site import (
    compute_expected_outputs,
    generate_readings,
    get_received_outputs,
    has_received_last_outputs,
    publish_readings,
)


def run_crash_test(directory, *, reading_count, node_count, kill_count, restart_count, protocol, seed):
    """Return the expected outputs, the received outputs, and the message count including duplicates."""
    rng = random.Random(seed)
    trace = list(itertools.islice(generate_readings(reading_count, node_count, seed=seed), reading_count))
    expected = compute_expected_outputs(trace)
    faults = ["kill"] * kill_count + ["restart"] * restart_count + ["stop"] * (kill_count // 5)
    rng.shuffle(faults)
    chunk_size = reading_count // (len(faults) + 1)
    with ExitStack() as stack:
        broker = Mosquitto(directory / "broker").start()
        stack.callback(broker.stop)
        sender = stack.enter_context(closing(RecordingClient(broker)))
        listener = stack.enter_context(
            closing(
                RecordingClient(broker, "sinknode/+/clean/#", "sinknode/+/late/#", "+/+/events", "+/+/alerts")
            )
        )
        config = f'clock = "data"\nperiod = "30s"\n[broker]\nprotocol = "{protocol}"'
        agent = AgentProcess(directory / "agent", broker, config=config)
        stack.callback(agent.kill)
        agent.start()
        for index, fault in enumerate(faults):
            received_count = len(listener.received)
            chunk = trace[index * chunk_size : (index + 1) * chunk_size]
            publish_readings(sender, chunk[: chunk_size // 2], wait=False)
            # Most faults occur while the agent is busy; the rest while it starts or reconnects.
            if is_busy := rng.random() < 0.8:
                target_count = received_count + rng.randrange(1, chunk_size // 4)
                wait_until(lambda target_count=target_count: len(listener.received) >= target_count, 120)
            publish_readings(sender, chunk[chunk_size // 2 :], wait=False)
            time.sleep(rng.expovariate(50) if is_busy else rng.random())
            {"kill": agent.kill, "stop": agent.stop, "restart": broker.restart}[fault]()
            if fault == "restart":
                # While paho reconnects, a new message can overtake those that it has queued.
                sender.wait_for_delivery()
            else:
                agent.start(wait=False)
        publish_readings(sender, trace[len(faults) * chunk_size :])
        with suppress(TimeoutError):
            wait_until(lambda: has_received_last_outputs(listener, expected), 180, interval=0.5)
        return expected, get_received_outputs(listener), len(listener.received)


@click.command(context_settings={"show_default": True})
@click.option("--readings", "reading_count", default=100_000)
@click.option("--nodes", "node_count", default=50)
@click.option("--kills", "kill_count", default=50)
@click.option("--restarts", "restart_count", default=10)
@click.option("--protocol", default="5", type=click.Choice(["5", "3.1.1"]))
@click.option("--seed", default=1)
def main(**options):
    with tempfile.TemporaryDirectory() as directory:
        expected, received, message_count = run_crash_test(Path(directory), **options)
    expected_set, received_set = (
        {(topic, payload) for topic in run for payload in run[topic]} for run in (expected, received)
    )
    click.echo(
        f"expected: {len(expected_set):,} ({len(expected['sinknode/default/events'])} incident messages)"
    )
    click.echo(
        f"lost: {len(expected_set - received_set)}; changed or extra: {len(received_set - expected_set)}"
    )
    click.echo(f"exact repeats: {message_count - len(received_set):,}")
    click.echo(f"same order on every topic: {received == expected}")
    sys.exit(received != expected)


if __name__ == "__main__":
    main()
