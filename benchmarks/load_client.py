"""A Mosquitto, an agent, and a client that publishes readings and waits for outputs."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import pandas as pd
from paho.mqtt.client import Client, MQTTMessage

from benchmarks.harness import SINKNODE_COMMAND, BenchmarkContext
from sinknode.mqtt.client import BrokerConfig, open_client, subscribe_filters
from support.agent import AgentProcess
from support.mosquitto import Mosquitto

TIMEOUT_SECONDS = 300


class EncodedSlot(NamedTuple):
    time: str
    payloads: dict[str, bytes]
    """By node."""


def encode_slots(table: pd.DataFrame) -> Iterator[EncodedSlot]:
    for time, rows in table.groupby("time"):
        records = rows.drop(columns="node").to_dict("records")
        yield EncodedSlot(time, dict(zip(rows["node"], map(msgspec.json.encode, records), strict=True)))


class LoadClient:
    def __init__(self, broker: Mosquitto, client: Client) -> None:
        self.broker, self._client = broker, client
        self._progress = threading.Condition()
        self._last_payload = b""
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_message = self._on_message

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        with self._progress:
            self._last_payload = message.payload
            self._progress.notify()

    def publish_payloads(self, payloads: Sequence[tuple[str, bytes]]) -> None:
        """Publish pairs of node and payload, and return once the broker has them all."""
        for number, (node, payload) in enumerate(payloads, 1):
            delivery = self._client.publish(f"sensors/{node}", payload, qos=1)
            if number % 1000 == 0 or number == len(payloads):
                delivery.wait_for_publish()

    def subscribe_last_node(self, prefix: str, slot: EncodedSlot) -> None:
        """Subscribe to the node that sorts last, whose output ends each slot."""
        subscribe_filters(self._client, [prefix + max(slot.payloads)])

    def wait_for_slot(self, slot: EncodedSlot) -> None:
        """Block until the subscribed node's output is that of `slot` or a later one."""

        def has_arrived() -> bool:
            return bool(self._last_payload) and msgspec.json.decode(self._last_payload)["time"] >= slot.time

        with self._progress:
            if not self._progress.wait_for(has_arrived, TIMEOUT_SECONDS):
                raise TimeoutError(f"no output for the slot at {slot.time} in {TIMEOUT_SECONDS} s")


@contextmanager
def run_broker(context: BenchmarkContext) -> Iterator[LoadClient]:
    broker = Mosquitto(context.create_path("broker"), "persistence false", "set_tcp_nodelay true").start()
    try:
        with open_client(BrokerConfig(broker.url)) as client:
            yield LoadClient(broker, client)
    finally:
        broker.stop()


@contextmanager
def run_agent(
    context: BenchmarkContext, command: Sequence[str], *options: str
) -> Iterator[tuple[LoadClient, AgentProcess]]:
    """Yield once the agent of `command` has subscribed to a new broker."""
    with run_broker(context) as client:
        agent = AgentProcess(context.create_path("agent"), client.broker, "--listen", "127.0.0.1:0", *options)
        agent.command[: len(SINKNODE_COMMAND)] = command
        try:
            yield client, agent.start()
        finally:
            agent.kill()
