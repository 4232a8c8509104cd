"""Checks cumulative counters, which the model never sees, for momentary drops."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from sinknode.engine.settings import matches_any_glob
from sinknode.types import BoolArray, Float64Array

_COUNTER_NAMES = (
    *("*count", "*counts", "*counter", "*total*", "*energy*", "*kwh", "*[._-]wh"),
    *("*uptime*", "*pulses", "rain*", "*[._-]rain"),
)
# A name does not prove that a quantity is cumulative, so its readings must show it too.
_MIN_RUN_LENGTH, _MIN_RUN_LENGTH_OF_GAUGE = 10, 1000
_MIN_RISE_COUNT, _MIN_STATIC_VALUE = 8, 100.0
_MIN_DROP_STEP_COUNT = 10
_MAX_SUSPECT_COUNT = 3


class CounterState(msgspec.Struct, gc=False):
    value: float = math.nan
    """The last accepted reading."""
    step: float = 0.0
    """The last increase."""
    run_length: int = 0
    """Readings since the last decrease that was neither a drop nor a reset."""
    rise_count: int = 0
    """Increases in that run."""
    previous: float = math.nan
    was_falling: bool = False
    is_gauge: bool = False
    """It has fallen twice in a row, which a counter never does."""
    suspect_count: int = 0

    def check_reading(self, value: float, upcoming: list[float]) -> float | None:
        """Return None to accept `value`, NaN if it is suspect, or the reading that shows it to be faulty.

        `upcoming` has the readings of the look-ahead slots, NaN where there is none.
        """
        is_falling, is_rising = value < self.previous, value > self.previous
        self.is_gauge |= is_falling and self.was_falling
        self.previous, self.was_falling = value, is_falling
        if not value < self.value:
            if value > self.value:
                self.step, self.rise_count = value - self.value, self.rise_count + 1
            self.run_length += 1
        else:
            recovery = next((reading for reading in upcoming if reading >= self.value), None)
            step = self.step if recovery is None else max(self.step, recovery - self.value)
            if not self._is_cumulative() or self.value - value <= _MIN_DROP_STEP_COUNT * step:
                self.run_length = self.rise_count = 0
            elif recovery is not None:
                return recovery
            # A counter that counts up from the lower value, or stays there, has been reset.
            elif not is_rising and not any(reading > value for reading in upcoming):
                self.suspect_count += 1
                if self.suspect_count <= _MAX_SUSPECT_COUNT:
                    return math.nan
        self.value, self.suspect_count = value, 0
        return None

    def _is_cumulative(self) -> bool:
        min_run_length = _MIN_RUN_LENGTH_OF_GAUGE if self.is_gauge else _MIN_RUN_LENGTH
        has_counted = self.rise_count >= _MIN_RISE_COUNT or self.value >= _MIN_STATIC_VALUE
        return self.run_length >= min_run_length and has_counted


class CounterDrops(NamedTuple):
    """Arrays of (slots, series)."""

    is_suspect: BoolArray
    estimate: Float64Array
    """The last accepted reading where a reading is faulty; NaN elsewhere."""
    margin: Float64Array


def is_counter_name(quantity: str) -> bool:
    return matches_any_glob(quantity, _COUNTER_NAMES)


def find_counter_drops(states: dict[int, CounterState], values: Float64Array, lookahead: int) -> CounterDrops:
    """Check all but the last `lookahead` slots of `values` for the series in `states`, updating those."""
    shape = (len(values) - lookahead, values.shape[1])
    drops = CounterDrops(np.zeros(shape, np.bool_), np.full(shape, np.nan), np.full(shape, np.nan))
    for (row, state), readings in zip(states.items(), values[:, list(states)].T.tolist(), strict=True):
        for index, reading in enumerate(readings[: shape[0]]):
            if math.isnan(reading):
                continue
            recovery = state.check_reading(reading, readings[index + 1 : index + 1 + lookahead])
            if recovery is None:
                continue
            if math.isnan(recovery):
                drops.is_suspect[index, row] = True
            else:
                drops.estimate[index, row] = state.value
                drops.margin[index, row] = float(f"{recovery - state.value:.3g}")
    return drops
