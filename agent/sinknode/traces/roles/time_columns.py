"""The one or two columns of a table that give each row's time."""

from collections.abc import Sequence
from itertools import chain

from sinknode.errors import InputError
from sinknode.traces.cells.timestamps import (
    AmbiguousTimestampError,
    DateOrder,
    ParsedTimes,
    TimeParser,
    TimeUnit,
)
from sinknode.traces.tables.table_reader import RowBlock, TableReader


class TimeColumns:
    """`indices` are the column of the timestamps, or those of the date and of the time of day."""

    def __init__(
        self, table: TableReader, indices: Sequence[int], date_order: DateOrder | None, unit: TimeUnit | None
    ) -> None:
        self._table, self.indices = table, indices
        self._parser = TimeParser(
            lambda: chain.from_iterable(map(self._get_cells, table.iter_blocks())), date_order, unit
        )

    def parse_block(self, block: RowBlock) -> ParsedTimes:
        cells = self._get_cells(block)
        try:
            return self._parser.parse_cells(cells)
        except AmbiguousTimestampError as error:
            line_number = block.line_numbers[cells.index(error.cell)]
            raise InputError(f"{self._table.path}, line {line_number}: {error}") from None

    def _get_cells(self, block: RowBlock) -> list[str]:
        columns = list(map(block.get_column, self.indices))
        return columns[0] if len(columns) == 1 else list(map(" ".join, zip(*columns, strict=True)))
