import json
import uuid
from typing import NamedTuple

from paho.mqtt.client import CallbackAPIVersion, Client, topic_matches_sub

from sinknode.mqtt.client import subscribe_filters
from support.polling import wait_until


class ReceivedMessage(NamedTuple):
    topic: str
    payload: bytes
    retain: bool


class RecordingClient:
    """An MQTT client that records what it receives. Its session outlives broker restarts."""

    def __init__(self, broker, *filters, username=None, qos=1):
        self.received, self._qos = [], qos
        self._client = Client(CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False)
        self._client.on_message = lambda _client, _data, message: self.received.append(
            ReceivedMessage(message.topic, message.payload, message.retain)
        )
        self._client.username_pw_set(username)
        self._client.reconnect_delay_set(0.1, 0.1)
        self._client.connect("127.0.0.1", broker.port)
        self._client.loop_start()
        wait_until(self._client.is_connected)
        subscribe_filters(self._client, filters)

    def publish(self, topic, payload, *, retain=False, wait=True):
        """With `wait`, return once the broker has this and all earlier messages."""
        if isinstance(payload, dict | list):
            payload = json.dumps(payload)
        if wait:
            wait_until(self._client.is_connected)
        message_info = self._last_message_info = self._client.publish(
            topic, payload, qos=self._qos, retain=retain
        )
        if wait:
            message_info.wait_for_publish(60)
            assert message_info.is_published()

    def wait_for_delivery(self):
        """Return once the broker has the last published message."""
        wait_until(self._last_message_info.is_published, 120)

    def get_payloads(self, topic_filter):
        return [
            message.payload for message in self.received[:] if topic_matches_sub(topic_filter, message.topic)
        ]

    def get_json_payloads(self, topic_filter):
        return [json.loads(payload) for payload in self.get_payloads(topic_filter)]

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()
