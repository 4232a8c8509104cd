"""Generators of healthy signals that cannot jump. Each returns an array of shape (slots, nodes)."""

import numpy as np
from numpy.random import Generator

from sinknode.types import Float64Array
from sinknode_sim.signals import (
    apply_lag,
    compute_gaussian_kernel,
    generate_on_off_signal,
    generate_smooth_noise,
    sample_log_uniform,
)


def standardize_signal(signal: Float64Array) -> Float64Array:
    return np.asarray((signal - signal.mean()) / (signal.std(axis=0).mean() + 1e-9))


def generate_daily_cycle(rng: Generator, slot_count: int, day_slots: float) -> Float64Array:
    return np.asarray(np.sin(2 * np.pi * (np.arange(slot_count)[:, None] / day_slots + rng.random())))


def generate_field(
    rng: Generator, slot_count: int, coordinates: Float64Array, time_constant: float
) -> Float64Array:
    """Return a random field that is correlated in time and between nearby nodes."""
    mode_count = int(rng.integers(1, 8))
    centers = coordinates[rng.integers(len(coordinates), size=mode_count)]
    node_weights = compute_gaussian_kernel(coordinates, centers, sample_log_uniform(rng, 1, 10))
    modes = generate_smooth_noise(rng, slot_count, mode_count, time_constant, int(rng.integers(1, 3)))
    return np.asarray(modes @ node_weights / np.sqrt(mode_count))


def generate_pulses(rng: Generator, slot_count: int, node_count: int) -> Float64Array:
    """Return showers, open doors or cooking: quick rises that decay, with a peak of 1."""
    on = generate_on_off_signal(
        rng, slot_count, node_count, sample_log_uniform(rng, 0.3, 8), sample_log_uniform(rng, 30, 600)
    )
    on *= np.exp(0.5 * generate_smooth_noise(rng, slot_count, node_count, 30))
    pulses = apply_lag(on, sample_log_uniform(rng, 0.5, 5)) + apply_lag(on, sample_log_uniform(rng, 2, 40))
    return np.asarray(pulses / (pulses.max(axis=0) + 1e-6))


def generate_climate(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    node_count, sun = len(coordinates), generate_daily_cycle(rng, slot_count, day_slots)
    slow_time_constant = sample_log_uniform(rng, max(day_slots / 20, 5), day_slots)

    def sample_noise(count: int, time_constant: float, order: int = 1) -> Float64Array:
        return generate_smooth_noise(rng, slot_count, count, time_constant, order)

    signal = (sun * rng.uniform(0, 2) + sample_noise(1, slow_time_constant, 2)) * rng.lognormal(
        0, rng.uniform(0, 0.4), node_count
    )
    signal = apply_lag(signal, rng.uniform(0.1, 1 + day_slots / 60, node_count))
    signal += sample_log_uniform(rng, 0.05, 0.8) * generate_field(
        rng, slot_count, coordinates, slow_time_constant * rng.uniform(0.2, 1)
    )
    signal += sample_log_uniform(rng, 0.02, 0.5) * sample_noise(
        node_count, slow_time_constant * rng.uniform(0.1, 1), 2
    )
    turbulence = np.exp(rng.uniform(0, 0.8) * sun + rng.uniform(0, 0.5) * sample_noise(1, slow_time_constant))
    eddies = generate_field(rng, slot_count, coordinates, sample_log_uniform(rng, 1, 20))
    eddies += sample_noise(node_count, sample_log_uniform(rng, 1, 20))
    signal += sample_log_uniform(rng, 0.002, 0.2) * turbulence * eddies
    if rng.random() < 0.35:  # daily sun on a few sensors
        is_lit = np.roll(sun, rng.integers(int(day_slots)), axis=0) > rng.uniform(0.3, 0.95, node_count)
        sunlight = (
            is_lit * np.clip(1 + sample_noise(1, day_slots / 10 + 1), 0, 1) * (rng.random(node_count) < 0.3)
        )
        fast_time_constant = 0.5 + day_slots / sample_log_uniform(rng, 50, 5000)
        signal += (
            apply_lag(sunlight, fast_time_constant) + apply_lag(sunlight, 15 * fast_time_constant)
        ) * rng.uniform(0.25, 2, node_count)
    if rng.random() < 0.3:  # heating or air conditioning, for the site or by room
        zone_count = int(rng.choice([1, node_count]))
        heating = generate_on_off_signal(rng, slot_count, zone_count, day_slots / 4 + 5, day_slots / 3 + 5)
        signal += apply_lag(heating * rng.lognormal(-0.3, 0.7, node_count), sample_log_uniform(rng, 1, 60))
    if rng.random() < 0.35:
        is_affected = rng.random(node_count) < 0.5
        signal += (
            generate_pulses(rng, slot_count, node_count) * is_affected * sample_log_uniform(rng, 0.5, 10)
        )
    if rng.random() < 0.2:  # a season, or a battery that runs down
        signal += np.linspace(0, rng.normal(0, 4), slot_count)[:, None] * rng.uniform(0.8, 1.2, node_count)
    signal += rng.normal(0, sample_log_uniform(rng, 0.1, 2), node_count)
    return (
        np.exp(standardize_signal(signal).clip(-4, 4) * rng.uniform(0.3, 1))
        if rng.random() < 0.15
        else signal
    )


def generate_thermostats(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    """Return cooled or heated enclosures: a control cycle, scheduled excursions and open doors.

    The cycle may be shorter than a slot, and some enclosures hold several probes.
    """
    node_count = len(coordinates)
    count = int(rng.choice([node_count, max(node_count // 2, 1)]))
    slots = np.arange(slot_count)[:, None]
    cycle_slots = sample_log_uniform(rng, 2, 300) * rng.uniform(0.7, 1.5, count)
    phase = slots / cycle_slots + 0.5 * generate_smooth_noise(
        rng, slot_count, count, 9 * cycle_slots.mean(), 2
    )
    duty = rng.uniform(0.2, 0.6, count)
    swing = np.minimum(phase % 1 / duty, (1 - phase % 1) / (1 - duty)) ** rng.uniform(0.6, 1.6)
    signal = standardize_signal(swing) * rng.lognormal(0, 0.4, count)
    signal += sample_log_uniform(rng, 0.05, 1.5) * generate_smooth_noise(
        rng, slot_count, count, day_slots / 4 + 5, 2
    )
    signal += sample_log_uniform(rng, 0.02, 1) * generate_daily_cycle(rng, slot_count, day_slots)
    if rng.random() < 0.65:  # defrosting
        interval = max(day_slots / rng.choice([1, 2, 3, 4, 6]), 10) * rng.choice(
            [1, rng.uniform(0.8, 1.2)], count
        )
        length = max(interval.mean() * rng.uniform(0.02, 0.08), 1.0)
        heater = ((slots + rng.uniform(0, 1000, count)) % interval < length).astype(float)
        heat = apply_lag(heater, length * sample_log_uniform(rng, 0.3, 2), int(rng.integers(1, 3)))
        sizes = sample_log_uniform(rng, 2, 30) * rng.lognormal(0, 0.4, count) * (rng.random(count) < 0.8)
        variation = np.exp(0.25 * generate_smooth_noise(rng, slot_count, count, interval.mean()))
        signal += heat / (heat.max(axis=0) + 1e-9) * sizes * variation
    if rng.random() < 0.7:
        is_working_day = generate_daily_cycle(rng, slot_count, day_slots) > rng.uniform(-1.5, 0.5)
        doors = apply_lag(generate_pulses(rng, slot_count, count) * is_working_day, 0.3)
        signal += sample_log_uniform(rng, 2, 25) * doors
    signal += rng.normal(0, rng.choice([1, 15]), count)
    probes = signal[:, np.arange(node_count) % count]
    lagged = apply_lag(probes - probes[0], 0.1 + rng.exponential(rng.choice([0.1, 2]), node_count))
    return np.asarray((lagged + probes[0]) * rng.choice([1, 1, 1, -1]))


def generate_accumulation(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    """Return CO2 in rooms, or a river's stage: long periods at a baseline, then a rise and a slower decay."""
    node_count = len(coordinates)
    source_count = int(rng.choice([1, node_count]))
    length = sample_log_uniform(rng, 4, 200)
    load = generate_on_off_signal(
        rng, slot_count, source_count, length, sample_log_uniform(rng, 2 * length, 2500)
    )
    load = load * np.exp(0.6 * generate_smooth_noise(rng, slot_count, node_count, 3 * length))
    signal = apply_lag(load, length * sample_log_uniform(rng, 0.15, 2), int(rng.integers(1, 3)))
    background = generate_field(rng, slot_count, coordinates, day_slots / 3 + 3)
    return np.asarray(signal + sample_log_uniform(rng, 0.001, 0.05) * background)


def generate_slow_levels(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    """Return battery levels or tanks: almost constant, with a slow decline and rare refills."""
    node_count = len(coordinates)
    refills = rng.random((slot_count, node_count)) < rng.choice([0, 0.5, 3]) / slot_count
    slots = np.arange(slot_count)[:, None]
    elapsed = slots - np.maximum.accumulate(slots * refills)
    signal = -apply_lag(
        elapsed / slot_count * rng.lognormal(0, 0.5, node_count), sample_log_uniform(rng, 1, 20)
    )
    return np.asarray(
        signal + sample_log_uniform(rng, 0.001, 0.1) * generate_daily_cycle(rng, slot_count, day_slots)
    )
