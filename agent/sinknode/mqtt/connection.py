"""An MQTT connection, driven from the service's thread. It reconnects and resubscribes by itself."""

import math
import select
import socket
import sys
import time
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any

from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.client import RESPONSE_TIMEOUT_SECONDS, create_client
from sinknode.mqtt.connector import MAX_BACKOFF_SECONDS, BackgroundConnector
from sinknode.mqtt.handshake import BrokerFeatures, Handshake, connect_broker
from sinknode.mqtt.polled_client import PolledClient, ReceivedMessage
from sinknode.telemetry import Telemetry

# One poll reads no more than this, so that memory does not grow with the broker's backlog.
MAX_BATCH_MESSAGES, MAX_BATCH_BYTES = 500, 256 * 1024
MAX_HEADER_BYTES = 10
RESUBSCRIBE_DELAY_SECONDS = 10.0
READ_ONLY_HINT = "if the broker is read-only, send the outputs to another one with [output_broker]"

_MIN_FAILURE_REASON_CODE = 0x80
_PUBLISH_ERRORS = {0x87: "not authorized", 0x95: "too large", 0x97: "quota exceeded"}

ResponseCallback = Callable[[bool], None]


class ConnectionState(Enum):
    """MqttConnection sets the first two states, and its user the last two."""

    DISCONNECTED = auto()
    SUBSCRIBING = auto()
    """The broker accepted the connection, and has not yet granted a required subscription."""
    CATCHING_UP = auto()
    """Messages may have been queued at the broker."""
    LIVE = auto()
    """Messages arrive as they are published."""


class MqttConnection:
    """Each connection gets a new paho client, so no packet id or queued message outlives its connection."""

    def __init__(
        self,
        broker: BrokerConfig,
        session_id: str,
        will_topic: str | None,
        wake: Callable[[], None],
        telemetry: Telemetry,
    ) -> None:
        create_client(PolledClient, broker, is_v5=False)  # An unreadable secret must stop the start.
        self._broker, self._wake, self._telemetry = broker, wake, telemetry
        connect = partial(connect_broker, broker, session_id, will_topic)
        self._connector = BackgroundConnector(connect, wake, telemetry)
        self.filters: list[str] = []
        """The topic filters to subscribe to. Read at the poll after `state` becomes SUBSCRIBING."""
        self.features = BrokerFeatures(is_v5=True, qos=1, can_retain=True)
        self.is_session_present = False
        self._inbox: list[ReceivedMessage] = []
        self._inbox_bytes = 0
        self._reset()

    def _reset(self) -> None:
        self._client: PolledClient | None = None
        self.state = ConnectionState.DISCONNECTED
        self.granted_filters: set[str] = set()
        self._requested_filters: list[str] = []
        self._unacknowledged_ids: list[int] = []
        self._in_flight: dict[int, tuple[str, ResponseCallback]] = {}
        self._subscribe_at = self._connected_at = self._response_deadline = math.inf
        self._has_published = False

    def __str__(self) -> str:
        return f"{self._broker.address} ({self.features})"

    @property
    def is_online(self) -> bool:
        return self.state is ConnectionState.LIVE or self.state is ConnectionState.CATCHING_UP

    @property
    def publish_capacity(self) -> int:
        """How many messages may be published now."""
        return self.features.inflight_window - len(self._in_flight) if self.is_online else 0

    @property
    def is_idle(self) -> bool:
        return not self._in_flight

    def has_input(self) -> bool:
        """Return whether received bytes are waiting to be read."""
        client = self._client
        if client is None or (sock := client.socket()) is None:
            return False
        return client.has_buffered_input or any(select.select([sock], [], [], 0))

    def prepare_poll(self, readers: list[Any], writers: list[Any]) -> float:
        """Write, add the socket to the lists for `select`, and return the monotonic time to wait until."""
        if self._client is None:
            return self._connector.next_attempt_at
        if time.monotonic() >= self._subscribe_at:
            self._subscribe(self._client)
        self.flush()
        sock = self._client.socket()
        if sock is None or self._client.has_buffered_input:
            return -math.inf
        readers.append(sock)
        if self._client.want_write():
            writers.append(sock)
        return math.inf

    def read_packets(self) -> None:
        """Read up to one batch or, while disconnected, attach a new connection without reading."""
        client = self._client
        if client is None:
            if handshake := self._connector.poll_handshake():
                self._attach_client(handshake)
            return
        client.loop_read()
        while client.has_buffered_input and client.socket() and not self._is_inbox_full():
            client.loop_read()
        # A broker that leaves Nagle's algorithm on would wait 40 ms for our TCP acknowledgement.
        _set_tcp_option(client, "TCP_QUICKACK", True)
        if self._inbox or not self._in_flight:
            # A PUBACK may be queued behind the messages that are arriving.
            self._response_deadline = time.monotonic() + RESPONSE_TIMEOUT_SECONDS
        client.loop_misc()
        if client.socket() is None:
            hint = f" before it accepted a message; {READ_ONLY_HINT}" if self._is_publish_unanswered() else ""
            if self._has_published or time.monotonic() > self._connected_at + MAX_BACKOFF_SECONDS:
                self._connector.reset_backoff()
            self.disconnect()
            self._connector.schedule_retry(f"lost the connection to {self}{hint}")
        elif self._is_publish_unanswered() and time.monotonic() > self._response_deadline:
            self._telemetry.log_warning("publish", f"{self} acknowledges no output; {READ_ONLY_HINT}")

    def _is_inbox_full(self) -> bool:
        return len(self._inbox) >= MAX_BATCH_MESSAGES or self._inbox_bytes >= MAX_BATCH_BYTES

    def _is_publish_unanswered(self) -> bool:
        return bool(self._in_flight) and not self._has_published

    def pop_messages(self) -> list[ReceivedMessage]:
        """Return the messages read. Call `acknowledge_messages` once they are durable."""
        messages, self._inbox, self._inbox_bytes = self._inbox, [], 0
        return messages

    def flush(self) -> None:
        if (client := self._client) and client.want_write():
            # paho sends each packet by itself; corked, they share TCP segments.
            _set_tcp_option(client, "TCP_CORK", True)
            client.loop_write()
            _set_tcp_option(client, "TCP_CORK", False)

    def _attach_client(self, handshake: Handshake) -> None:
        self._client = client = handshake.client
        self.features, self.is_session_present = handshake.features, handshake.is_session_present
        self.state = ConnectionState.SUBSCRIBING
        self._connected_at = time.monotonic()
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_written
        client.on_received, client.on_puback = self._on_received, self._on_puback
        # With this set, paho queues packets until `flush` instead of writing within each call.
        client.on_socket_register_write = lambda *_: None
        self._subscribe_at = 0.0

    def disconnect(self) -> None:
        """Close the socket without a DISCONNECT packet, so that the broker publishes the will."""
        if self._client:
            if sock := self._client.socket():
                sock.close()
            self._reset()
            self._connector.next_attempt_at = 0.0

    def _subscribe(self, client: PolledClient) -> None:
        self._subscribe_at = math.inf
        self._requested_filters = [name for name in self.filters if name not in self.granted_filters]
        options: Any = SubscribeOptions(qos=1) if self.features.is_v5 else 1
        if self._requested_filters:
            client.subscribe([(topic_filter, options) for topic_filter in self._requested_filters])

    def _on_subscribe(self, _client: Any, _data: Any, _mid: int, reasons: list[ReasonCode], _: Any) -> None:
        for topic_filter, reason in zip(self._requested_filters, reasons, strict=False):
            if reason.is_failure:
                warning = f"the broker refused the subscription to {topic_filter}: {reason}; retrying"
                self._telemetry.log_warning(topic_filter, warning)
                self._subscribe_at = time.monotonic() + RESUBSCRIBE_DELAY_SECONDS
                continue
            self.granted_filters.add(topic_filter)
            if reason.value == 0:
                self._telemetry.log_warning(topic_filter, f"the broker grants {topic_filter} only at QoS 0")

    def unsubscribe(self, filters: set[str]) -> None:
        if self._client and filters:
            self._client.unsubscribe(list(filters))

    def _on_received(self, message: ReceivedMessage) -> None:
        self._inbox.append(message)
        self._inbox_bytes += len(message.payload)
        if message.qos:
            self._unacknowledged_ids.append(message.packet_id)

    def acknowledge_messages(self) -> None:
        if self._client:
            for packet_id in self._unacknowledged_ids:
                self._client.ack(packet_id, 1)
        self._unacknowledged_ids.clear()

    def publish(
        self, topic: str, payload: bytes, on_response: ResponseCallback, *, retain: bool = False
    ) -> None:
        """Requires `publish_capacity`. `on_response` gets whether the broker accepted, if it responds."""
        assert self._client
        encoded_topic, retain = topic.encode(), retain and self.features.can_retain
        # The broker would disconnect on an oversized packet, again after every reconnect.
        if len(encoded_topic) + len(payload) + MAX_HEADER_BYTES > self.features.max_packet_bytes:
            self._log_rejection(topic, "too large")
            on_response(False)
        elif self.features.qos:
            packet_id = self._client.publish_confirmed(encoded_topic, payload, retain=retain)
            self._in_flight[packet_id] = topic, on_response
        else:
            self._in_flight[self._client.publish(topic, payload, retain=retain).mid] = topic, on_response

    def _on_written(self, _client: Any, _data: Any, packet_id: int, *_: Any) -> None:
        """At QoS 0 a message counts as accepted once it is written, and no packet follows to end the poll."""
        self._on_puback(packet_id, 0)
        if self.is_idle:
            self._wake()

    def _on_puback(self, packet_id: int, reason_code: int) -> None:
        if pending := self._in_flight.pop(packet_id, None):
            topic, on_response = pending
            self._has_published, is_accepted = True, reason_code < _MIN_FAILURE_REASON_CODE
            if not is_accepted:
                self._log_rejection(topic, _PUBLISH_ERRORS.get(reason_code, f"reason code {reason_code:#x}"))
            on_response(is_accepted)

    def _log_rejection(self, topic: str, reason: str) -> None:
        self._telemetry.log_warning(reason, f"the broker refused an output on {topic}: {reason}")


def _set_tcp_option(client: PolledClient, option: str, value: bool) -> None:
    """Set one of the TCP options that only Linux has."""
    sock: Any = client.socket()
    if sock and sys.platform == "linux":
        sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
