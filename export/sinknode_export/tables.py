"""Reading and writing of the tables that `classify` and `links` take."""

import codecs
import csv
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from sinknode.files import open_atomic
from sinknode.names import MISSING_VALUE_TOKENS, quote_text
from sinknode.traces.cells.numbers import DecimalMark, find_decimal_marks
from sinknode.traces.tables.table_reader import TableReader

# The models work in single precision.
MAX_MAGNITUDE = 1e30
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_CELLS = 20_000, 200


def infer_column_types(table: TableReader) -> list[Literal["numeric", "text", "empty"]]:
    """Return each column's majority type, so that one stray word in a numeric column is a parse error."""
    counters: list[Counter[bool]] = [Counter() for _ in range(table.width)]
    for _, cells in islice(table.iter_rows(), _MAX_SAMPLED_ROWS):
        for counter, cell in zip(counters, cells, strict=False):
            if counter.total() < _MAX_SAMPLED_CELLS and cell.strip().lower() not in MISSING_VALUE_TOKENS:
                counter[bool(find_decimal_marks(cell))] += 1
    return [
        "text" if counter[False] > counter[True] else "numeric" if counter else "empty"
        for counter in counters
    ]


def create_bounded_parser(
    table: TableReader, columns: Sequence[int], decimal: DecimalMark | None
) -> Callable[[str], float]:
    """Return a cell parser that raises ValueError for a magnitude over `MAX_MAGNITUDE`."""
    parse = table.create_number_parser(columns, decimal)

    def parse_bounded(cell: str) -> float:
        value = parse(cell)
        if not math.isnan(value) and abs(value) > MAX_MAGNITUDE:
            raise ValueError(f"{quote_text(cell)} is too large: the limit is {MAX_MAGNITUDE:g}")
        return value

    return parse_bounded


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with open_atomic(path) as file:
        writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
