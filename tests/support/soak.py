"""Runs the service for simulated days, and reports what it writes, stores and holds in memory.

    PYTHONPATH=tests python -m support.soak

The service, engine and SQLite store are real. The clock is simulated, and so is a broker that never fails.
"""

import math
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import click
import msgspec

from sinknode.config import Config, LimitsConfig, StatusPageConfig
from sinknode.gateway import input_session, service
from sinknode.mqtt.connection import ConnectionState
from sinknode.mqtt.handshake import BrokerFeatures
from sinknode.mqtt.polled_client import ReceivedMessage
from sinknode.telemetry import read_written_bytes
from sinknode.traces.reader import TraceFormat, read_trace
from support.site import generate_readings, to_mqtt

DAY_SECONDS = 86400


class DailyUsage(NamedTuple):
    reading_count: int
    output_count: int
    written_mb: float
    disk_mb: float
    resident_mb: float


class SimulatedConnection:
    """A fake of the service's MqttConnection and Poller. Waiting for input advances the clock."""

    is_online = is_idle = is_session_present = publish_capacity = True
    features = BrokerFeatures(is_v5=True, qos=1, can_retain=True)
    state = ConnectionState.DISCONNECTED

    def __init__(self, readings, directory):
        self._readings, self._directory = iter(readings), directory
        self._next_reading = next(self._readings)
        self.now = self._next_reading.time - self._next_reading.time % DAY_SECONDS
        self._inbox, self._received_count, self._published_count = [], 0, 0
        self._midnight, self._written_bytes = self.now + DAY_SECONDS, read_written_bytes()
        self.days = []

    @property
    def granted_filters(self):
        return set(self.filters)

    def poll_connections(self, _connections, deadline):
        if self.state is ConnectionState.DISCONNECTED:
            self.state = ConnectionState.SUBSCRIBING
        if not self._inbox:
            self.now = max(self.now + 1e-5, min(deadline, self._next_reading.time + 0.01))
        while self._next_reading.time < self.now:
            self._deliver(*to_mqtt(self._next_reading))
            self._received_count += 1
            self._next_reading = next(self._readings, None) or msgspec.structs.replace(
                self._next_reading, time=math.inf
            )
        if self.now >= self._midnight:
            self._end_day()

    def pop_messages(self):
        messages, self._inbox = self._inbox, []
        return messages

    def _deliver(self, topic, payload):
        self._inbox.append(ReceivedMessage(topic.encode(), payload.encode(), qos=1))

    def _end_day(self):
        disk_bytes = sum(file.stat().st_size for file in self._directory.iterdir())
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        resident_bytes = int(status["VmRSS"].split()[0]) * 1024
        written_bytes, self._written_bytes = read_written_bytes() - self._written_bytes, read_written_bytes()
        self.days.append(
            DailyUsage(
                self._received_count,
                self._published_count,
                written_bytes / 1e6,
                disk_bytes / 1e6,
                resident_bytes / 1e6,
            )
        )
        self._received_count = self._published_count = 0
        self._midnight += DAY_SECONDS
        self.on_midnight()

    def publish(self, topic, payload, on_response, *, retain=False):
        if topic.endswith("/sync"):
            self._deliver(topic, payload.decode())
        self._published_count += 1
        on_response(True)

    def _ignore(self, *_):
        pass

    acknowledge_messages = flush = unsubscribe = wake = disconnect = close = _ignore


def run_soak_test(
    directory, readings, day_count, *, idle_step_seconds=5.0, limits=None, on_day=lambda day: None
):
    """`idle_step_seconds` replaces HOUSEKEEPING_INTERVAL_SECONDS, which reduces the idle iterations."""
    connection = SimulatedConnection(readings, directory)
    config = Config(state_dir=directory, page=StatusPageConfig("off"), limits=limits or LimitsConfig())
    with (
        mock.patch.multiple(time, time=lambda: connection.now, monotonic=lambda: connection.now),
        mock.patch.multiple(
            service,
            MqttConnection=lambda *_: connection,
            Poller=lambda: connection,
            HOUSEKEEPING_INTERVAL_SECONDS=idle_step_seconds,
        ),
        mock.patch.multiple(input_session, STALL_SECONDS=2 * idle_step_seconds),
        service.Service(config) as agent,
    ):

        def on_midnight():
            on_day(connection.days[-1])
            if len(connection.days) == day_count:
                agent.stop()

        connection.on_midnight = on_midnight
        agent.run()
    return connection.days


@click.command(context_settings={"show_default": True})
@click.option("--days", default=30)
@click.option("--nodes", default=8, help="Of a generated site with two quantities every 30 s.")
@click.option("--trace", type=click.Path(exists=True, path_type=Path), help="Replay this instead.")
def main(days, nodes, trace):
    readings = read_trace(trace, TraceFormat()) if trace else generate_readings(days * 2880, nodes)
    click.echo("".join(f"{name:>15}" for name in DailyUsage._fields))
    # Not /tmp, which may be in memory, where Linux counts no writes.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        run_soak_test(
            Path(directory),
            readings,
            days,
            on_day=lambda day: click.echo("".join(f"{n:15,.1f}" for n in day)),
        )


if __name__ == "__main__":
    main()
