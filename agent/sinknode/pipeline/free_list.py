"""Allocates series indices. The lowest free one is reused, so a restored list allocates the same indices."""

import heapq
from collections.abc import Sequence


class FreeList:
    def __init__(self, entries: Sequence[object] = ()) -> None:
        """Each index of `entries` is allocated, unless its entry is None."""
        self._size = len(entries)
        self._free_indices = [index for index, entry in enumerate(entries) if entry is None]

    def allocate_index(self) -> int:
        """Return the lowest free index, which is one past the end if none has been released."""
        if self._free_indices:
            return heapq.heappop(self._free_indices)
        self._size += 1
        return self._size - 1

    def release_index(self, index: int) -> None:
        heapq.heappush(self._free_indices, index)
