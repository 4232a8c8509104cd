"""The input connection's state transitions (SUBSCRIBING, CATCHING_UP, LIVE) and its message routing."""

import logging

from paho.mqtt.client import topic_matches_sub

from sinknode.gateway.backlog import BacklogProbe
from sinknode.gateway.consumer import MessageConsumer
from sinknode.gateway.output_session import OutputSession
from sinknode.mqtt.connection import READ_ONLY_HINT, ConnectionState, MqttConnection
from sinknode.mqtt.polled_client import ReceivedMessage
from sinknode.sources.topic_pattern import remove_covered_filters
from sinknode.storage.database import Store
from sinknode.telemetry import Telemetry

log = logging.getLogger("sinknode")

# If the socket was not read for this long, a backlog may have accumulated.
STALL_SECONDS = 3.0


class InputSession:
    """`now` is monotonic throughout, and `wall_time` is the wall clock."""

    def __init__(
        self,
        connection: MqttConnection,
        consumer: MessageConsumer,
        output_session: OutputSession,
        store: Store,
        sync_topic: str,
        telemetry: Telemetry,
    ) -> None:
        self._connection, self._consumer, self._output_session = connection, consumer, output_session
        self._store, self._sync_topic, self._telemetry = store, sync_topic, telemetry
        self._is_shared = connection is output_session.connection
        self._shared_filters = output_session.filters if self._is_shared else []
        self._probe = BacklogProbe(0.0)
        self._previous_state, self._polled_at = ConnectionState.DISCONNECTED, 0.0

    @property
    def _can_probe(self) -> bool:
        """Without a session there is no queue, and a broker used only for input may be read-only."""
        return self._is_shared or self._connection.is_session_present

    def handle_messages(self, messages: list[ReceivedMessage], now: float, wall_time: float) -> None:
        connection = self._connection
        self._update_state(now, wall_time)
        self._consumer.update_clock(wall_time)
        for message in messages:
            self._route_message(message, now, wall_time)
        self._consumer.flush_readings()
        if connection.state is ConnectionState.CATCHING_UP:
            self._poll_probe(now, wall_time)
        self._previous_state = connection.state

    def _update_state(self, now: float, wall_time: float) -> None:
        connection = self._connection
        has_stalled, self._polled_at = now - self._polled_at > STALL_SECONDS, now
        if connection.state is ConnectionState.SUBSCRIBING:
            if self._previous_state is not ConnectionState.SUBSCRIBING:
                filters = [
                    *self._consumer.filters,
                    *self._shared_filters,
                    *[self._sync_topic] * self._can_probe,
                ]
                connection.filters = remove_covered_filters(filters)
                self._consumer.start_backlog(wall_time, is_queued=connection.is_session_present)
            elif source_filters := connection.granted_filters.intersection(self._consumer.filters):
                # The broker's session keeps the filters of sources that were removed from the config.
                if connection.is_session_present:
                    connection.unsubscribe(self._store.read_subscriptions() - set(connection.filters))
                self._store.add_subscriptions(connection.filters)
                self._start_catch_up(now)
                log.info("subscribed to %s at %s", ", ".join(sorted(source_filters)), connection)
        elif has_stalled and self._previous_state is not ConnectionState.DISCONNECTED:
            self._consumer.start_backlog(wall_time, is_queued=True)
            if connection.is_online:
                self._start_catch_up(now)
        if connection.state is ConnectionState.DISCONNECTED:
            self._consumer.is_live = False

    def _poll_probe(self, now: float, wall_time: float) -> None:
        connection = self._connection
        if not self._can_probe:
            if not connection.has_input():
                self._end_catch_up(wall_time)
        elif self._probe.has_timed_out(now):
            warning = f"a message published on {self._sync_topic} did not come back; {READ_ONLY_HINT}"
            self._telemetry.log_warning("marker", warning)
            self._end_catch_up(wall_time)
        elif connection.publish_capacity and (marker := self._probe.poll_marker(now)):
            connection.publish(self._sync_topic, marker, lambda _: None)

    def _start_catch_up(self, now: float) -> None:
        self._connection.state, self._probe = ConnectionState.CATCHING_UP, BacklogProbe(now)

    def _end_catch_up(self, wall_time: float) -> None:
        self._connection.state = ConnectionState.LIVE
        self._consumer.end_backlog(wall_time)

    def _route_message(self, message: ReceivedMessage, now: float, wall_time: float) -> None:
        try:
            topic = message.topic.decode()
        except UnicodeDecodeError:
            self._telemetry.record_drop("bad_name", "a topic is not UTF-8")
            return
        state = self._connection.state
        if state is ConnectionState.CATCHING_UP and self._probe.record_message(message.payload, now):
            self._end_catch_up(wall_time)
        if topic in self._shared_filters:
            self._output_session.handle_message(message)
            if not any(topic_matches_sub(name, topic) for name in self._consumer.filters):
                return
        if topic != self._sync_topic:
            self._consumer.consume_message(topic, message, wall_time)
