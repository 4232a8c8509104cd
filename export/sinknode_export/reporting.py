"""Result tables and progress messages."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

ProgressCallback = Callable[[str], None]
Cell = str | float


@dataclass(frozen=True)
class ResultTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @staticmethod
    def from_columns(title: str, columns: Mapping[str, Mapping[str, Cell]]) -> ResultTable:
        """Return a table of `columns[column name][row name]`. Every column has the same row names."""
        row_names = next(iter(columns.values()))
        rows = [[name, *(column[name] for column in columns.values())] for name in row_names]
        return ResultTable(title, ["", *columns], rows)

    def to_markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join([self.title, "", *(f"| {' | '.join(map(_format_cell, row))} |" for row in rows), ""])


def print_progress(text: str) -> None:
    """Print `text` to stderr, so that stdout holds only results."""
    print(text, file=sys.stderr)


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, int):
        return f"{cell:,}"
    if isinstance(cell, float):
        return "-" if math.isnan(cell) else f"{cell:.3g}"
    return cell
