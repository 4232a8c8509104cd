"""The record type, limits and value conversions that all payload parsers use."""

import math
from collections.abc import Iterable
from typing import Any

import msgspec

from sinknode.names import MISSING_VALUE_TOKENS
from sinknode.sources.scope_registry import Scope

MAX_PAYLOAD_BYTES = 256 * 1024
MAX_NESTING_DEPTH = 8
MAX_FIELD_COUNT = 1024
TOO_MANY_FIELDS_REASON = f"the payload has more than {MAX_FIELD_COUNT} fields"

_STATES = {
    "on": True,
    "true": True,
    "off": False,
    "false": False,
    "open": True,
    "close": False,
    "closed": False,
}


class ParsedRecord(msgspec.Struct, gc=False):
    """Part of a payload, before the source's lists and names are applied. `time` is None if it has none."""

    node: str
    time: Any
    fields: dict[str, Any]
    age: float = 0.0
    """Seconds before its arrival, for a record with a relative time."""
    is_ignored: bool = False
    scope: Scope = ()
    units: dict[str, str] = {}


def join_names(parts: Iterable[Any]) -> str:
    return "/".join(str(part) for part in parts if type(part) in (str, int) and part != "")


def coerce_value(field: Any) -> float | bool | None:
    """Return a number, NaN if reported as missing, a bool for a switch, or None for anything else."""
    if type(field) is bool:
        return field
    try:
        number = math.nan if field is None else float(field)
    except OverflowError:
        return math.nan
    except ValueError:
        number = None
    # `float` also accepts digit separators and the digits of other scripts.
    if number is None or (type(field) is str and ("_" in field or not field.strip().isascii())):
        word = field.strip().lower()
        return math.nan if word and word in MISSING_VALUE_TOKENS else _STATES.get(word)
    return number if math.isfinite(number) else math.nan


def count_values(fields: dict[str, Any]) -> int:
    return sum(coerce_value(field) is not None for field in fields.values())
