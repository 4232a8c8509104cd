"""Starts and stops the demo's broker, its `sinknode run` subprocess and an MQTT client."""

import csv
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import tomli_w
import tzlocal
from paho.mqtt.client import Client

from sinknode.errors import InputError
from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.client import open_client, subscribe_filters
from sinknode.names import escape_formula
from sinknode.outputs.topics import Topics
from sinknode.types import Locations
from sinknode_sim.demo.broker import LOOPBACK, run_embedded_broker

SITE = "demo"
START_TIMEOUT_SECONDS = 60.0


class DemoEnvironment(NamedTuple):
    client: Client
    broker_url: str
    page_url: str


@contextmanager
def run_demo_environment(period: float, locations: Locations, listen: str) -> Iterator[DemoEnvironment]:
    """Yield once the agent is online. Its state directory is deleted on exit."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sinknode-demo-")))
        broker_url = f"mqtt://{LOOPBACK}:{stack.enter_context(run_embedded_broker())}"
        client = stack.enter_context(open_client(BrokerConfig(broker_url)))
        online = threading.Event()
        client.message_callback_add(Topics(SITE).status, lambda *_: online.set())
        subscribe_filters(client, [Topics(SITE).status])

        log_path = directory / "agent.log"
        command = [sys.executable, "-m", "sinknode", "run", "--broker", broker_url, "--listen", listen]
        command += ["--config", str(_write_config(directory, period, locations))]
        log_file = stack.enter_context(log_path.open("wb"))
        agent = stack.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log_file))
        # Its state is about to be deleted, so it needs no clean shutdown.
        stack.callback(agent.kill)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while agent.poll() is None and time.monotonic() < deadline and not online.wait(0.05):
            pass
        page_match = re.search(r"status page at (\S+)", log_path.read_text())
        if not (online.is_set() and page_match):
            raise InputError(
                f"the agent did not start with its status page. Its log:\n{log_path.read_text()}"
            )
        try:
            yield DemoEnvironment(client, broker_url, page_match[1])
        except InputError as error:
            raise InputError(f"{error}. The agent's log:\n{log_path.read_text()}") from error


def _write_config(directory: Path, period: float, locations: Locations) -> Path:
    config = {
        "site": SITE,
        "clock": "data",
        "period": f"{period}s",
        "state_dir": "state",
        "timezone": tzlocal.get_localzone_name() or "UTC",
        "broker": {"protocol": "3.1.1"},
    }
    if locations:
        config["locations"] = "locations.csv"
        with (directory / "locations.csv").open("w", encoding="utf-8", newline="") as file:
            rows = ((escape_formula(node), x, y) for node, (x, y) in locations.items())
            csv.writer(file).writerows([("node", "x", "y"), *rows])
    path = directory / "sinknode.toml"
    path.write_text(tomli_w.dumps(config))
    return path
