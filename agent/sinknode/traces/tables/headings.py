"""What a column heading states: the column's role, its unit, and the zone and date order of times."""

import re
from collections.abc import Iterable, Mapping
from datetime import tzinfo
from functools import lru_cache

from sinknode.names import normalize_name
from sinknode.times import parse_zone
from sinknode.traces.cells.timestamps import DateOrder
from sinknode.traces.cells.units import parse_unit

# Each in order of preference. Case, spaces and punctuation do not count.
TIME_HEADINGS = (
    *("time", "timestamp", "datetime", "timestamp ms", "time ms", "ts", "date"),
    *("unix time", "created at", "received at", "last changed", "epoch"),
)
NODE_HEADINGS = (
    *("node", "node id", "mote", "mote id", "device", "device id", "station", "station id", "sensor id"),
    *("sensor", "entity id", "room", "location", "name", "id", "series", "topic", "host"),
)
QUANTITY_HEADINGS = (
    *("quantity", "metric", "variable", "parameter", "field", "measurement"),
    *("sensor", "type", "name"),
)
VALUE_HEADINGS = ("value", "reading")
UNIT_HEADINGS = ("unit of measurement", "units", "unit")
ROW_NUMBER_HEADINGS = ("#", "record", "entry id", "row", "table")

_BRACKETED = re.compile(r"[(\uff08]([^()\uff08\uff09]*)[)\uff09]|\[([^\[\]]*)\]")
_UTC_OFFSET = re.compile(r"(?<![a-z])(?:utc|gmt)(?: ?[+\u2212-] ?\d\d?(?::?\d\d)?)?(?![a-z])", re.IGNORECASE)
# An IANA name, a numeric offset, or abbreviations such as CET and PST/PDT.
_ZONE_LABEL = re.compile(r"[A-Z][a-z]+(/[A-Z][\w+-]+)+|[+-]\d\d:?\d\d|[A-Z]{2,3}T(/[A-Z]{2,3}T)?")
_DATE_PATTERN = re.compile(r"(?<![a-z])([dmy])\1*[-/.]([dmy])\2*[-/.]([dmy])\3*(?![a-z])")
_DATE_ORDERS: dict[str, DateOrder] = {"dmy": "dmy", "mdy": "mdy", "ymd": "ymd"}
_QUANTITY_WORD = re.compile(
    r"(?<![a-z])(temp(erature)?|hum(idity)?|rh|dew_?point|pressure|moisture|co2|t?voc|pm_?(10|2[._]?5|1)"
    r"|illuminance|light|lux|noise|power|energy|voltage|current|frequency|battery|rssi|linkquality"
    r"|flow|rain|wind|field\d)(?![a-z])"
)


@lru_cache(maxsize=4096)
def normalize_heading(heading: str) -> str:
    """Return `heading` without case, spacing, punctuation, bracketed text and a UTC offset."""
    text = _UTC_OFFSET.sub("", _BRACKETED.sub("", normalize_name(heading))).lower()
    return re.sub(r"[\W_]", "", text) or heading.strip().lower()


def matches_heading(heading: str, headings: Iterable[str]) -> bool:
    return normalize_heading(heading) in map(normalize_heading, headings)


def find_heading(columns: Mapping[int, str], headings: Iterable[str]) -> int | None:
    """Return the index of the column that has the first of `headings`. An exact match takes precedence."""
    indices = {normalize_heading(heading): index for index, heading in reversed(list(columns.items()))}
    exact_indices = {heading: index for index, heading in reversed(list(columns.items()))}
    matches = (exact_indices.get(heading, indices.get(normalize_heading(heading))) for heading in headings)
    return next((index for index in matches if index is not None), None)


def split_heading(heading: str) -> tuple[str, str | None]:
    """Return the name and the unit in a heading such as `Temp (°C)` or `Temp, °F (S/N 12)`."""
    name = _BRACKETED.sub("", heading).strip()
    prefix, _, suffix = name.rpartition(",")
    if prefix and (unit := parse_unit(suffix)):
        return prefix.strip(), unit
    return name, next(filter(None, map(parse_unit, _find_bracketed_texts(heading))), None)


def find_quantity_word(name: str) -> re.Match[str] | None:
    """Return the last word of `name`, in lower case, that is a common name of a quantity."""
    return next(reversed(list(_QUANTITY_WORD.finditer(name.lower()))), None)


def find_zone(heading: str) -> tzinfo | None:
    """Return the zone in a time heading. Raise ValueError for `CST`, or `GMT 07` without a sign."""
    offset = _UTC_OFFSET.search(heading)
    if offset and not re.match(r"[ _]?\d", heading[offset.end() :]):
        return parse_zone(offset[0].replace(" ", "").replace("\u2212", "-"))
    label = next(filter(_ZONE_LABEL.fullmatch, _find_bracketed_texts(heading)), None)
    if offset or (label and label.isupper()):
        raise ValueError(
            f"the heading {heading!r} has an ambiguous time zone. "
            "Name it with --timezone, such as America/Chicago or UTC-06:00"
        )
    return parse_zone(label) if label else None


def find_date_order(heading: str) -> DateOrder | None:
    """Return the order of a pattern such as DD/MM/YYYY in a time heading."""
    match = _DATE_PATTERN.search(heading.lower())
    return _DATE_ORDERS.get("".join(match.groups())) if match else None


def _find_bracketed_texts(heading: str) -> list[str]:
    return [(match[1] or match[2] or "").strip() for match in _BRACKETED.finditer(heading)]
