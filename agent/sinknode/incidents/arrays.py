"""Per-series state arrays, and the array operations that run over the slots of a batch."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sinknode.types import BoolArray

Int32Array = NDArray[np.int32]
ArrayState = dict[str, np.ndarray]

SIDE_SIGNS = np.array([[1], [-1]], np.int8)
"""Side 0 holds values and side 1 their negatives, so that one maximum serves both directions."""
_MAX_SLICE_SERIES_COUNT = 4096


class ArraySpec(NamedTuple):
    initial_value: float
    leading_shape: tuple[int, ...] = ()
    dtype: type = np.float32


class SeriesArrays:
    """Base of the classes whose state is a set of array attributes with the series on the last axis."""

    def __init__(self, specs: Mapping[str, ArraySpec]) -> None:
        self._specs = specs
        for name, spec in specs.items():
            setattr(self, name, np.empty((*spec.leading_shape, 0), spec.dtype))

    def resize(self, series_count: int) -> None:
        for name, array in self.get_state().items():
            spec = self._specs[name]
            added_shape = (*spec.leading_shape, series_count - array.shape[-1])
            added = np.full(added_shape, spec.initial_value, array.dtype)
            setattr(self, name, np.concatenate([array, added], axis=-1))

    def reset_series(self, selection: Any) -> None:
        """`selection` is anything that indexes the series axis."""
        for name, spec in self._specs.items():
            getattr(self, name)[..., selection] = spec.initial_value

    def get_state(self) -> ArrayState:
        """Return the arrays themselves, which the next update modifies."""
        return {name: getattr(self, name) for name in self._specs}

    def restore(self, state: ArrayState) -> None:
        for name, spec in self._specs.items():
            setattr(self, name, state[name].astype(spec.dtype))


def iter_series_slices(series_count: int) -> Iterator[slice]:
    """Yield slices that cover `series_count` series, so that a large site's temporary arrays stay small."""
    for start in range(0, series_count, _MAX_SLICE_SERIES_COUNT):
        yield slice(start, start + _MAX_SLICE_SERIES_COUNT)


def count_run_lengths(condition: BoolArray, initial_lengths: Int32Array) -> Int32Array:
    """Return, for each slot on axis 0, for how many consecutive slots `condition` has held."""
    if len(condition) == 1:
        return np.asarray((initial_lengths + 1) * condition)
    positions = np.arange(len(condition), dtype=np.int32).reshape(-1, *[1] * (condition.ndim - 1))
    last_false_positions = np.where(condition, -1 - initial_lengths, positions)
    np.maximum.accumulate(last_false_positions, out=last_false_positions)
    return np.asarray(np.subtract(positions, last_false_positions, out=last_false_positions))


def to_sides[Number: np.floating](values: NDArray[Number]) -> NDArray[Number]:
    """(..., series) -> (..., side, series)."""
    return np.asarray(values[..., None, :] * SIDE_SIGNS)
