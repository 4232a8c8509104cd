"""Infers from a quantity's name and unit whether it can jump, and which quantities are redundant channels."""

import re
from functools import lru_cache

from sinknode.records import SignalKind

_INERTIAL_NAME = re.compile(
    r"\b(\w*temp(eratur[ae]?)?[cf]?|t[cf]|hum(idity)?|rh|dew ?point|co2|carbon dioxide)\b"
)
_SWITCHING_NAME = re.compile(
    r"\b(a?power|watts?|current|amps?|load|light|lux|illuminance|brightness|par|irradia\w+|radiation|shortwave"
    r"|uv|flow|sound|noise|(soil ?)?moisture|wind|gust|rain|precipitation|pir|motion|occupancy|rpm|speed)\b"
)
_INERTIAL_UNITS = {"°C", "°F", "K", "Cel", "%RH"}
_SWITCHING_UNITS = {"W", "kW", "VA", "var", "A", "mA", "lx", "lux", "dB", "dBA", "W/m²", "L/min", "m³/h"}
_SETTING_NAME = re.compile(r"\b(set ?point|target|color|colour)\b")
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[a-zA-Z]{3})(?=\d)")
_CHANNEL_SUFFIX = re.compile(r"(?:[_. -][abAB]|(?<=[a-zA-Z]{3})[_. -]?\d)$")


@lru_cache(maxsize=1024)
def infer_signal_kind(quantity: str, unit: str | None = None) -> SignalKind | None:
    """Return `inertial` for a signal that cannot jump, `switching` for one that does, or None if unknown.

    A name that suggests both is `switching`, the kind that is never overwritten on the model's evidence.
    """
    words = _WORD_BOUNDARY.sub(" ", quantity).lower()
    if _SETTING_NAME.search(words) or unit in _SWITCHING_UNITS:
        return "switching"
    if unit in _INERTIAL_UNITS:
        return "inertial"
    if _SWITCHING_NAME.search(words):
        return "switching"
    return "inertial" if _INERTIAL_NAME.search(words) else None


def strip_channel_suffix(quantity: str) -> str:
    """Return the name that redundant channels share: `pm25` for `pm25_a`, and `light` for `light2`."""
    return _CHANNEL_SUFFIX.sub("", quantity)
