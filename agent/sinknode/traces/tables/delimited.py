"""Splits lines of text into cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

Row = tuple[int, list[str]]
"""The number of a row's first line, and its cells."""

MAX_LINES_PER_ROW = 8
# The last lines of a sample are data rows, not a title.
_TAIL_LINE_COUNT = 3
# A comma that cannot be a decimal mark.
_SEPARATING_COMMA = re.compile(r"(?<!\d),|,(?!\d)|,\d*[,.]")


def find_delimiter(lines: list[str], is_header: Callable[[list[str]], bool]) -> str | None:
    """Return the delimiter of a sample of `lines`, or None for runs of whitespace."""
    scores = {delimiter: _count_regular_rows(lines, delimiter) for delimiter in (*"\t;|, ", None)}
    # Names may contain any delimiter, so one that also splits the header takes precedence.
    for delimiter in "\t;|,":
        rows = (cells for _, cells in split_rows(lines, delimiter))
        if 2 * scores[delimiter] >= len(lines) and any(len(cells) > 1 and is_header(cells) for cells in rows):
            return delimiter
    if scores[" "] >= scores[","] and not any(map(_SEPARATING_COMMA.search, lines[-_TAIL_LINE_COUNT:])):
        del scores[","]
    # Beside a semicolon, commas are decimal marks, and beside a comma, spaces are part of a time or a title.
    # So the earlier delimiter is chosen unless it is far less regular.
    best = next(delimiter for delimiter, score in scores.items() if 2 * score >= max(scores.values()))
    is_aligned = scores[None] > scores[" "] or 2 * sum("  " in line for line in lines) > len(lines)
    return None if best == " " and is_aligned else best


def split_rows(lines: list[str], delimiter: str | None, first_line_number: int = 1) -> Iterator[Row]:
    """Yield the rows of `lines`. A line with an unpaired quote is split as if quotes were plain text."""
    if delimiter and any('"' in line for line in lines):
        with suppress(csv.Error):
            rows = list(
                csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
            )
            if len(rows) == len(lines):
                yield from enumerate(rows, first_line_number)
                return
    index = 0
    while index < len(lines):
        line, quoted_row = lines[index], None
        if '"' in line:
            quoted_row = _parse_quoted_row(lines[index : index + MAX_LINES_PER_ROW], delimiter)
        cells, line_count = quoted_row or (line.split(delimiter), 1)
        yield first_line_number + index, cells
        index += line_count


def _parse_quoted_row(lines: Sequence[str], delimiter: str | None) -> tuple[list[str], int] | None:
    """Return the first row's cells and its number of lines, or None if its quotes do not pair up."""
    terminated_lines = (line + "\n" for line in lines)
    reader = csv.reader(
        terminated_lines, delimiter=delimiter or " ", skipinitialspace=delimiter != " ", strict=True
    )
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None


def _count_regular_rows(lines: list[str], delimiter: str | None) -> int:
    """Return how many rows have the most common cell count above 1."""
    widths = Counter(len(cells) for _, cells in split_rows(lines, delimiter) if len(cells) > 1)
    return max(widths.values(), default=0)
