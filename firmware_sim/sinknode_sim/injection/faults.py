"""Sensor fault models. Each `apply_*` function maps a run of true values to faulty ones."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from sinknode.types import BoolArray, Float64Array
from sinknode_sim.signals import generate_on_off_signal, generate_smooth_noise, sample_log_uniform

type FaultModel = Callable[[Generator, Float64Array, float, float], Float64Array]
"""Takes the true values, and the `step` and `amplitude` of their `SignalScales`."""


def sample_jump(rng: Generator, min_size: float, amplitude: float) -> float:
    """Return a signed error of at least `min_size`. In 8% of cases its bound is 100 times larger."""
    max_size = max(25 * amplitude, 6 * min_size) * (100 if rng.random() < 0.08 else 1)
    return sample_log_uniform(rng, min_size, max_size) * float(rng.choice([-1, 1]))


def apply_spikes(rng: Generator, values: Float64Array, step: float, amplitude: float) -> Float64Array:
    """Add a large error to between 5% and 45% of the values."""
    count, size = len(values), sample_jump(rng, max(12 * step, 0.5 * amplitude), amplitude)
    sizes = [
        np.full(count, size),
        rng.choice([size, size * rng.uniform(0.3, 0.8)], count),
        size * rng.uniform(0.3, 1.5, count) * rng.choice([-1, 1], count),
        size * rng.uniform(0.2, 1.5, count),
    ][rng.integers(4)]
    return np.asarray(values + sizes * (rng.random(count) < rng.uniform(0.05, 0.45)))


def apply_noise(rng: Generator, values: Float64Array, step: float, amplitude: float) -> Float64Array:
    """Add Gaussian noise whose deviation is at least 2.8 times the mean step of `values`."""
    local_step = max(float(np.abs(np.diff(values, prepend=values[0])).mean()), step / 3)
    max_deviation = max(4 * amplitude, 20 * step) if rng.random() < 0.5 else 12 * local_step
    return values + rng.normal(0, sample_log_uniform(rng, 2.8 * local_step, max_deviation), len(values))


def apply_stuck(rng: Generator, values: Float64Array, step: float, amplitude: float) -> Float64Array:
    """Return a constant, or two alternating constants as a failed converter does."""
    count = len(values)
    if count > 100 and rng.random() < 0.15:
        jumps = [sample_jump(rng, max(3 * amplitude, 30 * step), amplitude) for _ in range(2)]
        durations = sample_log_uniform(rng, 1, 200), sample_log_uniform(rng, 1, 200)
        selector = generate_on_off_signal(rng, count, 1, *durations)[:, 0].astype(int)
        return np.asarray(values[0] + np.array(jumps)[selector])
    if abs(values[0]) > 6 * amplitude and rng.random() < 0.08:
        return np.zeros(count)
    jump = sample_jump(rng, 3 * step, amplitude) if rng.random() < 0.65 else 0.0
    return np.full(count, values[0] + jump)


def apply_offset(rng: Generator, values: Float64Array, step: float, amplitude: float) -> Float64Array:
    """Add a constant error, with noise in half of the cases."""
    size = sample_jump(rng, max(14 * step, 0.8 * amplitude), amplitude)
    deviation = abs(size) * sample_log_uniform(rng, 0.005, 0.25) if rng.random() < 0.5 else 0.0
    return values + size + rng.normal(0, deviation, len(values))


def apply_drift(rng: Generator, values: Float64Array, step: float, amplitude: float) -> Float64Array:
    """Add a growing error, which may saturate at the limit of the sensor's range."""
    count = len(values)
    ramp_slots = count / (2 if count > 1000 and rng.random() < 0.5 else 1)
    # A ramp of over 5 steps a slot would be an event.
    size = max(min(amplitude * sample_log_uniform(rng, 12, 80), 5 * step * ramp_slots), 11 * amplitude)
    ramp = np.minimum(np.arange(count) / ramp_slots, 1) ** rng.uniform(1, 3)
    gain = 1 + rng.uniform(0, 0.1) * generate_smooth_noise(rng, count, 1, count / 15, 2)[:, 0]
    sign = rng.choice([-1, 1])
    limit = sign * values[0] + size * rng.uniform(0.6, 1.2)
    return np.asarray(sign * np.minimum(sign * values + size * ramp * gain, limit))


def label_faulty_values(cause: str, error: Float64Array, step: float, amplitude: float) -> BoolArray:
    """Return True at each spike, or for other causes from the first `error` that exceeds their tolerance."""
    tolerance = {"stuck": 3 * step, "drift": 6 * amplitude}.get(cause, 0.0)
    is_over_tolerance: BoolArray = np.abs(error) > tolerance
    return is_over_tolerance if cause == "spikes" else np.maximum.accumulate(is_over_tolerance)


FAULTS: dict[str, FaultModel] = {
    "spikes": apply_spikes,
    "noise": apply_noise,
    "stuck": apply_stuck,
    "offset": apply_offset,
    "drift": apply_drift,
}
"""By cause, as truth files and incident messages name it."""
