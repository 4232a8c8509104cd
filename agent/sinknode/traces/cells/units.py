"""Physical units in headings and cells."""

import re
from decimal import Decimal
from functools import lru_cache

_PREFIX_EXPONENTS = {"": 0, "G": 9, "M": 6, "k": 3, "h": 2, "c": -2, "m": -3, "µ": -6, "n": -9}
_PREFIXABLE = r"W|Wh|Wp|VA|var|V|A|Ah|Hz|J|Pa|bar|m|g|s|L|l|lx|Ω|Sv/h|S/cm|g/m³|g/L|W/m²"
_PREFIXED_UNIT = re.compile(rf"(?P<prefix>[{''.join(_PREFIX_EXPONENTS)}]?)(?P<base>{_PREFIXABLE})")
_OTHER_UNIT = re.compile(
    r"°[CF]?|K|%|pp[mb]|dB[Am]?|psi|inHg|mmHg|pH|rpm|mph|kn|min|h|in|ft|Bq/m³|(m³|[Ll]|gal|k?m|mm|ft)(/(s|min|h))?"
)
_SPELLINGS = {
    **dict.fromkeys(["c", "°c", "ºc", "℃", "degc", "celsius", "degreesc"], "°C"),
    **dict.fromkeys(["f", "°f", "ºf", "℉", "degf", "fahrenheit", "degreesf"], "°F"),
    **dict.fromkeys(["%rh", "%h", "rh%", "percent"], "%"),
    **dict.fromkeys(["deg", "degrees"], "°"),
    "lux": "lx",
    "volts": "V",
}
_SYMBOLS = {"\u03bc": "µ", "ug/": "µg/", "^2": "²", "^3": "³", "m2": "m²", "m3": "m³"}


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> str | None:
    """Return the standard spelling of the unit in `text`, or None if it is not a known unit."""
    unit = "".join(text.split())
    for spelling, symbol in _SYMBOLS.items():
        unit = unit.replace(spelling, symbol)
    if _PREFIXED_UNIT.fullmatch(unit) or _OTHER_UNIT.fullmatch(unit):
        return unit
    return _SPELLINGS.get(unit.lower())


def get_unit_exponent(unit: str, target_unit: str) -> int | None:
    """Return the power of ten that converts `unit` to `target_unit`. None unless only a prefix differs."""
    if unit == target_unit:
        return 0
    match, target_match = _PREFIXED_UNIT.fullmatch(unit), _PREFIXED_UNIT.fullmatch(target_unit)
    if not match or not target_match or match["base"] != target_match["base"]:
        return None
    return _PREFIX_EXPONENTS[match["prefix"]] - _PREFIX_EXPONENTS[target_match["prefix"]]


def shift_decimal_point(value: float, exponent: int) -> float:
    """Return `value` times 10 to the `exponent` without binary rounding: 1.1 kW is exactly 1100 W."""
    return float(Decimal(repr(value)).scaleb(exponent))
