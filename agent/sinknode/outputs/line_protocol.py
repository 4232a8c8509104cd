"""Engine outputs as InfluxDB line protocol, with timestamps in nanoseconds."""

import math
import re
from collections import defaultdict
from functools import lru_cache

from sinknode.records import QUALITY_NAMES, CleanSlot, IncidentMessage, LateReading, Output

# InfluxDB has no escape for a backslash in a tag, and a trailing one would escape the next delimiter.
_PERCENT_ENCODED = re.compile(r"\\|%(?=5C|25)")
_TAG_ESCAPES = str.maketrans({character: f"\\{character}" for character in ",= "})
_STRING_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": " "})


def encode_line_protocol(site: str, output: Output) -> list[bytes]:
    """Return one payload for an incident message or a late reading, and one for each node of a slot."""
    if isinstance(output, CleanSlot):
        lines_by_node = _format_slot(site, output)
    elif isinstance(output, IncidentMessage):
        lines_by_node = [[_format_incident(site, output)]]
    else:
        lines_by_node = [_format_late_reading(site, output)]
    return ["".join(lines).encode() for lines in lines_by_node if lines]


def _format_slot(site: str, slot: CleanSlot) -> list[list[str]]:
    lines: dict[str, list[str]] = defaultdict(list)
    columns = (column.tolist() for column in (slot.value, slot.quality, slot.raw, slot.margin))
    for node, quantity, value, quality, raw, margin in zip(
        slot.nodes, slot.quantities, *columns, strict=True
    ):
        key = _format_series_key("sinknode", node=node, quantity=quantity, site=site)
        lines[node].append(
            _format_line(key, slot.time, value=value, quality=QUALITY_NAMES[quality], raw=raw, margin=margin)
        )
    return list(lines.values())


def _format_late_reading(site: str, late: LateReading) -> list[str]:
    reading = late.reading
    return [
        _format_line(
            _format_series_key("sinknode_late", node=reading.node, quantity=quantity, site=site),
            reading.time,
            value=value,
        )
        for quantity, value in reading.values.items()
        if math.isfinite(value)
    ]


def _format_incident(site: str, message: IncidentMessage) -> str:
    return _format_line(
        _format_series_key(
            "sinknode_incident", id=message.id, kind=message.kind, site=site, state=message.state
        ),
        message.time.timestamp(),
        severity=message.severity,
        text=message.text,
        nodes=", ".join(message.nodes),
        quantities=", ".join(message.quantities),
        start=message.start.timestamp(),
        magnitude=message.magnitude,
        value=message.value,
        baseline=message.baseline,
        unit=message.unit,
        cause=message.cause,
    )


@lru_cache(maxsize=65_536)
def _format_series_key(measurement: str, **tags: str) -> str:
    return ",".join([measurement, *(f"{key}={_escape_tag(value)}" for key, value in tags.items())])


def _escape_tag(value: str) -> str:
    return _PERCENT_ENCODED.sub(lambda match: f"%{ord(match[0]):02X}", value).translate(_TAG_ESCAPES)


def _format_line(series_key: str, time: float, **fields: str | float | None) -> str:
    """Omit the fields that are None or not finite, which line protocol cannot express."""
    field_set = ",".join(
        f'{key}="{value.translate(_STRING_ESCAPES)}"' if isinstance(value, str) else f"{key}={float(value)!r}"
        for key, value in fields.items()
        if isinstance(value, str) or (value is not None and math.isfinite(value))
    )
    return f"{series_key} {field_set} {round(time * 1e6) * 1000}\n"
