"""Finds the error codes that loggers write in place of a value."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sinknode.error_codes import LOGGER_ERROR_CODES
from sinknode.records import SeriesKey
from sinknode.traces.series import Records


class SentinelFinder:
    """One of the codes counts as an error where no other value of its quantity reaches half of it."""

    def __init__(self, keys: Sequence[SeriesKey]) -> None:
        self._keys = keys
        self._codes: dict[tuple[str, str], set[float]] = defaultdict(set)
        self._minima, self._maxima = np.zeros(len(keys)), np.zeros(len(keys))

    def update(self, records: Records) -> None:
        records = records.compress(np.abs(records["value"]) >= np.abs(LOGGER_ERROR_CODES).min() / 2)
        is_code = np.isin(records["value"], LOGGER_ERROR_CODES)
        for code, series_index in set(records[is_code][["value", "series"]].tolist()):
            self._codes[self._keys[series_index][::2]].add(code)
        np.minimum.at(self._minima, records["series"][~is_code], records["value"][~is_code])
        np.maximum.at(self._maxima, records["series"][~is_code], records["value"][~is_code])

    def find_error_codes(self) -> dict[tuple[str, str], list[float]]:
        """Return the error codes that occur, by source and quantity."""
        codes = {key: sorted(found) for key, found in self._codes.items()}
        for (source, _, quantity), low, high in zip(self._keys, self._minima, self._maxima, strict=True):
            if (source, quantity) in codes:
                codes[source, quantity] = [
                    code for code in codes[source, quantity] if not low <= code / 2 <= high
                ]
        return {key: found for key, found in codes.items() if found}


def compute_valid_range(codes: Sequence[float]) -> tuple[float, float]:
    """Return a range that excludes `codes` and includes all other values of their quantity."""
    low = max((code for code in codes if code < 0), default=-math.inf)
    high = min((code for code in codes if code > 0), default=math.inf)
    return low / 2, high / 2
