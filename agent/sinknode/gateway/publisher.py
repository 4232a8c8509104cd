"""The publish order: the agent's own state, then the outbox, then Home Assistant's messages."""

import time
from collections import deque
from functools import partial

from sinknode.mqtt.connection import MqttConnection
from sinknode.outputs.messages import OutboxMessage
from sinknode.outputs.topics import MqttMessage
from sinknode.storage.outbox import Outbox, OutboxBatch
from sinknode.telemetry import Telemetry

MAX_VOLATILE_MESSAGES = 200_000


class Publisher:
    """Only the outbox is durable. The other messages describe the present, and are rebuilt on reconnect."""

    def __init__(self, connection: MqttConnection, outbox: Outbox, telemetry: Telemetry) -> None:
        self._connection, self._outbox, self._telemetry = connection, outbox, telemetry
        self._states: dict[str, MqttMessage] = {}
        self._volatile_queue: deque[MqttMessage] = deque()
        self._trailer: MqttMessage | None = None
        self.published_count = 0

    def set_state(self, topic: str, payload: bytes, *, retain: bool = True) -> None:
        """Publish before any queue, replacing any unsent state on `topic`."""
        self._states[topic] = MqttMessage(topic, payload, retain)

    def set_trailer(self, topic: str, payload: bytes) -> None:
        """Publish once every queue is empty, replacing any unsent trailer."""
        self._trailer = MqttMessage(topic, payload, False)

    def enqueue_volatile(self, messages: list[MqttMessage]) -> None:
        self._volatile_queue += messages
        while len(self._volatile_queue) > MAX_VOLATILE_MESSAGES:
            self._volatile_queue.popleft()
            self._telemetry.record_drop("Home Assistant queue full")

    def reset_for_reconnect(self) -> None:
        """Discard the unsent states, and resend every unacknowledged output."""
        self._states.clear()
        self._outbox.rewind()

    def publish_pending(self) -> None:
        """Publish until the connection's window is full or the queues are empty."""
        now = time.monotonic()
        while self._connection.publish_capacity:
            if self._states:
                self._publish_volatile(self._states.pop(next(iter(self._states))))
            elif queued := self._outbox.pop_message(now):
                batch, message = queued
                self._connection.publish(*message, partial(self._record_response, batch, message))
            elif self._volatile_queue:
                self._publish_volatile(self._volatile_queue.popleft())
            elif trailer := self._trailer:
                self._trailer = None
                self._publish_volatile(trailer)
            else:
                break
        self._connection.flush()

    def _publish_volatile(self, message: MqttMessage) -> None:
        def on_response(is_accepted: bool) -> None:
            if not is_accepted:
                self._telemetry.record_drop("refused by the broker", message.topic)

        self._connection.publish(message.topic, message.payload, on_response, retain=message.retain)

    def _record_response(self, batch: OutboxBatch, message: OutboxMessage, is_accepted: bool) -> None:
        self.published_count += is_accepted
        self._outbox.record_response(batch, message, is_accepted=is_accepted, now=time.monotonic())
