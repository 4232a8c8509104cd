"""The time column of a table, in the formats that spreadsheets and loggers use."""

import math
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from dateutil import parser as date_parser

from sinknode.names import quote_text
from sinknode.times import DAY_SECONDS, MAX_EPOCH_SECONDS, parse_epoch_count, to_epoch_seconds
from sinknode.traces.cells.numbers import find_decimal_marks, parse_number
from sinknode.traces.factorize import factorize
from sinknode.types import BoolArray, Float64Array

DateOrder = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal["seconds", "days"]

_TIME_OF_DAY = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<meridiem>[ap])\.? ?m\.?)? ?(?P<utc>z|utc|gmt)? ?(?P<offset>[+-]\d\d(?::?\d\d)?)?"
)
_TIME_OF_DAY_PATTERN = re.compile(_TIME_OF_DAY, re.ASCII)
# C's asctime and JavaScript put a year or a zone's name after the time of day.
_DATE_AND_TIME = re.compile(
    rf"(?P<date>.{{5,40}}?)(?:(?:t|,? (?:at )?){_TIME_OF_DAY}(?: utc| \(.*\)|(?P<year> \d{{4}}))?)?", re.ASCII
)
_NUMERIC_DATE = re.compile(r"(?:[a-z]{3,9},? )?(\d{1,4})([-/. ]) ?(\d\d?)[-/. ] ?(\d{1,4})\.?", re.ASCII)
_COMPACT_TIME = re.compile(
    r"((?:19|20)\d\d[01]\d[0-3]\d)T?((?:[0-2]\d[0-5]\d(?:[0-5]\d(?:\.\d+)?)?)?(?:Z|[+-]\d+)?)"
)
_ROUNDED_EPOCH_COUNT = re.compile(r"\d[.,]\d{0,8}[eE]\+?\d+")
# 1970 to 2100, as a spreadsheet counts days.
_SPREADSHEET_DAYS = range(25_569, 73_051)


class AmbiguousTimestampError(Exception):
    """The column as a whole can be read in two ways."""

    cell = ""
    """The cell whose parsing raised the error."""


class ParsedTimes(NamedTuple):
    seconds: Float64Array
    """Since 1970, with a time that has no offset taken as UTC. NaN for an unreadable cell."""
    is_local: BoolArray
    """Whether the cell has no offset."""
    errors: dict[int, str]
    """By cell index."""


def is_date(cell: str) -> bool:
    """Return whether `cell` is a date, with or without a time of day. A plain number is not."""
    match = _match_date_and_time(cell)
    return bool(
        match and (_NUMERIC_DATE.fullmatch(match["date"]) or _parse_named_month_date(_get_date(match)))
    )


def is_time_of_day(cell: str) -> bool:
    return ":" in cell and _TIME_OF_DAY_PATTERN.fullmatch(" ".join(cell.lower().split())) is not None


class TimeParser:
    """Parses time cells in bulk. `read_column` yields all cells, for when one alone is ambiguous."""

    def __init__(
        self, read_column: Callable[[], Iterable[str]], order: DateOrder | None, unit: TimeUnit | None
    ) -> None:
        self._read_column, self._given_order, self._given_unit = read_column, order, unit
        self._parse_date = lru_cache(maxsize=1024)(self._parse_uncached_date)

    def parse_cells(self, cells: list[str]) -> ParsedTimes:
        if parsed := _parse_iso_cells(cells):
            return parsed
        distinct_cells, indices = factorize(cells)
        seconds, is_local = np.full(len(distinct_cells), math.nan), np.zeros(len(distinct_cells), bool)
        reasons = {}
        for index, cell in enumerate(distinct_cells):
            try:
                seconds[index], is_local[index] = self._parse_cell(cell.strip())
            except (ValueError, OverflowError) as error:
                reasons[index] = f"{quote_text(cell)} is not a usable time: {error}"
            except AmbiguousTimestampError as error:
                error.cell = cell
                raise
        seconds = seconds[indices]
        errors = {index: reasons[indices[index]] for index in np.flatnonzero(np.isnan(seconds)).tolist()}
        return ParsedTimes(seconds, is_local[indices], errors)

    def _parse_cell(self, text: str) -> tuple[float, bool]:
        time = None
        if text[4:5] == "-":
            with suppress(ValueError):
                time = datetime.fromisoformat(text)
        elif compact := _COMPACT_TIME.fullmatch(text):
            time = datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
        elif text.isdecimal() or find_decimal_marks(text):
            return self._parse_count(text), self._given_unit == "days"
        time = time or self._parse_formatted_time(text)
        return to_epoch_seconds(time if time.tzinfo else time.replace(tzinfo=UTC)), time.tzinfo is None

    def _parse_count(self, text: str) -> float:
        if _ROUNDED_EPOCH_COUNT.fullmatch(text):
            raise ValueError("a spreadsheet has rounded it")
        count = int(text) if text.isdecimal() else parse_number(text, ".")
        if self._given_unit == "days":
            if int(count) not in _SPREADSHEET_DAYS:
                raise ValueError("the day number is not between 1970 and 2100")
            return round((count - _SPREADSHEET_DAYS.start) * DAY_SECONDS, 3)
        if int(count) in _SPREADSHEET_DAYS and not self._given_unit and self._could_all_be_days:
            raise AmbiguousTimestampError(
                f"{quote_text(text)} could be seconds or a spreadsheet's day number. "
                "Say which with --time-unit seconds or --time-unit days"
            )
        return parse_epoch_count(count)

    def _parse_formatted_time(self, text: str) -> datetime:
        match = _match_date_and_time(text)
        if not match or not (day := self._parse_date(_get_date(match))):
            raise ValueError("expected one such as 2024-03-04T10:00:00Z")
        hour = int(match["hour"] or 0)
        if match["meridiem"] and hour <= 12:
            hour = hour % 12 + 12 * (match["meridiem"] == "p")
        offset = match["offset"] or ("Z" if match["utc"] else "")
        return datetime.fromisoformat(
            f"{day}T{hour:02}:{match['minute'] or '00'}:{match['seconds'] or '00'}{offset}"
        )

    def _parse_uncached_date(self, text: str) -> date | None:
        # Not through dateutil, which silently swaps a day and a month that do not fit the given order.
        if not (match := _NUMERIC_DATE.fullmatch(text)):
            return _parse_named_month_date(text)
        fields = dict(zip("ymd" if len(match[1]) == 4 else self._order, match.group(1, 3, 4), strict=True))
        return date(_expand_year(int(fields["y"])), int(fields["m"]), int(fields["d"]))

    @cached_property
    def _order(self) -> DateOrder:
        return self._given_order or _infer_date_order(self._read_column())

    @cached_property
    def _could_all_be_days(self) -> bool:
        counts = (parse_number(cell, ".") for cell in self._read_column() if find_decimal_marks(cell))
        return all(int(count) in _SPREADSHEET_DAYS for count in counts)


def _parse_iso_cells(cells: list[str]) -> ParsedTimes | None:
    """Parse `cells` in one call if all are ISO 8601, and either all or none of them end in Z."""
    text = "\0".join(cells) + "\0"
    utc_count = text.count("Z\0")
    if text.count("-") != 2 * len(cells) or utc_count not in (0, len(cells)):
        return None
    try:
        # numpy warns of an offset, and applies it.
        with warnings.catch_warnings(action="error"):
            times = np.array(text.split("Z\0")[:-1] if utc_count else cells, "datetime64[us]")
    except ValueError, Warning:
        return None
    seconds = times.astype(np.int64) / 1e6
    if not ((seconds >= 0) & (seconds < MAX_EPOCH_SECONDS)).all():
        return None
    return ParsedTimes(seconds, np.full(len(cells), not utc_count), {})


def _match_date_and_time(cell: str) -> re.Match[str] | None:
    return _DATE_AND_TIME.fullmatch(" ".join(cell.lower().split()))


def _get_date(match: re.Match[str]) -> str:
    return match["date"] + (match["year"] or "")


def _expand_year(year: int) -> int:
    """Return a two-digit `year` as one between 1970 and 2069."""
    return year if year >= 100 else year + (1900 if year >= 70 else 2000)


class _DateParserInfo(date_parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Expand two digits independently of the current date."""
        return _expand_year(year)


_NAMED_MONTH_PARSER = date_parser.parser(_DateParserInfo(dayfirst=True))
_MONTH_NAME = re.compile("|".join(names[0].lower() for names in _DateParserInfo.MONTHS))


@lru_cache(maxsize=1024)
def _parse_named_month_date(text: str) -> date | None:
    """Return a date such as `Mon, 4 Mar 2024`. None unless `text` has just a day, a month name and a year."""
    if not _MONTH_NAME.search(text) or len(re.findall(r"\d+", text)) != 2:
        return None
    try:
        # dateutil fills an absent field from the default, so two defaults must give one result.
        results = {_NAMED_MONTH_PARSER.parse(text, datetime(2000 + 4 * n, n, n, tzinfo=UTC)) for n in (1, 3)}
    except ValueError, OverflowError:
        return None
    return results.pop().date() if len(results) == 1 else None


def _infer_date_order(cells: Iterable[str]) -> DateOrder:
    """Return the only order that fits all numeric dates in `cells`, or raise AmbiguousTimestampError."""
    dates: dict[tuple[int, int, int], re.Match[str]] = {}
    for text in dict.fromkeys(match["date"] for match in map(_match_date_and_time, cells) if match):
        if (match := _NUMERIC_DATE.fullmatch(text)) and len(match[1]) < 4:
            dates.setdefault((int(match[1]), int(match[3]), int(match[4])), match)
    # Dates with dots, such as 04.03.2024, never have the month first.
    day_first = [match[0] for (a, b, _), match in dates.items() if b <= 12 and (a > 12 or match[2] == ".")]
    month_first = [match[0] for (a, b, _), match in dates.items() if a <= 12 < b]
    ambiguous = [match[0] for (a, b, _), match in dates.items() if a != b]
    # In 24/03/04 and 24/03/05 the day changes, not the year.
    is_last_varying = len({a for a, _, _ in dates}) < len({c for _, _, c in dates})
    year_first = [m[0] for m in dates.values() if len(m[4]) <= 2 and (is_last_varying or m[2] == "-")]
    if day_first and month_first:
        reason = f"{quote_text(day_first[0])} has the day first, but {quote_text(month_first[0])} the month"
    elif month_first:
        return "mdy"
    elif year_first:
        reason = f"{quote_text(year_first[0])} could have the year first or last"
    elif ambiguous and not day_first:
        reason = f"{quote_text(ambiguous[0])} could have the day or the month first"
    else:
        return "dmy"
    raise AmbiguousTimestampError(f"{reason}. Name the order with --date-order dmy, mdy or ymd")
