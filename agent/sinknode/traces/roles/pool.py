"""A trace's header, and the columns that have no role yet."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from sinknode.names import MISSING_VALUE_TOKENS, describe_unknown_name
from sinknode.traces.cells.numbers import is_number
from sinknode.traces.cells.timestamps import is_date, is_time_of_day
from sinknode.traces.cells.units import parse_unit
from sinknode.traces.format import TraceFormat
from sinknode.traces.tables.delimited import Row
from sinknode.traces.tables.header import strip_cells
from sinknode.traces.tables.headings import TIME_HEADINGS, find_heading
from sinknode.traces.tables.table_reader import RowBlock, TableReader

_SAMPLE_ROW_COUNT = 200
# A sensor may have logged error texts for most of the file.
_MAX_TEXTS_PER_NUMBER = 10
_SKIPPED_COLUMN_NAME = "-"
_INTEL_LAB_HEADER = ["date", "time", "epoch", "mote", "temperature", "humidity", "light", "voltage"]


@dataclass
class ColumnContents:
    """Counts of the cells of one column that are not missing."""

    number_count: int = 0
    text_count: int = 0
    first_cells: set[str] = field(default_factory=set)
    """Up to two distinct cells."""

    @property
    def is_numeric(self) -> bool:
        return _MAX_TEXTS_PER_NUMBER * self.number_count > self.text_count

    def update(self, cells: Iterable[str], missing_tokens: Collection[str]) -> None:
        for cell, count in Counter(cells).items():
            if len(self.first_cells) < 2:
                self.first_cells.add(cell.strip())
            if cell.strip().lower() in missing_tokens:
                continue
            if is_number(cell):
                self.number_count += count
            else:
                self.text_count += count


class ColumnPool:
    """`headings` has the unassigned columns by index. Methods raise ValueError for an unusable table."""

    def __init__(self, table: TableReader, trace_format: TraceFormat) -> None:
        self.table = table
        self._missing_tokens = MISSING_VALUE_TOKENS | {
            token.strip().lower() for token in trace_format.missing
        }
        self.header = (
            _apply_names(table, trace_format.columns) if trace_format.columns else _get_header(table)
        )
        self.sample = _read_sample(table)
        self.headings = {
            index: heading
            for index, heading in enumerate(self.header)
            if not (trace_format.columns and heading == _SKIPPED_COLUMN_NAME)
        }
        self.units: dict[int, str] = {}
        """From a row of units under the header."""

    def find_column(self, *headings: str) -> int | None:
        return find_heading(self.headings, headings)

    def take_column(self, *headings: str) -> int | None:
        """Remove the column that has the first of `headings`, and return its index."""
        if (index := self.find_column(*headings)) is not None:
            del self.headings[index]
        return index

    def take_named_column(self, option: str, name: str) -> int:
        if (index := self.take_column(name)) is None:
            raise ValueError(f"{option}: {describe_unknown_name('column', name, filter(None, self.header))}")
        return index

    def get_sample_cells(self, index: int) -> list[str]:
        """Return the column's cells in the first rows, stripped and without the missing ones."""
        cells = (row[index].strip() for _, row in self.sample)
        return [cell for cell in cells if cell.lower() not in self._missing_tokens]

    def is_mostly(self, index: int, predicate: Callable[[str], object]) -> bool:
        """Return whether over half of the column's sample cells satisfy `predicate`."""
        cells = self.get_sample_cells(index)
        return 2 * sum(count for cell, count in Counter(cells).items() if predicate(cell)) > len(cells)

    def scan_columns(self, indices: Iterable[int]) -> dict[int, ColumnContents]:
        """Return the contents of columns over the whole file."""
        contents = {index: ColumnContents() for index in indices}
        for block in self.table.iter_blocks() if contents else ():
            for index, column in contents.items():
                column.update(block.get_column(index), self._missing_tokens)
        return contents

    def skip_header_rows(self, time_index: int) -> None:
        """Skip the rows of units or types under the header, and record the first row with a known unit."""
        while self.sample and not any(map(is_number, cells := self.sample[0][1])):
            if any(map(str.isdecimal, cells[time_index])):
                break
            if not self.units and any(parse_unit(cell.strip("[]() ")) for cell in cells):
                units = (cell.strip("[]() ") for cell in cells)
                self.units = {index: parse_unit(unit) or unit for index, unit in enumerate(units) if unit}
            self.table.skip_row(*self.sample.pop(0))
        if not self.sample:
            raise ValueError("there are no rows under the header")


def _read_sample(table: TableReader) -> list[Row]:
    return list(islice(chain.from_iterable(map(RowBlock.iter_rows, table.iter_blocks())), _SAMPLE_ROW_COUNT))


def _apply_names(table: TableReader, names: Sequence[str]) -> list[str]:
    """Return `names` as the header, in place of the table's own if it has one."""
    file_width, table.width = table.width, max(table.width, len(names))
    used_width = max((len(strip_cells(cells)) for _, cells in _read_sample(table)), default=0)
    if not used_width <= len(names) <= max(used_width, file_width):
        raise ValueError(f"--columns has {len(names)} names, but the rows have {used_width} cells")
    return [name.strip() for name in names] + [_SKIPPED_COLUMN_NAME] * (table.width - len(names))


def _get_header(table: TableReader) -> list[str]:
    if table.header is None:
        # Intel Lab has nothing between two spaces where a field is absent.
        table.delimiter, table.width = table.delimiter or " ", len(_INTEL_LAB_HEADER)
        if not any(_is_intel_lab_row(cells) for _, cells in _read_sample(table)):
            raise ValueError("there is no header. Name the columns, as in --columns time,node,temperature")
        return _INTEL_LAB_HEADER
    date_indices = (
        index for _, cells in _read_sample(table) for index, cell in enumerate(cells) if is_date(cell)
    )
    time_index = table.find_column(*TIME_HEADINGS)
    if time_index is not None or (time_index := next(date_indices, None)) is not None:
        table.merge_sections(time_index)
    return table.header


def _is_intel_lab_row(cells: list[str]) -> bool:
    return (
        is_date(cells[0])
        and is_time_of_day(cells[1])
        and (cells[2] + cells[3]).isdecimal()
        and bool(cells[7])
    )
