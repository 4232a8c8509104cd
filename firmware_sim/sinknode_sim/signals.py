"""Random signal primitives from which generated sites, events and faults are built."""

import numpy as np

from sinknode.types import Float64Array


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Return a number between `low` and `high` whose logarithm is uniform, or `low` if `high` is smaller."""
    return float(low * (max(high, low) / low) ** rng.random())


def apply_lag(signal: Float64Array, time_constant: float | Float64Array, order: int = 1) -> Float64Array:
    """Filter each column with `order` first-order low-pass stages of `time_constant` slots."""
    fft_length = 1 << int(2 * len(signal) - 1).bit_length()
    pole = np.exp(-1 / np.asarray(time_constant))
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(fft_length)).reshape(-1, *[1] * (signal.ndim - 1))
    response = ((1 - pole) / (1 - pole * delay)) ** order
    return np.fft.irfft(np.fft.rfft(signal, fft_length, axis=0) * response, fft_length, axis=0)[: len(signal)]


def generate_smooth_noise(
    rng: np.random.Generator, slot_count: int, column_count: int, time_constant: float, order: int = 1
) -> Float64Array:
    """Return low-pass filtered Gaussian noise of shape (slots, columns), with zero mean and unit variance."""
    signal = apply_lag(rng.normal(size=(slot_count, column_count)), time_constant, order)
    return np.asarray((signal - signal.mean(axis=0)) / (signal.std() + 1e-12))


def generate_on_off_signal(
    rng: np.random.Generator, slot_count: int, column_count: int, on_slots: float, off_slots: float
) -> Float64Array:
    """Return independent columns that alternate between 1 for about `on_slots` and 0 for `off_slots`."""
    cycle_slots = on_slots + off_slots
    cycle_count = int(3 * slot_count / cycle_slots) + 4
    lengths = 1 + rng.gamma(2, 0.5, (column_count, cycle_count, 2)) * [off_slots, on_slots]
    ends = lengths.reshape(column_count, -1).cumsum(axis=1) - rng.uniform(0, cycle_slots, (column_count, 1))
    return np.stack([np.searchsorted(row, np.arange(slot_count)) % 2 for row in ends], axis=1).astype(float)


def compute_gaussian_kernel(coordinates: Float64Array, centers: Float64Array, radius: float) -> Float64Array:
    """Return exp(-(distance / radius)²), of shape (centers, coordinates)."""
    return np.asarray(np.exp(-((centers[:, None] - coordinates) ** 2).sum(axis=2) / radius**2))
