"""Times and durations as devices and configs give them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from sinknode.names import quote_text

HOUR_SECONDS, DAY_SECONDS = 3600, 86400

# The year 2286. From 1973 until then, the magnitude of an epoch count determines its unit.
MAX_EPOCH_SECONDS = 1e10
_MIN_SCALED_EPOCH_SECONDS = 1e8

_EPOCH_COUNT_PATTERN = re.compile(r"\d{1,20}(\.\d*)?([eE]\+?\d{1,2})?", re.ASCII)
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": HOUR_SECONDS, "d": DAY_SECONDS}
_OFFSET_PATTERN = re.compile(r"(?i:UTC|GMT)?(?P<sign>[+-])(?P<hours>\d\d?)(:?(?P<minutes>[0-5]\d))?")
_DURATION_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+) ?([a-z]*)")


def parse_duration(text: str | float) -> float:
    """Return the seconds in a positive duration such as `30s` or `1.5h`. A bare number is seconds."""
    match = _DURATION_PATTERN.fullmatch(str(text).strip().lower())
    if not match or match[2] not in _SECONDS_PER_UNIT or not 0 < float(match[1]) < MAX_EPOCH_SECONDS:
        raise ValueError(f"{quote_text(text)} is not a duration such as 30s, 5m, 2h or 1d")
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]]


def parse_zone(name: str) -> tzinfo:
    """Return the zone of an IANA name, or of a fixed offset such as `UTC-07:00`."""
    try:
        if offset := _OFFSET_PATTERN.fullmatch(name):
            sign = -1 if offset["sign"] == "-" else 1
            return timezone(sign * timedelta(hours=int(offset["hours"]), minutes=int(offset["minutes"] or 0)))
        return UTC if name.upper() in ("UTC", "GMT") else ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError(f"{quote_text(name)} is not a time zone such as Europe/Oslo or UTC+01:00") from None


def parse_epoch_count(count: str | float) -> float:
    """Return epoch seconds for a count of seconds, milli-, micro- or nanoseconds since 1970."""
    number = count if not isinstance(count, str) else int(count) if count.isdecimal() else float(count)
    for scale in (1, 10**3, 10**6, 10**9):
        if (_MIN_SCALED_EPOCH_SECONDS * scale if scale > 1 else 0) <= number < MAX_EPOCH_SECONDS * scale:
            return number / scale
    raise ValueError(f"{quote_text(count)} is not a time since 1970 in s, ms, us or ns")


def to_epoch_seconds(time: datetime) -> float:
    seconds = time.timestamp()
    if not 0 <= seconds < MAX_EPOCH_SECONDS:
        raise ValueError(f"the year {time.year} is not between 1970 and 2286")
    return seconds


def parse_device_time(value: Any, zone: tzinfo | None) -> float | None:
    """Return a payload's time in epoch seconds, or None if it has no offset and `zone` is None."""
    if isinstance(value, str) and not _EPOCH_COUNT_PATTERN.fullmatch(value):
        time = datetime.fromisoformat(value)
        if time.tzinfo is None:
            return to_epoch_seconds(time.replace(tzinfo=zone)) if zone else None
        return to_epoch_seconds(time)
    if type(value) not in (str, int, float):
        raise ValueError(f"expected an ISO 8601 time or an epoch count, got {quote_text(value)}")
    return parse_epoch_count(value)


def to_datetime(time: float) -> datetime:
    """Convert seconds since the Unix epoch to a UTC datetime."""
    return datetime.fromtimestamp(time, UTC)


def format_iso_time(time: float) -> str:
    """Format seconds since the Unix epoch as ISO 8601 with the suffix Z."""
    return to_datetime(time).isoformat().replace("+00:00", "Z")


def format_zoned_time(time: float, zone: tzinfo | None = None) -> str:
    """Format seconds since the Unix epoch for a terminal, in `zone` or the local one, which is named."""
    return f"{to_datetime(time).astimezone(zone):%Y-%m-%d %H:%M:%S %Z}"
