"""The fault types of training streams. Each returns reported values, and a target probability for each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sinknode.types import Float64Array
from sinknode_export.training.real_changes import MIN_ALIASING_PERIOD_SECONDS
from sinknode_sim.injection.faults import FAULTS, label_faulty_values, sample_jump
from sinknode_sim.signals import generate_on_off_signal, generate_smooth_noise, sample_log_uniform

_AMBIGUOUS_TARGET = 0.5
"""The target where the readings could also be true. With the loss weights, it falls in the `suspect` band."""
_MIN_IMPLAUSIBLE_AMPLITUDES = 10
_MAX_OFFSET_SLOTS = 600  # a longer step is accepted as the new level


class Series(NamedTuple):
    """The healthy series that a fault is added to."""

    values: Float64Array
    """The true values during the fault."""
    step: float
    amplitude: float
    low: float
    high: float
    peer_agreement: float
    """From 0 to 1: the largest correlation with a peer, rescaled."""
    is_smooth: bool
    period_seconds: float


type Fault = tuple[Float64Array, Float64Array | float]
"""The reported values and their targets."""


def _wrap_simulator_fault(cause: str) -> Callable[[Generator, Series], Fault]:
    def add_fault(rng: Generator, series: Series) -> Fault:
        reported = FAULTS[cause](rng, series.values, series.step, series.amplitude)
        error = np.abs(reported - series.values)
        target = label_faulty_values(cause, error, series.step, series.amplitude).astype(float)
        # A machine that starts to cycle resembles noise, and a recalibration an offset. Correlated peers
        # and a short period make both less likely, so they raise the target.
        is_short_period = series.period_seconds < MIN_ALIASING_PERIOD_SECONDS
        evidence = 0.7 + 0.3 * series.peer_agreement if is_short_period else 0.7 * series.peer_agreement
        if cause == "offset" and error[0] < _MIN_IMPLAUSIBLE_AMPLITUDES * series.amplitude:
            target[2:] = _AMBIGUOUS_TARGET + (1 - _AMBIGUOUS_TARGET) * evidence
        if cause == "noise" and error.mean() < 2 * series.amplitude:
            target[:] = _AMBIGUOUS_TARGET + (1 - _AMBIGUOUS_TARGET) * evidence
        return reported, target

    return add_fault


def _add_sentinel(rng: Generator, series: Series) -> Fault:
    """A fixed value far outside the series' range, continuously or intermittently."""
    span = max(series.high - series.low, 3 * series.amplitude)
    distance = span * sample_log_uniform(rng, *((2.5, 3000) if series.is_smooth else (15, 3000)))
    value = series.high + distance if rng.random() < 0.65 else series.low - distance
    is_faulty = np.ones(len(series.values), bool)
    if rng.random() < 0.3:
        lengths = sample_log_uniform(rng, 1, 50), sample_log_uniform(rng, 1, 50)
        is_faulty = generate_on_off_signal(rng, len(is_faulty), 1, *lengths)[:, 0] > 0
    jitter = rng.choice([0, 0, 0, series.step]) * rng.normal(size=len(is_faulty))
    return np.where(is_faulty, value + jitter, series.values), is_faulty.astype(float)


def _add_wraparound(rng: Generator, series: Series) -> Fault:
    """Values beyond a limit reappear at the other end of an integer's range."""
    is_wrapped = series.values < min(np.quantile(series.values, rng.uniform(0.05, 0.6)), series.values[0])
    shift = series.amplitude * sample_log_uniform(rng, 40, 10_000) * rng.choice([1, 1, -1])
    return series.values + shift * is_wrapped, is_wrapped.astype(float)


def _add_dropout(rng: Generator, series: Series) -> Fault:
    """Zeros from a reboot or a failed read, where the signal itself is far from zero."""
    is_zero = (rng.random(len(series.values)) < rng.choice([1, rng.uniform(0.05, 0.5)])) & (
        np.abs(series.values) > max(14 * series.step, series.amplitude)
    )
    is_zero &= series.is_smooth or series.low > 0.1 * series.amplitude
    return np.where(is_zero, 0.0, series.values), is_zero.astype(float)


def _add_maintenance_artifact(rng: Generator, series: Series) -> Fault:
    """A probe that is lifted out of its medium for maintenance, and settles when it is put back."""
    length = len(series.values)
    size = sample_jump(rng, max(12 * series.step, 0.4 * series.amplitude), series.amplitude / 4)
    error = size * np.exp(rng.uniform(0, 0.4) * generate_smooth_noise(rng, length + 4, 1, 1)[:length, 0])
    return series.values + error, 0.9 + 0.1 * series.peer_agreement


def _add_logger_hold(rng: Generator, series: Series) -> Fault:
    """A logger that repeats its last readings while a probe is serviced or does not respond."""
    reported = np.full_like(series.values, series.values[0])
    return reported, np.maximum.accumulate(np.abs(reported - series.values) > series.step) * 0.95


def _add_fouling(rng: Generator, series: Series) -> Fault:
    """Erratic excursions to one side, which grow until the probe is cleaned."""
    length = len(series.values)
    size = max(20 * series.step, series.amplitude) * sample_log_uniform(rng, 1, 15)
    growth = np.linspace(rng.uniform(0, 1), 1, length) * rng.choice([-1, 1])
    error = (
        size * growth * np.abs(generate_smooth_noise(rng, length + 4, 1, rng.uniform(0.1, 1.5))[:length, 0])
    )
    return series.values + error, (np.abs(error) > 8 * series.step) * 0.95


def _add_saturation(rng: Generator, series: Series) -> Fault:
    """A value that reaches an end of the range and stays there for days."""
    limit = series.high + rng.uniform(0, 2) * series.amplitude if rng.random() < 0.85 else series.low
    slots = np.arange(len(series.values))
    weight = np.minimum(slots / sample_log_uniform(rng, 1, 40), 1)
    plausible_slots = max(100_000 / series.period_seconds, 40)
    reported = np.where(weight < 1, series.values + weight * (limit - series.values), limit)
    return reported, np.clip(slots / plausible_slots * 2 - 1, 0, 0.95)


def _add_unit_change(rng: Generator, series: Series) -> Fault:
    gain, shift = [(1.8, 32), (10, 0), (0.1, 0), (1000, 0), (-1, 0)][rng.integers(5)]
    reported = series.values * gain + shift
    if abs(reported[0] - series.values[0]) < max(
        _MIN_IMPLAUSIBLE_AMPLITUDES * series.amplitude, 30 * series.step
    ):
        return series.values, 0.0
    return reported, 1.0


class FaultType(NamedTuple):
    add: Callable[[Generator, Series], Fault]
    length_range: tuple[float, float]
    frequencies: tuple[float, float, float]
    """Relative, by `Behavior`. A fault that is indistinguishable from the healthy signal is never added."""
    needs_peer: bool = False
    node_probability: float = 0.15
    """The probability that the node's other quantities fail with it."""


FAULT_TYPES = [
    FaultType(_wrap_simulator_fault("spikes"), (20, 600), (0.13, 0, 0)),
    FaultType(_wrap_simulator_fault("noise"), (25, 600), (0.2, 0, 0)),
    FaultType(_wrap_simulator_fault("offset"), (15, _MAX_OFFSET_SLOTS), (0.18, 0, 0)),
    FaultType(_wrap_simulator_fault("offset"), (15, _MAX_OFFSET_SLOTS), (0.02, 0.2, 0), needs_peer=True),
    FaultType(_wrap_simulator_fault("stuck"), (20, 1500), (0.2, 0, 0)),
    FaultType(_wrap_simulator_fault("drift"), (500, 2500), (0.07, 0, 0), needs_peer=True),
    FaultType(_add_sentinel, (1, 1500), (0.07, 0.25, 0.05), node_probability=0.5),
    FaultType(_add_wraparound, (30, 1000), (0.04, 0, 0)),
    FaultType(_add_dropout, (1, 60), (0.06, 0.1, 0), node_probability=0.6),
    FaultType(_add_maintenance_artifact, (1, 10), (0.18, 0, 0), node_probability=0.6),
    FaultType(_add_logger_hold, (3, 40), (0.2, 0, 0), node_probability=0.85),
    FaultType(_add_fouling, (20, 500), (0.05, 0, 0)),
    FaultType(_add_fouling, (20, 500), (0, 0.1, 0), needs_peer=True),
    FaultType(_add_saturation, (200, 2500), (0.035, 0, 0)),
    FaultType(_add_unit_change, (2, 600), (0.02, 0, 0)),
]
DRIFT = FAULT_TYPES[5]
