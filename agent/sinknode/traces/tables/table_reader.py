"""Tables as people save them: any common delimiter, title rows, empty rows and repeated headers."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import NamedTuple

from sinknode.errors import InputError
from sinknode.names import NOT_UTF8_MESSAGE, quote_text
from sinknode.traces.cells.numbers import DecimalMark, find_decimal_marks, parse_number, split_unit
from sinknode.traces.tables.delimited import Row, find_delimiter, split_rows
from sinknode.traces.tables.header import (
    Headings,
    Section,
    align_sections,
    find_first_row,
    has_heading,
    strip_cells,
)
from sinknode.traces.tables.headings import find_heading, normalize_heading
from sinknode.traces.tables.text import (
    LineBlock,
    ProgressCallback,
    TextFile,
    has_undecodable_bytes,
    open_text_file,
)

MAX_COLUMN_COUNT = 50_000
_MAX_HEADER_COUNT = 100
# Bounds the work that padding adds to a line of a few bytes.
_MAX_PADDING_CELLS = 1000
_MAX_BLOCK_CELLS = 1 << 18
_DECIMAL_VOTE_COUNT = 100
_HEADER_MARKER_LENGTH = 4


class RowBlock(NamedTuple):
    """Successive rows of `width` cells, stored row by row in one list."""

    line_numbers: Sequence[int]
    cells: list[str]
    width: int
    errors: dict[int, str]
    """Why a line was skipped, in whole or in part, by line number."""

    def get_column(self, index: int) -> list[str]:
        return self.cells[index :: self.width]

    def get_keys(self, indices: Sequence[int]) -> list[tuple[str, ...]]:
        """Return a tuple for each row, of its cells at `indices`."""
        return list(zip(*map(self.get_column, indices), strict=True)) or [()] * len(self.line_numbers)

    def get_columns(self, indices: Sequence[int]) -> list[str]:
        """Return the cells of the columns at `indices`, row by row."""
        cells = [""] * (len(indices) * len(self.line_numbers))
        for position, index in enumerate(indices):
            cells[position :: len(indices)] = self.get_column(index)
        return cells

    def iter_rows(self) -> Iterator[Row]:
        for index, line_number in enumerate(self.line_numbers):
            yield line_number, self.cells[index * self.width : (index + 1) * self.width]


class TableReader:
    """A table whose rows stream from disk, any number of times. `headings` help to find its header."""

    def __init__(self, file: Path | TextFile, headings: Collection[str] = ()) -> None:
        self._file = open_text_file(file) if isinstance(file, Path) else file
        self.path = self._file.name
        heading_keys = set(map(normalize_heading, headings))
        lines = [
            line for line in self._file.read_sample() if max(map(line.count, ",;|\t ")) < MAX_COLUMN_COUNT
        ]
        if not lines:
            raise InputError(f"{self.path} has over {MAX_COLUMN_COUNT:,} columns, which is the limit")
        self.delimiter = find_delimiter(lines, partial(has_heading, heading_keys))
        rows = islice(chain.from_iterable(map(self._split_rows, self._file.iter_blocks())), len(lines))
        if not (sample := [row for row in rows if len(row[1]) <= MAX_COLUMN_COUNT]):
            raise InputError(f"{self.path} is empty")
        (self._first_line_number, cells), is_header, self.width = find_first_row(sample, heading_keys)
        self.header = [cell.strip() for cell in cells] if is_header else None
        # Files joined with `cat` repeat their title rows and header. Such blocks contain the marker.
        self._header_marker = max(self.header, key=len) if self.header else None
        self._skipped_rows = {strip_cells(row) for number, row in sample if number < self._first_line_number}
        self._sections: dict[Headings, Section] = {}
        if is_header:
            self.skip_row(self._first_line_number, cells)
            if has_undecodable_bytes("".join(cells)):
                raise InputError(f"{self.path} {NOT_UTF8_MESSAGE}")

    def find_column(self, *headings: str) -> int | None:
        """Return the index of the column that has the first of `headings`."""
        return find_heading(dict(enumerate(self.header or [])), headings)

    def skip_row(self, line_number: int, cells: list[str]) -> None:
        """Start the data after this row, and skip its repeats."""
        self._first_line_number = line_number + 1
        self._skipped_rows.add(strip_cells(cells))

    def merge_sections(self, key_index: int) -> None:
        """Extend `header` with the columns of later headers, and align the rows under them by heading.

        A later header is a row that has the heading of column `key_index`, either there or beside no number.
        """
        assert self.header
        key = normalize_heading(self.header[key_index])
        prefix = self.header[key_index][:_HEADER_MARKER_LENGTH]
        self._header_marker = max(re.findall(r"\w+", prefix), default="\0", key=len)
        headers = {strip_cells(self.header): None}
        for block in filter(self._has_header_marker, self._file.iter_blocks()):
            for line_number, cells in self._split_rows(block):
                is_header = has_heading({key}, cells[key_index : key_index + 1]) or (
                    not any(cell.strip()[:1].isdecimal() for cell in cells) and has_heading({key}, cells)
                )
                if is_header and strip_cells(cells) not in self._skipped_rows:
                    headers[strip_cells(cells)] = None
                if len(headers) > _MAX_HEADER_COUNT:
                    raise InputError(
                        f"{self.path}, line {line_number}: over {_MAX_HEADER_COUNT} different headers"
                    )
        if len(headers) > 1:
            self.header, self._sections = align_sections(list(headers))
            self.width = len(self.header)

    def iter_blocks(self, on_progress: ProgressCallback | None = None) -> Iterator[RowBlock]:
        """Yield the data rows, each padded to `width` cells."""
        section = next(iter(self._sections.values()), Section(self.width))
        for block in self._file.iter_blocks(on_progress):
            has_header = self._has_header_marker(block)
            if not has_header and (regular_rows := self._split_regular_block(block)):
                yield regular_rows
                continue
            line_numbers: list[int] = []
            cells: list[str] = []
            errors = dict(block.errors)
            for line_number, row in self._split_rows(block):
                if has_header and ((key := strip_cells(row)) in self._skipped_rows or key in self._sections):
                    section = self._sections.get(key, section)
                elif line_number >= self._first_line_number:
                    try:
                        cells += _fit_row(row, section)
                        line_numbers.append(line_number)
                    except ValueError as error:
                        errors[line_number] = str(error)
                if len(cells) >= _MAX_BLOCK_CELLS:
                    yield RowBlock(line_numbers, cells, self.width, {})
                    line_numbers, cells = [], []
            yield RowBlock(line_numbers, cells, self.width, errors)

    def iter_rows(self) -> Iterator[Row]:
        """Yield the data rows one by one. A line that is no row raises InputError."""
        for block in self.iter_blocks():
            for line_number, reason in block.errors.items():
                raise InputError(f"{self.path}, line {line_number}: {reason}")
            yield from block.iter_rows()

    @contextmanager
    def locate_errors(self, line_number: int) -> Iterator[None]:
        """Raise a ValueError of the block as an InputError that names the path and `line_number`."""
        try:
            yield
        except ValueError as error:
            raise InputError(f"{self.path}, line {line_number}: {error}") from error

    def create_number_parser(
        self, columns: Iterable[int], decimal: DecimalMark | None = None
    ) -> Callable[[str], float]:
        """Return a parser for the cells of `columns`: NaN for a missing value, ValueError for text."""
        return partial(parse_number, mark=decimal or self.infer_decimal_mark(list(columns)))

    def infer_decimal_mark(self, columns: Sequence[int]) -> DecimalMark:
        """Return the mark that most unambiguous cells of `columns` use, or else the delimiter's usual one."""
        votes = Counter[DecimalMark]()
        ambiguous_cell: tuple[int, str] | None = None
        default_mark: DecimalMark = "," if self.delimiter == ";" else "."
        other_mark = "." if default_mark == "," else ","
        for block in self.iter_blocks():
            for cells in map(block.get_column, columns):
                # Cells without the other mark can only confirm the default, so a few of them are enough.
                limit = None if other_mark in "".join(cells) else _DECIMAL_VOTE_COUNT
                for line_number, cell in islice(zip(block.line_numbers, cells, strict=True), limit):
                    number_text = split_unit(cell)[0] if "." in cell or "," in cell else ""
                    if len(marks := find_decimal_marks(number_text)) == 1:
                        votes[marks[0]] += 1
                    elif marks and default_mark not in cell:
                        ambiguous_cell = ambiguous_cell or (line_number, cell)
            if votes.total() >= _DECIMAL_VOTE_COUNT:
                break
        if ambiguous_cell and not votes:
            raise InputError(
                f"{self.path}, line {ambiguous_cell[0]}: {quote_text(ambiguous_cell[1])} could be a fraction "
                "or thousands. Name the file's decimal mark with --decimal . or --decimal ,"
            )
        return votes.most_common(1)[0][0] if votes else default_mark

    def _has_header_marker(self, block: LineBlock) -> bool:
        return self._header_marker is not None and self._header_marker in "\n".join(block.lines)

    def _split_rows(self, block: LineBlock) -> Iterator[Row]:
        """Yield the rows of `block` that are not blank."""
        rows = split_rows(block.lines, self.delimiter, block.first_line_number)
        return (row for row in rows if "".join(row[1]).strip())

    def _split_regular_block(self, block: LineBlock) -> RowBlock | None:
        """Split `block` in one call if each line is an unquoted, non-blank data row of `width` cells."""
        lines, delimiter = block.lines, self.delimiter
        if not delimiter or self._sections or block.first_line_number < self._first_line_number:
            return None
        text = delimiter.join(lines)
        if '"' in text or set(map(str.count, lines, repeat(delimiter))) != {self.width - 1}:
            return None
        if not all(map(str.lstrip, lines, repeat(delimiter + " \t"))):
            return None
        line_numbers = range(block.first_line_number, block.first_line_number + len(lines))
        return RowBlock(line_numbers, text.split(delimiter), self.width, dict(block.errors))


def _fit_row(cells: list[str], section: Section) -> list[str]:
    """Return `cells` padded and in the table's column order. Raise ValueError if their number is wrong."""
    width = section.width
    if len(cells) != width:
        if "".join(cells[width:]).strip() or width - len(cells) > _MAX_PADDING_CELLS:
            raise ValueError(
                f"the row has {len(strip_cells(cells))} cells, but the table has {width} columns"
            )
        cells = cells[:width] + [""] * (width - len(cells))
    if section.cell_indices is None:
        return cells
    return list(map([*cells, ""].__getitem__, section.cell_indices))
