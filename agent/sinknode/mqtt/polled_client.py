"""paho's client with its PUBLISH and PUBACK handling replaced. No other module uses paho's private methods.

paho drops the connection on a PUBACK with Mosquitto's reason "packet too large", and on valid properties that
it cannot decode, after which the broker resends the same packet. It also builds several objects and locks per
message, and makes three system calls to read one.
"""

import io
import ssl
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.properties import VariableByteIntegers

READ_CHUNK_BYTES = 65536


class ReceivedMessage(NamedTuple):
    topic: bytes
    payload: bytes
    qos: int = 0
    packet_id: int = 0
    is_retained: bool = False
    is_redelivery: bool = False


class PolledClient(Client):
    """Driven by `loop_read`, `loop_write` and `loop_misc`. It keeps no message for a later connection."""

    on_received: Callable[[ReceivedMessage], None]
    on_puback: Callable[[int, int], None]
    """Gets the packet id and the reason code, which is 0x80 or more for a rejection."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._input, self._input_size = io.BytesIO(), 0

    @property
    def has_buffered_input(self) -> bool:
        """Whether there are bytes to read that `select` does not report."""
        sock = self.socket()
        return self._input.tell() < self._input_size or (
            isinstance(sock, ssl.SSLSocket) and sock.pending() > 0
        )

    def publish_confirmed(self, topic: bytes, payload: bytes, *, retain: bool) -> int:
        """Queue a PUBLISH at QoS 1 and return its packet id."""
        packet_id = self._mid_generate()
        assert packet_id is not None  # paho reserves only the ids of unanswered (un)subscriptions
        self._send_publish(packet_id, topic, payload, 1, retain)
        return packet_id

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self._input.read(bufsize):
            return data
        chunk = super()._sock_recv(READ_CHUNK_BYTES)
        self._input, self._input_size = io.BytesIO(chunk), len(chunk)
        return self._input.read(bufsize)

    def _handle_publish(self) -> MQTTErrorCode:
        flags, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        qos, offset = flags >> 1 & 3, 2 + int.from_bytes(packet[:2])
        topic, packet_id = packet[2:offset], 0
        if qos:
            packet_id, offset = int.from_bytes(packet[offset : offset + 2]), offset + 2
        if self._protocol == MQTTProtocolVersion.MQTTv5:
            try:
                offset += sum(VariableByteIntegers.decode(packet[offset : offset + 4]))  # type: ignore[no-untyped-call]
            except IndexError:
                return MQTTErrorCode.MQTT_ERR_PROTOCOL
        self.on_received(
            ReceivedMessage(topic, packet[offset:], qos, packet_id, flags & 1 > 0, flags & 8 > 0)
        )
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _handle_pubackcomp(self, cmd: str) -> MQTTErrorCode:
        packet = self._in_packet["packet"]
        self.on_puback(int.from_bytes(packet[:2]), packet[2] if len(packet) > 2 else 0)
        return MQTTErrorCode.MQTT_ERR_SUCCESS
