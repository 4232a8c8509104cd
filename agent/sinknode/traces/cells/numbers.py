"""Numbers as people, loggers and spreadsheets write them."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from sinknode.names import MISSING_VALUE_TOKENS, quote_text
from sinknode.traces.cells.units import parse_unit
from sinknode.traces.factorize import factorize
from sinknode.types import Float64Array, IndexArray

DecimalMark = Literal[".", ","]

SWITCH_VALUES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}
SWITCH_UNIT = "on/off"
"""The unit given to a value that was written as one of `SWITCH_VALUES`."""

_NUMBER_PATTERNS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?=,?\d)(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?([eE][+-]?\d+)?"),
}
_NUMBER_WITH_SUFFIX = re.compile(r"(\W{0,2}\d[\d.,'\s]{0,30})([^\d.,'\s].{0,11})")
_TYPOGRAPHY = str.maketrans("\u2212\uff0d\u00a0\u202f\u2019\uff0e", "--  '.")


class ParsedValues(NamedTuple):
    values: Float64Array
    """NaN for a cell that is missing or unreadable."""
    units: Sequence[str | None]
    unit_indices: IndexArray
    """The index into `units` of each cell."""
    errors: dict[int, str]
    """By cell index."""


def find_decimal_marks(cell: str) -> list[DecimalMark]:
    """Return the decimal marks under which `cell` is a number: both for 12 and for 1,234."""
    text = cell.strip().translate(_TYPOGRAPHY)
    return [mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(text)]


def split_unit(cell: str) -> tuple[str, str | None]:
    """Return the number and the unit of a cell such as `21.0 °C`, or `cell` and None."""
    match = _NUMBER_WITH_SUFFIX.fullmatch(cell.strip())
    unit = parse_unit(match[2]) if match else None
    # Without a space, `1A` and `2F` are more likely names than values.
    if match and unit and (match[1][-1].isspace() or not match[1].isdecimal() or not match[2].isalpha()):
        return match[1], unit
    return cell, None


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark, with or without a unit."""
    return bool(find_decimal_marks(split_unit(cell)[0]))


def parse_number(cell: str, mark: DecimalMark) -> float:
    """Return the number in `cell`, or NaN if it is missing. `mark` applies where the cell allows both."""
    if mark == "." and "_" not in cell:
        with suppress(ValueError):
            if not math.isinf(number := float(cell)):
                return number
    text = cell.strip().translate(_TYPOGRAPHY)
    if text.lower() in MISSING_VALUE_TOKENS:
        return math.nan
    marks = find_decimal_marks(text)
    if not marks:
        raise ValueError(f"{quote_text(cell)} is not a number")
    separators = "[, ']" if (mark if mark in marks else marks[0]) == "." else "[. ']"
    number = float(re.sub(separators, "", text).replace(",", "."))
    if math.isinf(number):
        raise ValueError(f"{quote_text(cell)} is too large for a 64-bit float")
    return number


class ValueParser:
    """Parses value cells in bulk. `missing` adds texts and numbers that stand for a missing value."""

    def __init__(self, mark: DecimalMark, missing: Iterable[str], accept_switches: bool) -> None:
        self._mark: DecimalMark = mark
        self._missing_tokens = {token.strip().lower() for token in missing}
        self._missing_numbers = [
            parse_number(token, mark) for token in self._missing_tokens if find_decimal_marks(token)
        ]
        self._switch_values = SWITCH_VALUES if accept_switches else {}
        self._parse_cell = lru_cache(maxsize=8192)(self._parse_uncached_cell)

    def parse_cells(self, cells: list[str]) -> ParsedValues:
        parsed = self._parse_plain_cells(cells) or self._parse_distinct_cells(cells)
        parsed.values[np.isin(parsed.values, self._missing_numbers)] = np.nan
        return parsed

    def _parse_plain_cells(self, cells: list[str]) -> ParsedValues | None:
        """Return None unless every cell is empty or a number as JSON writes it, decimal mark aside."""
        if self._mark == ",":
            if "." in (text := "\0".join(cells)):
                return None
            cells = text.replace(",", ".").split("\0")
        try:
            numbers = msgspec.convert(
                cells if all(cells) else [cell or "nan" for cell in cells], list[float], strict=False
            )
        except msgspec.ValidationError, UnicodeError:
            return None
        values = np.fromiter(numbers, np.float64, len(numbers))
        if np.isinf(values).any():
            return None
        return ParsedValues(values, [None], np.zeros(len(cells), np.intp), {})

    def _parse_distinct_cells(self, cells: list[str]) -> ParsedValues:
        distinct_cells, indices = factorize(cells)
        values, cell_units, reasons = zip(*map(self._parse_cell, distinct_cells), strict=True)
        units, unit_indices = factorize(cell_units)
        bad_indices = np.flatnonzero(np.array(list(map(bool, reasons)))[indices])
        errors = {index: reasons[indices[index]] for index in bad_indices.tolist()}
        return ParsedValues(np.array(values)[indices], units, unit_indices[indices], errors)

    def _parse_uncached_cell(self, cell: str) -> tuple[float, str | None, str]:
        """Return the value, the unit and an error message, which is empty for a readable cell."""
        word = cell.strip().lower()
        if word in self._missing_tokens:
            return math.nan, None, ""
        if word in self._switch_values:
            return self._switch_values[word], SWITCH_UNIT, ""
        number_text, unit = split_unit(cell)
        try:
            return parse_number(number_text, self._mark), unit, ""
        except ValueError as error:
            return math.nan, None, str(error)
