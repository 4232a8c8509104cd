"""Configured paho clients, and a blocking connection for short-lived commands."""

import queue
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from sinknode.errors import InputError
from sinknode.mqtt.broker import BrokerConfig

KEEPALIVE_SECONDS = 20
RESPONSE_TIMEOUT_SECONDS = 10.0

ReasonCodeQueue = queue.SimpleQueue[ReasonCode | None]


def create_client[ClientType: Client](
    client_type: type[ClientType], broker: BrokerConfig, *, is_v5: bool, session_id: str = ""
) -> ClientType:
    """Return an unconnected client. With a `session_id`, the broker keeps its messages until acknowledged."""
    client = client_type(
        CallbackAPIVersion.VERSION2,
        client_id=session_id,
        clean_session=None if is_v5 else not session_id,
        protocol=MQTTProtocolVersion.MQTTv5 if is_v5 else MQTTProtocolVersion.MQTTv311,
        manual_ack=bool(session_id),
    )
    # paho leaves Nagle's algorithm on, which delays small packets by 40 ms.
    client.on_socket_open = lambda _client, _data, sock: sock.setsockopt(  # type: ignore[attr-defined]
        socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
    )
    if broker.user:
        client.username_pw_set(broker.user, broker.read_password())
    elif broker.password_file:
        raise InputError(f"{broker.TABLE}.password_file needs {broker.TABLE}.username")
    if broker.uses_tls:
        client.tls_set_context(broker.create_tls_context())
    return client


def connect_client(client: Client, broker: BrokerConfig, **options: Any) -> None:
    """Open the socket and send CONNECT with paho's `options`. Raise InputError if `broker` is unreachable."""
    try:
        client.connect(broker.host, broker.port, KEEPALIVE_SECONDS, **options)
    except OSError as error:
        raise InputError(f"cannot reach the broker at {broker.address}: {error}") from error


@contextmanager
def open_client(broker: BrokerConfig) -> Iterator[Client]:
    """Yield a connected client with a clean session, served by paho's own thread."""
    client = create_client(Client, broker, is_v5=broker.protocol == "5")
    responses: ReasonCodeQueue = queue.SimpleQueue()
    client.on_disconnect = lambda *_: responses.put(None)
    client.on_connect = lambda _client, _data, _flags, reason, _properties: responses.put(reason)
    connect_client(client, broker)
    client.loop_start()
    try:
        _wait_for_success(responses, f"the login at {broker.address}")
        client.on_connect = client.on_disconnect = None
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def subscribe_filters(client: Client, filters: Sequence[str]) -> None:
    responses: ReasonCodeQueue = queue.SimpleQueue()
    client.on_subscribe = lambda _client, _data, _mid, reasons, _properties: responses.put(reasons[0])
    for topic_filter in filters:
        client.subscribe(topic_filter, qos=1)
        _wait_for_success(responses, f"the subscription to {topic_filter}")


def verify_publishing(client: Client, topic: str) -> None:
    """Raise InputError unless a message published on `topic` comes back.

    Only a round trip shows this: under MQTT 3.1.1 a broker acknowledges even what it discards.
    """
    token, has_returned = secrets.token_hex(8).encode(), threading.Event()

    def on_message(_client: Client, _data: object, message: MQTTMessage) -> None:
        if message.payload == token:
            has_returned.set()

    client.message_callback_add(topic, on_message)
    subscribe_filters(client, [topic])
    client.publish(topic, token)
    if not has_returned.wait(RESPONSE_TIMEOUT_SECONDS):
        raise InputError(f"a message published on {topic} did not come back")


def _wait_for_success(responses: ReasonCodeQueue, request: str) -> None:
    try:
        reason = responses.get(timeout=RESPONSE_TIMEOUT_SECONDS)
    except queue.Empty:
        reason = None
    if reason is None:
        raise InputError(
            f"the broker did not answer {request}; does it expect TLS (mqtts://) or a client certificate?"
        )
    if reason.is_failure:
        raise InputError(f"the broker refused {request}: {reason}")
