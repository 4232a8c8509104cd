"""Finds a table's header, and aligns the sections of a file whose header changes."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import NamedTuple

from sinknode.traces.cells.numbers import is_number
from sinknode.traces.cells.timestamps import is_date
from sinknode.traces.tables.delimited import Row
from sinknode.traces.tables.headings import normalize_heading

Headings = tuple[str, ...]

# Only this many leading columns are searched for a date.
_DATE_COLUMN_COUNT = 10


class Section(NamedTuple):
    """The rows under one header."""

    width: int
    cell_indices: Sequence[int] | None = None
    """For each column of the table, its index in these rows, or -1. None if the order is the same."""


def strip_cells(cells: Sequence[str]) -> Headings:
    """Return `cells` without surrounding whitespace and without trailing empty cells."""
    stripped = list(map(str.strip, cells))
    while stripped and not stripped[-1]:
        stripped.pop()
    return tuple(stripped)


def has_heading(heading_keys: Collection[str], cells: Sequence[str]) -> bool:
    """Return whether one of `cells` is among the normalized `heading_keys`."""
    return any(normalize_heading(cell) in heading_keys for cell in set(cells) if not cell[:1].isdecimal())


def find_first_row(sample: list[Row], heading_keys: Collection[str]) -> tuple[Row, bool, int]:
    """Return the table's first row, whether it is a header, and the table's width.

    The header is the fullest row that has one of `heading_keys`, or else the widest above the first dated
    row, or else the first row as wide as the data. If that row has numbers, the table has no header.
    """
    numeric_rows = [row for row in sample if any(map(is_number, row[1]))]
    data_width = Counter(len(cells) for _, cells in numeric_rows or sample).most_common(1)[0][0]
    named_rows = [row for row in sample if has_heading(heading_keys, row[1])]
    if not named_rows:
        undated_rows = list(takewhile(lambda row: not any(map(is_date, row[1][:_DATE_COLUMN_COUNT])), sample))
        if 0 < len(undated_rows) < len(sample):
            row = max(undated_rows, key=lambda row: len(strip_cells(row[1])))
            if len(row[1]) >= data_width:
                return row, True, len(row[1])
        row = next(row for row in sample if len(row[1]) >= data_width)
        return (numeric_rows[0], False, data_width) if row in numeric_rows else (row, True, len(row[1]))
    wide_rows = [row for row in named_rows if len(row[1]) >= data_width] or named_rows
    fullest = max((set(strip_cells(cells)) - {""} for _, cells in wide_rows), key=len)
    # A later section may have more columns than the first.
    row = next(row for row in named_rows if _is_mostly_in(set(strip_cells(row[1])) - {""}, fullest))
    return row, True, len(row[1])


def align_sections(headers: Sequence[Headings]) -> tuple[list[str], dict[Headings, Section]]:
    """Return the union of `headers`, and how the rows under each header map to it."""
    keys_by_header = {header: _index_headings(header) for header in headers}
    columns = list(dict.fromkeys(key for keys in keys_by_header.values() for key in keys))
    sections = {
        header: Section(len(header), [keys.get(column, -1) for column in columns])
        for header, keys in keys_by_header.items()
    }
    return [heading for heading, _ in columns], sections


def _is_mostly_in(headings: set[str], other_headings: set[str]) -> bool:
    return headings == other_headings or 2 * len(headings & other_headings) > max(2, len(headings))


def _index_headings(header: Headings) -> dict[tuple[str, int], int]:
    """Return the column index by heading and by how often that heading has occurred before."""
    counts = Counter[str]()
    indices = {}
    for index, heading in enumerate(header):
        indices[heading, counts[heading]] = index
        counts[heading] += 1
    return indices
