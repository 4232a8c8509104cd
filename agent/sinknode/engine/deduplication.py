"""Recognizes a redelivered reading after its values have left the buffer."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from sinknode.engine.value_buffer import ValueColumns

_READING_CAPACITY = 4096  # a broker redelivers at most its window of unacknowledged messages
_MAX_DIGEST_COUNT = 1 << 16
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class DuplicateFilter(msgspec.Struct):
    digests: NDArray[np.uint64] = msgspec.field(default_factory=lambda: np.empty(0, np.uint64))
    """Of the newest values, oldest first."""

    def add_values(self, columns: ValueColumns, values_per_reading: int) -> None:
        capacity = min(_READING_CAPACITY * values_per_reading, _MAX_DIGEST_COUNT)
        if len(columns):
            self.digests = np.concatenate([self.digests, _compute_digests(columns[-capacity:])])[-capacity:]

    def contains_values(self, columns: ValueColumns) -> bool:
        return all(digest in self.digests for digest in _compute_digests(columns))


def _compute_digests(columns: ValueColumns) -> NDArray[np.uint64]:
    digests = columns.rows.astype(np.uint64)
    for column in (columns.times, columns.values):
        digests *= _MULTIPLIER
        digests ^= digests >> np.uint64(32)
        digests += column.view(np.uint64)
    return digests
