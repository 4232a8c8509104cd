"""Forward fill along the slot axis, which lets per-slot state be updated for many slots at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sinknode.types import BoolArray


class ForwardFill:
    """Repeats, in each column of a (slots, columns) array, the last element where `mask` is True."""

    def __init__(self, mask: BoolArray) -> None:
        slot_count, column_count = mask.shape
        rows = np.zeros((slot_count + 1, column_count), np.intp)
        np.multiply(mask, np.arange(1, slot_count + 1)[:, None], out=rows[1:])
        self._flat_indices = np.maximum.accumulate(rows) * column_count + np.arange(column_count)

    def apply(self, initial: NDArray[Any], updates: NDArray[Any]) -> NDArray[Any]:
        """Return (1 + slots, columns): row `i` is the state before slot `i`, and row 0 is `initial`."""
        table = np.empty(self._flat_indices.shape, initial.dtype)
        table[0], table[1:] = initial, updates
        return np.asarray(table.take(self._flat_indices))
