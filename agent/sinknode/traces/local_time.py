"""Converts local times to UTC, including the hour that repeats when daylight saving time ends."""

from collections import defaultdict
from datetime import datetime, timedelta, tzinfo

import numpy as np

from sinknode.times import DAY_SECONDS
from sinknode.traces.series import RECORD_DTYPE, Records
from sinknode.types import Float64Array

# Clocks change on a multiple of this in every zone.
_TRANSITION_GRID_SECONDS = 900
_YEAR_SECONDS = 365.2425 * DAY_SECONDS
_LOCAL_EPOCH = datetime.fromisoformat("1970-01-01")


def compute_utc_offsets(local_seconds: Float64Array, zone: tzinfo) -> tuple[Float64Array, Float64Array]:
    """Return the offset of each local time in `zone`, and by how much the clocks went back over that time.

    Both are in seconds. In a repeated hour the offset is that of the first pass, and the second pass is later
    by the second result. That result is negative for a time that the clocks skipped.
    """
    if (fixed_offset := zone.utcoffset(None)) is not None:
        return np.full(len(local_seconds), fixed_offset.total_seconds()), np.zeros(len(local_seconds))
    steps, indices = np.unique(local_seconds // _TRANSITION_GRID_SECONDS, return_inverse=True)
    times = [_LOCAL_EPOCH + timedelta(seconds=step * _TRANSITION_GRID_SECONDS) for step in steps.tolist()]
    first, second = (
        np.array([(zone.utcoffset(time.replace(fold=fold)) or timedelta()).total_seconds() for time in times])
        for fold in (0, 1)
    )
    return first[indices], (first - second)[indices]


def _assign_passes(times: Float64Array) -> Float64Array:
    """Return 0 or 1 for the pass of each of one series' `times` in a repeated hour, given oldest row first.

    All are NaN if the order of the rows does not determine the pass.
    """
    backward_steps = np.flatnonzero(np.diff(times) < 0)
    if len(backward_steps) == 1:
        return (np.arange(len(times)) > backward_steps[0]).astype(np.float64)
    if len(backward_steps) > 1:
        return np.full(len(times), np.nan)
    # Hourly readings, or rows sorted by local time: the later half of the rows of each time are second.
    starts, ends = np.searchsorted(times, times), np.searchsorted(times, times, "right")
    return (2 * np.arange(len(times)) >= starts + ends).astype(np.float64)


class RepeatedHourBuffer:
    """Buffers the records of repeated hours until the order of all rows can assign each to its pass."""

    def __init__(self) -> None:
        self._records = [np.empty(0, RECORD_DTYPE)]
        self._shifts = [np.empty(0)]
        self._direction = 0.0

    def buffer_repeated(self, records: Records, shifts: Float64Array, row_times: Float64Array) -> Records:
        """Buffer the records with a positive shift, and return the others."""
        self._direction += np.nansum(np.sign(np.diff(row_times)))
        if not (is_repeated := shifts > 0).any():
            return records
        self._records.append(records[is_repeated])
        self._shifts.append(shifts[is_repeated])
        return records[~is_repeated]

    def resolve(self) -> tuple[Records, int]:
        """Return the buffered records at their true times, and the number whose pass cannot be determined."""
        step = -1 if self._direction < 0 else 1
        records, shifts = np.concatenate(self._records)[::step], np.concatenate(self._shifts)[::step]
        groups = defaultdict(list)
        years = (records["time"] // _YEAR_SECONDS).tolist()
        for index, key in enumerate(zip(records["series"].tolist(), years, strict=True)):
            groups[key].append(index)
        for indices in groups.values():
            records["time"][indices] += shifts[indices] * _assign_passes(records["time"][indices])
        is_resolved = ~np.isnan(records["time"])
        return records[is_resolved], int(np.count_nonzero(~is_resolved))
