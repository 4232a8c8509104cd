"""The user's alert rules: limit alarms, suppressions and the site's time zone."""

import math
import re
from collections.abc import Iterable
from datetime import datetime
from fnmatch import fnmatchcase

import msgspec

from sinknode.names import normalize_name
from sinknode.records import IncidentKind, Severity
from sinknode.times import parse_duration, parse_zone

_TIME_RANGE = re.compile(r"([01]?\d|2[0-3]):([0-5]\d) ?- ?([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)")
_MAX_AGE_WITHOUT_DATE_SECONDS = 20 * 3600


class SeriesRule(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Selects series by name or by case-insensitive glob pattern."""

    node: str | tuple[str, ...] = "*"
    quantity: str | tuple[str, ...] = "*"

    def __post_init__(self) -> None:
        if not (self.node and self.quantity):
            raise ValueError("`node` and `quantity` must not be empty")

    def matches_series(self, node: str, quantity: str) -> bool:
        return _matches_name(node, self.node) and _matches_name(quantity, self.quantity)

    def describe(self) -> str:
        """List the keys that differ from their defaults."""
        return ", ".join(f"{key} = {value}" for key, value in msgspec.to_builtins(self).items())


class LimitRule(SeriesRule, frozen=True, kw_only=True):
    """Opens a `limit` incident when raw readings stay above `above` or below `below` for `duration`."""

    above: float | None = None
    below: float | None = None
    duration: str | float = msgspec.field(default=0, name="for")
    severity: Severity = "warning"

    def __post_init__(self) -> None:
        super().__post_init__()
        bounds = [bound for bound in (self.below, self.above) if bound is not None]
        if not bounds:
            raise ValueError("a limit needs `above`, `below` or both")
        if not all(map(math.isfinite, bounds)):
            raise ValueError(f"`above` and `below` must be finite, not {bounds}")
        if bounds != sorted(bounds):
            raise ValueError(f"`below` ({self.below:g}) must not exceed `above` ({self.above:g})")
        if self.quantity == "*":
            raise ValueError("a limit needs a `quantity`")
        self.get_duration_seconds()

    def get_duration_seconds(self) -> float:
        return 0.0 if self.duration in (0, "0", "0s") else parse_duration(self.duration)


class SuppressionRule(SeriesRule, frozen=True, kw_only=True):
    """Keeps an incident at severity `info` while it meets every condition that is given."""

    kind: IncidentKind | tuple[IncidentKind, ...] | None = None
    min_magnitude: float | None = None
    """Applies to incidents whose absolute magnitude is less than this."""
    hours: str | None = None
    """A local time range such as "22:00-06:00"; the end is exclusive."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.node, self.quantity, self.kind, self.min_magnitude, self.hours) == ("*", "*", *[None] * 3):
            raise ValueError("a suppression needs `node`, `quantity`, `kind`, `min_magnitude` or `hours`")
        if self.min_magnitude is not None and not self.min_magnitude > 0:
            raise ValueError(f"`min_magnitude` must be positive, not {self.min_magnitude:g}")
        if self.hours is not None:
            _parse_time_range(self.hours)

    def matches_incident(self, kind: IncidentKind, magnitude: float, local_time: datetime) -> bool:
        if self.kind is not None and kind not in _to_tuple(self.kind):
            return False
        if self.min_magnitude is not None and abs(magnitude) >= self.min_magnitude:
            return False
        if self.hours is None:
            return True
        start_minute, end_minute = _parse_time_range(self.hours)
        minute = 60 * local_time.hour + local_time.minute
        if start_minute < end_minute:
            return start_minute <= minute < end_minute
        return minute >= start_minute or minute < end_minute


class AlertRules(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    timezone: str | None = None
    """The zone of `hours` and of the times in message texts. Without one, both are UTC."""
    limits: tuple[LimitRule, ...] = ()
    suppressions: tuple[SuppressionRule, ...] = ()

    def __post_init__(self) -> None:
        if self.timezone is not None:
            parse_zone(self.timezone)

    def is_suppressed(
        self, kind: IncidentKind, series: Iterable[tuple[str, str]], magnitude: float, time: float
    ) -> bool:
        """Return whether each (node, quantity) in `series` has a suppression that applies at `time`."""
        if not self.suppressions:
            return False
        local_time = self._to_local_time(time)
        rules = [rule for rule in self.suppressions if rule.matches_incident(kind, magnitude, local_time)]
        return bool(rules) and all(any(rule.matches_series(*names) for rule in rules) for names in series)

    def format_time(self, time: float, now: float) -> str:
        """Format `time` as "08:04", with the date if it is long before `now`."""
        pattern = "%H:%M" if now - time < _MAX_AGE_WITHOUT_DATE_SECONDS else "%Y-%m-%d %H:%M"
        return self._to_local_time(time).strftime(pattern) + ("" if self.timezone else " UTC")

    def _to_local_time(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, parse_zone(self.timezone or "UTC"))


def _to_tuple(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _matches_name(name: str, patterns: str | tuple[str, ...]) -> bool:
    """The equality test lets a name with brackets match itself."""
    name = normalize_name(name)
    return any(
        name == pattern or fnmatchcase(name.lower(), pattern.lower())
        for pattern in map(normalize_name, _to_tuple(patterns))
    )


def _parse_time_range(text: str) -> tuple[int, int]:
    """Return the start and end in minutes after midnight."""
    if match := _TIME_RANGE.fullmatch(text):
        start_hour, start_minute, end_hour, end_minute = map(int, match.groups())
        if (start_hour, start_minute) != (end_hour, end_minute):
            return 60 * start_hour + start_minute, 60 * end_hour + end_minute
    raise ValueError(f"invalid `hours` {text!r}: expected two different times, for example '22:00-06:00'")
