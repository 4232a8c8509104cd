"""Encodes outputs as MQTT payloads."""

import math
from collections.abc import Iterator

import msgspec

from sinknode.records import QUALITY_NAMES, CleanSlot, IncidentMessage, LateReading, Quality
from sinknode.times import format_iso_time

_encode_json = msgspec.json.Encoder().encode  # writes NaN as null
_TOPIC_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/+#"})


class _ValuesPayload(msgspec.Struct, omit_defaults=True, gc=False):
    """The dictionaries are keyed by quantity."""

    time: str
    node: str
    values: dict[str, float]
    quality: dict[str, str]
    raw: dict[str, float]
    margin: dict[str, float]
    held: tuple[str, ...] = ()


def encode_topic_level(name: str) -> str:
    """Return `name` as exactly one topic level, from which percent-decoding restores it."""
    return name.translate(_TOPIC_ESCAPES)


def encode_clean_payloads(slot: CleanSlot) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the payload of each node in `slot`."""
    time, payload = format_iso_time(slot.time), None
    columns = (column.tolist() for column in (slot.value, slot.quality, slot.raw, slot.margin, slot.is_held))
    for node, quantity, value, quality, raw, margin, is_held in zip(
        slot.nodes, slot.quantities, *columns, strict=True
    ):
        if payload is None or payload.node != node:
            if payload is not None:
                yield payload.node, _encode_json(payload)
            payload = _ValuesPayload(time, node, {}, {}, {}, {})
        payload.values[quantity], payload.quality[quantity] = value, QUALITY_NAMES[quality]
        if not math.isnan(raw):
            payload.raw[quantity] = raw
        if not math.isnan(margin):
            payload.margin[quantity] = margin
        if is_held:
            payload.held += (quantity,)
    if payload is not None:
        yield payload.node, _encode_json(payload)


def encode_late_payload(late: LateReading) -> bytes:
    """Return the shape of a clean payload, with the reading's own time."""
    reading = late.reading
    raw = {quantity: value for quantity, value in reading.values.items() if not math.isnan(value)}
    quality = {
        quantity: QUALITY_NAMES[Quality.UNCHECKED if quantity in raw else Quality.MISSING]
        for quantity in reading.values
    }
    time = format_iso_time(reading.time)
    return _encode_json(_ValuesPayload(time, reading.node, reading.values, quality, raw, {}))


def encode_message_payload(message: IncidentMessage) -> bytes:
    return _encode_json(message)
