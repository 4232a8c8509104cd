"""Formatting of the names, numbers and durations in message texts."""

import math
from collections.abc import Iterable

import numpy as np

from sinknode.times import DAY_SECONDS, HOUR_SECONDS

MAX_NAMES_IN_TEXT = 8
_MAX_POSITIONAL_MAGNITUDE = 1e12  # larger numbers have an exponent


def sort_names(names: Iterable[str]) -> list[str]:
    """Sort by length first, so that "9" precedes "10"."""
    return sorted(names, key=lambda name: (len(name), name))


def format_names(names: Iterable[str]) -> str:
    sorted_names = sort_names(names)
    omitted_count = len(sorted_names) - MAX_NAMES_IN_TEXT
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(sorted_names[:MAX_NAMES_IN_TEXT]) + suffix


def format_duration(seconds: float) -> str:
    """Format in the largest unit that gives at least 2, for example "90 min" or "2.5 h"."""
    for unit_seconds, unit in ((DAY_SECONDS, "days"), (HOUR_SECONDS, "h")):
        if seconds >= 2 * unit_seconds:
            return f"{round(seconds / unit_seconds, 1):g} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.3g} s"


def round_to_scale(number: float, scale: float, digit_count: int = 3) -> float:
    """Round `number` to `digit_count` significant digits of `scale`, but never to less than an integer."""
    if scale == 0 or not math.isfinite(scale):
        return float(f"{number:.6g}")
    decimal_count = max(0, digit_count - 1 - math.floor(math.log10(abs(scale))))
    return round(number, decimal_count) + 0.0  # The addition turns -0.0 into 0.0.


def format_number(number: float, unit: str | None = None, scale: float = 0.0) -> str:
    """Format `number` with the decimals that two significant digits of `scale` need."""
    rounded = round_to_scale(number, scale, 2)
    is_positional = abs(rounded) < _MAX_POSITIONAL_MAGNITUDE
    text = np.format_float_positional(rounded, trim="-") if is_positional else f"{rounded:.6g}"
    return f"{text} {unit}" if unit else text


def format_range(low: float, high: float) -> str:
    scale = max(high - low, abs(high) / 1000)
    low_text, high_text = (format_number(bound, scale=scale) for bound in (low, high))
    return low_text if low_text == high_text else f"{low_text} to {high_text}"
