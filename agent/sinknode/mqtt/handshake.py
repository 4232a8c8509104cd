"""Connects with the newest protocol version and the most reliable will that the broker accepts. Blocking."""

import itertools
import math
import select
import time
from typing import Any, NamedTuple

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sinknode.errors import InputError
from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.client import RESPONSE_TIMEOUT_SECONDS, connect_client, create_client
from sinknode.mqtt.polled_client import PolledClient

# Under MQTT 3.1.1, Mosquitto stops sending at this many unacknowledged messages.
DEFAULT_INFLIGHT_WINDOW = 20
# Mosquitto counts messages in flight apart from its queue, so a wide window also absorbs bursts.
RECEIVE_MAXIMUM = 10_000
SESSION_NEVER_EXPIRES = 0xFFFFFFFF
# A broker that lacks MQTT 5 may refuse, close the socket, or not answer.
V5_TIMEOUT_SECONDS = 2.0

_UNSUPPORTED_VERSION = "Unsupported protocol version"
_UNSUPPORTED_WILL = ("Retain not supported", "QoS not supported")


class BrokerFeatures(NamedTuple):
    is_v5: bool
    qos: int
    can_retain: bool
    inflight_window: int = DEFAULT_INFLIGHT_WINDOW
    max_packet_bytes: float = math.inf

    def __str__(self) -> str:
        limits = ["QoS 0 only"] * (not self.qos) + ["no retained messages"] * (not self.can_retain)
        return ", ".join([f"MQTT {'5' if self.is_v5 else '3.1.1'}", *limits])


class Handshake(NamedTuple):
    client: PolledClient
    features: BrokerFeatures
    reason: ReasonCode | None = None
    """None if the broker sent no CONNACK."""
    is_session_present: bool = False


def connect_broker(broker: BrokerConfig, session_id: str, will_topic: str | None) -> Handshake:
    """Return an accepted connection, of which only the CONNACK has been read. Raise InputError otherwise."""
    versions = {"auto": [True, False], "5": [True], "3.1.1": [False]}[broker.protocol]
    wills = list(itertools.product([1, 0], [True, False])) if will_topic else [(1, True)]
    is_responsive, reason = False, None
    for is_v5 in versions:
        for qos, can_retain in wills:
            features = BrokerFeatures(is_v5, qos, can_retain)
            handshake = _send_connect(broker, features, session_id, will_topic)
            # A proxy in front of a stopped broker sends no CONNACK either, which must not cause a downgrade.
            if handshake.reason is None and not is_responsive:
                _verify_responsive(broker, is_v5=versions[-1])
                is_responsive = True
                handshake = _send_connect(broker, features, session_id, will_topic)
            reason = handshake.reason
            if reason is not None and not reason.is_failure:
                return handshake
            if reason is not None and str(reason) not in (_UNSUPPORTED_VERSION, *_UNSUPPORTED_WILL):
                raise InputError(f"{broker.address} refused the connection: {reason}")
            # MQTT 5 states why it refuses a will. MQTT 3.1.1 can only close the socket.
            if is_v5 and str(reason) not in _UNSUPPORTED_WILL:
                break
    raise InputError(f"{broker.address} refused the connection: {reason or 'no reason given'}")


def _verify_responsive(broker: BrokerConfig, *, is_v5: bool) -> None:
    """Raise InputError unless the broker answers a CONNECT that has no will and no session."""
    probe = _send_connect(broker, BrokerFeatures(is_v5, 0, False), "", None)
    if probe.reason is None:
        raise InputError(f"{broker.address} did not answer; does it expect TLS or a client certificate?")
    probe.client.disconnect()


def _send_connect(
    broker: BrokerConfig, features: BrokerFeatures, session_id: str, will_topic: str | None
) -> Handshake:
    """Make one attempt. The client's socket stays open only if the broker accepted it."""
    client = create_client(PolledClient, broker, is_v5=features.is_v5, session_id=session_id)
    handshake = Handshake(client, features)

    def on_connect(_client: Any, _data: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        nonlocal handshake
        accepted_features = BrokerFeatures(
            features.is_v5,
            min(features.qos, getattr(properties, "MaximumQoS", 1)),
            features.can_retain and bool(getattr(properties, "RetainAvailable", True)),
            min(DEFAULT_INFLIGHT_WINDOW, getattr(properties, "ReceiveMaximum", DEFAULT_INFLIGHT_WINDOW)),
            getattr(properties, "MaximumPacketSize", math.inf),
        )
        handshake = Handshake(client, accepted_features, reason, flags.session_present)

    client.on_connect = on_connect
    if will_topic:
        client.will_set(will_topic, b"offline", features.qos, features.can_retain)
    options: dict[str, Any] = {}
    if features.is_v5 and session_id:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_NEVER_EXPIRES
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        options = {"clean_start": False, "properties": properties}
    connect_client(client, broker, **options)
    may_lack_v5 = features.is_v5 and broker.protocol == "auto"
    deadline = time.monotonic() + (V5_TIMEOUT_SECONDS if may_lack_v5 else RESPONSE_TIMEOUT_SECONDS)
    while handshake.reason is None and (sock := client.socket()) and time.monotonic() < deadline:
        if not client.has_buffered_input:
            select.select([sock], [], [], max(0.0, deadline - time.monotonic()))
        client.loop_read()
    if (handshake.reason is None or handshake.reason.is_failure) and (sock := client.socket()):
        sock.close()
    return handshake
