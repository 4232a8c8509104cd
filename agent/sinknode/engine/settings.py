"""The properties of a site that the engine cannot learn from its readings."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

import msgspec

from sinknode.errors import InputError
from sinknode.incidents.rules import AlertRules
from sinknode.names import normalize_keys, normalize_name
from sinknode.records import SignalKind
from sinknode.times import DAY_SECONDS, HOUR_SECONDS
from sinknode.types import Locations

MIN_PERIOD_SECONDS, MAX_PERIOD_SECONDS = 0.01, 366 * DAY_SECONDS
ON_CHANGE_PERIOD_SECONDS = 60.0
ON_CHANGE_SUFFIX = "/on_change"
"""Appended to a periodic source's name to name the source of its on-change quantities."""
MAX_LAG_SLOTS = 240
_DEFAULT_LAG_SLOTS, _MAX_DEFAULT_LAG_SECONDS = 2, 600
MAX_ABSOLUTE_VALUE = 1e30
"""No instrument reads more, and the model's float32 range ends soon after."""


class SourceSettings(msgspec.Struct, frozen=True, kw_only=True):
    """How the nodes of one source report. Durations are in seconds."""

    period: float | None = None
    """The slot length. If None, it is inferred for each node."""
    on_change: bool = False
    """Nodes report only changes, so the last reading is held until the node is silent."""
    heartbeat: float = 25 * HOUR_SECONDS
    """The longest that a reading is held. If infinite, only an offline notice makes a node silent."""
    ranges: dict[str, tuple[float, float]] = {}
    """The valid range by quantity; a reading outside it is faulty."""
    passthrough: tuple[str, ...] = ()
    """Lower-case glob patterns of the quantities that the model never sees: counters, angles, switches."""
    units: dict[str, str] = {}
    kinds: dict[str, SignalKind] = {}

    def get_range(self, quantity: str) -> tuple[float, float]:
        default = -MAX_ABSOLUTE_VALUE, MAX_ABSOLUTE_VALUE
        low, high = normalize_keys(self.ranges).get(normalize_name(quantity), default)
        return max(low, -MAX_ABSOLUTE_VALUE), min(high, MAX_ABSOLUTE_VALUE)

    def is_passthrough(self, quantity: str) -> bool:
        return matches_any_glob(quantity, self.passthrough)

    def get_unit(self, quantity: str) -> str | None:
        return _look_up_quantity(self.units, quantity)

    def get_kind(self, quantity: str) -> SignalKind | None:
        return _look_up_quantity(self.kinds, quantity)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    period: float | None = None
    """The slot length of the sources that have none."""
    lag: int | None = None
    """Slots until an output is final. By default 2, or fewer where that would be over 10 minutes."""
    clock: Literal["wall", "data"] = "data"
    """What ends slots: ticks, or the times of the readings."""
    sources: dict[str, SourceSettings] = {}
    locations: Locations = {}
    max_series: int = 50_000
    rules: AlertRules = AlertRules()

    def __post_init__(self) -> None:
        if self.lag is not None and not 0 <= self.lag <= MAX_LAG_SLOTS:
            raise InputError(f"lag must be from 0 to {MAX_LAG_SLOTS} slots, not {self.lag}")
        for period in (self.period, *(source.period for source in self.sources.values())):
            if period is not None and not MIN_PERIOD_SECONDS <= period <= MAX_PERIOD_SECONDS:
                raise InputError(f"period must be from 0.01 s to 366 days, not {period:g} s")

    def get_source(self, name: str) -> SourceSettings:
        return self.sources.get(name) or SourceSettings()

    def get_period(self, name: str) -> float | None:
        """Return the slot length of the source `name`, or None if it is inferred for each node."""
        source = self.get_source(name)
        return source.period or self.period or (ON_CHANGE_PERIOD_SECONDS if source.on_change else None)

    def get_lag(self, period: float) -> int:
        if self.lag is not None:
            return self.lag
        return min(_DEFAULT_LAG_SLOTS, int(_MAX_DEFAULT_LAG_SECONDS // period))


@lru_cache(maxsize=1024)
def matches_any_glob(quantity: str, patterns: tuple[str, ...]) -> bool:
    name = normalize_name(quantity.lower())
    return any(fnmatchcase(name, normalize_name(pattern)) for pattern in patterns)


def _look_up_quantity[T](table: Mapping[str, T], quantity: str) -> T | None:
    """Return the value of the key `quantity`, else of the last key that matches it as a glob, in any case."""
    table, quantity = normalize_keys(table), normalize_name(quantity)
    if quantity in table:
        return table[quantity]
    name = quantity.lower()
    return next((table[key] for key in reversed(list(table)) if fnmatchcase(name, key.lower())), None)
