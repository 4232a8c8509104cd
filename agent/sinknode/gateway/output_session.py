"""Publishes the agent's status on each connection to the output broker, and answers requests there."""

import logging

from sinknode.gateway.observers import OutputObservers
from sinknode.gateway.publisher import Publisher
from sinknode.mqtt.connection import ConnectionState, MqttConnection
from sinknode.mqtt.polled_client import ReceivedMessage
from sinknode.outputs.topics import Topics

log = logging.getLogger("sinknode")

MAX_PING_BYTES = 64


class OutputSession:
    """`connection` is `input_connection` unless the config has an [output_broker]."""

    def __init__(
        self,
        connection: MqttConnection,
        input_connection: MqttConnection,
        publisher: Publisher,
        observers: OutputObservers,
        topics: Topics,
    ) -> None:
        self.connection, self._input_connection = connection, input_connection
        self._publisher, self._observers, self._topics = publisher, observers, topics
        # A ping is ordered behind the readings before it only if both come through one broker.
        self.filters = observers.filters + [topics.ping] * (connection is input_connection)
        self._published_status: bytes | None = None
        self.pending_ping: bytes | None = None
        """The newest unanswered ping. A fast publisher uses the answers for flow control."""

    def update_state(self) -> None:
        """Call after each poll, before publishing."""
        connection = self.connection
        if connection is not self._input_connection and connection.state is ConnectionState.SUBSCRIBING:
            connection.filters, connection.state = self.filters, ConnectionState.LIVE
            log.info("publishing to %s", connection)
        if not connection.is_online:
            self._published_status = None
            return
        if self._published_status is None:
            self._publisher.reset_for_reconnect()
            self._observers.publish_open_incidents()
            self._observers.republish_discovery()
        status = b"online" if self._input_connection.is_online else b"offline"
        if status != self._published_status:
            self._published_status = status
            self._publisher.set_state(self._topics.status, status)

    def handle_message(self, message: ReceivedMessage) -> None:
        """Handle a ping or Home Assistant's birth message."""
        if message.topic != self._topics.ping.encode():
            self._observers.republish_discovery(message.payload)
        elif len(message.payload) <= MAX_PING_BYTES and not message.is_retained:
            self.pending_ping = message.payload

    def answer_ping(self) -> None:
        """Queue the pong behind every committed output. Call after each commit."""
        if self.pending_ping is not None:
            self._publisher.set_trailer(self._topics.pong, self.pending_ping)
            self.pending_ping = None
