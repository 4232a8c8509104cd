"""An external sort of records, so that memory does not grow with a trace's length, in any row order."""

import math
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from sinknode.traces.series import RECORD_DTYPE, Records

RUN_RECORD_COUNT = 1 << 15
# A merge holds about two pages of each run: 4 MB per 10 million unsorted values.
_PAGE_RECORD_COUNT = 256


class RecordFile:
    """An append-only array of records in an anonymous temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object
        weakref.finalize(self, self._file.close)
        self.record_count = 0

    def append(self, records: Records) -> None:
        self._file.write(records.view(np.uint8).data)
        self._file.flush()
        self.record_count += len(records)

    def read(self, start: int, stop: int) -> Records:
        size = RECORD_DTYPE.itemsize
        return np.frombuffer(os.pread(self._file.fileno(), (stop - start) * size, start * size), RECORD_DTYPE)


def concatenate_records(arrays: Iterable[Records]) -> Records:
    """Join `arrays` as bytes, which is several times faster than numpy's copy by field."""
    return np.frombuffer(b"".join(array.view(np.uint8).data for array in arrays), RECORD_DTYPE)


def regroup_into_runs(arrays: Iterable[Records]) -> Iterator[Records]:
    """Yield the records of `arrays`, in order, in arrays of about RUN_RECORD_COUNT."""
    pending, count = [], 0
    for array in arrays:
        pending.append(array)
        if (count := count + len(array)) >= RUN_RECORD_COUNT:
            yield concatenate_records(pending)
            pending, count = [], 0
    if count:
        yield concatenate_records(pending)


class TimePartitioner:
    """Takes records in any order, and returns them in ascending, disjoint time ranges."""

    def __init__(self) -> None:
        self._file = RecordFile()
        # The start index, stop index, first time and last time of each page, by run.
        self._pages: list[np.ndarray] = []

    def add_run(self, records: Records) -> None:
        records = records.take(np.argsort(records["time"], kind="stable"))
        starts = np.arange(0, len(records), _PAGE_RECORD_COUNT)
        stops = np.append(starts[1:], len(records))
        offset, times = self._file.record_count, records["time"]
        self._pages.append(np.array([offset + starts, offset + stops, times[starts], times[stops - 1]]))
        self._file.append(records)

    def iter_partitions(self) -> Iterator[Records]:
        """Yield the records of each time range. Those of one time keep the order of their addition."""
        if not self._pages:
            return
        starts, stops, first_times, last_times = np.concatenate(self._pages, axis=1)
        # A range of at least a page per run reads each page about twice at most.
        page_count = max(2 * RUN_RECORD_COUNT // _PAGE_RECORD_COUNT, len(self._pages))
        for low, high in pairwise([*np.unique(np.sort(first_times)[::page_count]), math.inf]):
            pages = np.flatnonzero((first_times < high) & (last_times >= low))
            # Adjacent pages are read in one call.
            extents = np.split(pages, 1 + np.flatnonzero(np.diff(pages) > 1))
            records = concatenate_records(
                self._file.read(int(starts[e[0]]), int(stops[e[-1]])) for e in extents
            )
            yield records.compress((records["time"] >= low) & (records["time"] < high))
