"""Publishes packets at their arrival times, with flow control against the agents that read them."""

import math
import secrets
import threading
import time
from collections.abc import Iterable

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from sinknode.errors import InputError
from sinknode.mqtt.client import subscribe_filters
from sinknode.outputs.payloads import encode_topic_level
from sinknode.outputs.topics import Topics
from sinknode.records import Reading
from sinknode.times import format_iso_time
from sinknode_sim.replay.channel import Packet

# Mosquitto queues 1,000 messages for a slow subscriber, and drops the rest without telling the publisher.
WINDOW_PACKETS = 900
PING_INTERVAL_PACKETS = 300
PING_RETRY_SECONDS = 2.0
DISCOVERY_TIMEOUT_SECONDS = 10.0
TIMEOUT_SECONDS = 60.0


class ReplayPublisher:
    """Stays at most `WINDOW_PACKETS` ahead of each agent, whose pong confirms all packets before the ping."""

    def __init__(self, client: Client, *, include_time: bool = True) -> None:
        self.sent_count = 0
        self._client = client
        self._include_time = include_time
        self._token = secrets.token_hex(8).encode()
        self._progress = threading.Condition()
        self._published_count = self._acknowledged_count = 0
        self._publish_error: ReasonCode | None = None
        self._online_sites: set[str] = set()
        self._processed_counts: dict[str, int] = {}
        """By site, the number of packets that its agent has confirmed."""
        client.on_publish = self._on_publish

    def discover_agents(self) -> list[str]:
        """Start flow control against each agent that is online and answers a ping. Return their sites."""
        topics = Topics("+")
        self._client.message_callback_add(topics.status, self._on_status)
        self._client.message_callback_add(topics.pong, self._on_pong)
        # The retained statuses for the first filter arrive before the second is granted.
        subscribe_filters(self._client, [topics.status, topics.pong])
        sites = self._online_sites.copy()
        self._send_pings(sites)
        # A status that was bridged, or left by a crashed broker, has no agent on this broker.
        with self._progress:
            self._progress.wait_for(lambda: self._processed_counts.keys() >= sites, DISCOVERY_TIMEOUT_SECONDS)
            return sorted(self._processed_counts)

    def send_packets(self, packets: Iterable[Packet], speed: float = math.inf) -> None:
        """Publish `packets`, at `speed` seconds of their time per second."""
        origin = None
        for arrival_time, reading in packets:
            if origin is None:
                origin = time.monotonic() - arrival_time / speed
            if (delay := origin + arrival_time / speed - time.monotonic()) > 0:
                time.sleep(delay)
            self._publish_message(
                f"sensors/{encode_topic_level(reading.node)}", self._encode_payload(reading)
            )
            self.sent_count += 1
            if self.sent_count % PING_INTERVAL_PACKETS == 0:
                self.wait_for_consumers(max_pending=WINDOW_PACKETS - PING_INTERVAL_PACKETS)

    def wait_for_consumers(self, max_pending: int = 0) -> None:
        """Block until the broker and every agent have confirmed all but `max_pending` packets."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            # Repeated, because an agent that restarts loses the ping.
            self._send_pings(list(self._processed_counts))
            with self._progress:
                self._progress.wait_for(
                    lambda: not self._find_slow_consumers(max_pending), PING_RETRY_SECONDS
                )
                slow_consumers = self._find_slow_consumers(max_pending)
            if not slow_consumers:
                break
            if time.monotonic() > deadline:
                raise InputError(
                    f"{slow_consumers[0]} has not answered for {TIMEOUT_SECONDS:g} s, so the replay stopped "
                    f"after {self.sent_count:,} packets; more might have been lost"
                )
        if self._publish_error:
            raise InputError(f"the broker refused a message: {self._publish_error}")

    def _find_slow_consumers(self, max_pending: int) -> list[str]:
        pending_counts = {"the broker": self._published_count - self._acknowledged_count}
        for site, count in self._processed_counts.items():
            pending_counts[f"the agent of site {site!r}"] = self.sent_count - count
        return [consumer for consumer, count in pending_counts.items() if count > max_pending]

    def _encode_payload(self, reading: Reading) -> bytes:
        if "time" in reading.values:
            raise InputError(f"node {reading.node} has a quantity named 'time', which payloads reserve")
        timestamp = {"time": format_iso_time(reading.time)} if self._include_time else {}
        return msgspec.json.encode(timestamp | reading.values)

    def _send_pings(self, sites: Iterable[str]) -> None:
        for site in sites:
            self._publish_message(Topics(site).ping, b"%s %d" % (self._token, self.sent_count))

    def _publish_message(self, topic: str, payload: bytes) -> None:
        self._published_count += 1
        self._client.publish(topic, payload, qos=1)

    def _on_publish(self, _client: Client, _data: object, _mid: int, reason: ReasonCode, _: object) -> None:
        with self._progress:
            self._acknowledged_count += 1
            if reason.is_failure:
                self._publish_error = reason
            self._progress.notify()

    def _on_status(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        if message.payload == b"online":
            self._online_sites.add(message.topic.split("/")[1])

    def _on_pong(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        token, _, count = message.payload.partition(b" ")
        if token == self._token and count.isdigit():
            with self._progress:
                self._processed_counts[message.topic.split("/")[1]] = int(count)
                self._progress.notify()
