"""A growable numpy record array whose rows are allocated from a free list."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

RecordArray = NDArray[np.void]


class RowTable(msgspec.Struct):
    rows: RecordArray
    """Allocated and free rows. `allocate_row` replaces the array when it grows."""
    default_row: RecordArray
    """One record: the content of every free row."""
    free_rows: list[int] = []

    @classmethod
    def from_columns(cls, columns: Mapping[str, tuple[DTypeLike, Any]]) -> Self:
        """Create an empty table from each column's dtype and default value."""
        dtype = np.dtype([(name, column_dtype) for name, (column_dtype, _) in columns.items()], align=True)
        default_row = np.zeros(1, dtype)
        for name, (_, default) in columns.items():
            default_row[name] = default
        return cls(default_row[:0].copy(), default_row)

    @property
    def allocated_count(self) -> int:
        return len(self.rows) - len(self.free_rows)

    def allocate_row(self) -> int:
        """Return the index of a free row, growing the table by an eighth if there is none."""
        if not self.free_rows:
            size = len(self.rows)
            grown = self.default_row.repeat(size + size // 8 + 4)
            grown[:size] = self.rows
            self.rows, self.free_rows = grown, list(reversed(range(size, len(grown))))
        return self.free_rows.pop()

    def release_rows(self, indices: Iterable[int]) -> None:
        """Reset the rows at `indices` to their defaults and make them free."""
        released = sorted(indices, reverse=True)
        self.rows[released] = self.default_row
        self.free_rows += released
