"""Engine outputs as the MQTT messages that the outbox stores."""

from hashlib import blake2b

from sinknode.outputs.line_protocol import encode_line_protocol
from sinknode.outputs.payloads import encode_clean_payloads, encode_late_payload, encode_message_payload
from sinknode.outputs.topics import Topics
from sinknode.records import CleanSlot, IncidentMessage, Output

OutboxMessage = tuple[str, bytes]
"""A topic and a payload."""


class OutputEncoder:
    def __init__(self, site: str, *, with_line_protocol: bool = False) -> None:
        self._site, self._with_line_protocol = site, with_line_protocol
        self._topics = Topics(site)

    def encode_output(self, output: Output, clock_step_count: int = 0) -> list[OutboxMessage]:
        messages = self._encode_json(output, clock_step_count)
        if self._with_line_protocol:
            messages += [(self._topics.influx, lines) for lines in encode_line_protocol(self._site, output)]
        return messages

    def _encode_json(self, output: Output, clock_step_count: int) -> list[OutboxMessage]:
        topics = self._topics
        if isinstance(output, IncidentMessage):
            payload, is_alert = encode_message_payload(output), output.severity != "info"
            return [(topics.events, payload), *[(topics.alerts, payload)] * is_alert]
        if isinstance(output, CleanSlot):
            salt = b"clean%d" % clock_step_count
            return [
                (topics.format_clean_topic(node), _add_key(payload, salt))
                for node, payload in encode_clean_payloads(output)
            ]
        payload = _add_key(encode_late_payload(output), b"late%d" % clock_step_count)
        return [(topics.format_late_topic(output.reading.node), payload)]


def _add_key(payload: bytes, salt: bytes) -> bytes:
    """Return the JSON object `payload` with a `key` that only its redeliveries share.

    Slot times repeat after the clock steps back, so `salt` includes the number of steps.
    """
    key = blake2b(payload, digest_size=8, salt=salt).hexdigest().encode()
    return b'%s,"key":"%s"}' % (payload[:-1], key)
