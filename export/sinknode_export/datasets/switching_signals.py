"""Generators of healthy signals that jump or burst. Each returns a non-negative array (slots, nodes)."""

import numpy as np
from numpy.random import Generator

from sinknode.types import Float64Array
from sinknode_export.datasets.smooth_signals import generate_daily_cycle, generate_field, standardize_signal
from sinknode_sim.signals import apply_lag, generate_on_off_signal, generate_smooth_noise, sample_log_uniform


def generate_lighting(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    node_count = len(coordinates)
    clouds = generate_field(rng, slot_count, coordinates, sample_log_uniform(rng, 2, 100))
    daylight = np.maximum(generate_daily_cycle(rng, slot_count, day_slots) + rng.uniform(-0.2, 0.2), 0)
    daylight = daylight * np.exp(rng.uniform(0.05, 0.6) * clouds) * rng.lognormal(0, 0.8, node_count)
    room_count = int(rng.integers(1, node_count + 1))
    on_slots, off_slots = sample_log_uniform(rng, 3, 600), sample_log_uniform(rng, 20, 1500)
    lamps = generate_on_off_signal(rng, slot_count, room_count, on_slots, off_slots)
    light = lamps[:, rng.integers(room_count, size=node_count)] * rng.lognormal(-0.7, 0.7, node_count)
    light += daylight * (rng.random() < 0.75)
    light *= 1 + sample_log_uniform(rng, 0.0005, 0.02) * rng.normal(size=light.shape)
    return np.asarray(np.minimum(light, np.quantile(light, rng.uniform(0.85, 1)) + 1e-3))


def generate_loads(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    """Return appliances with standby power, inrush, programs of several levels and long idle periods."""
    loads = []
    for _ in coordinates:
        run_slots = sample_log_uniform(rng, 1, 700)
        idle_slots = sample_log_uniform(rng, max(run_slots / 3, 8), 2500)
        is_on = generate_on_off_signal(rng, slot_count, 1, run_slots, idle_slots)[:, 0]
        has_started = np.diff(is_on, prepend=0) > 0
        has_new_level = has_started | (rng.random(slot_count) < rng.choice([0, 0, 0.01, 0.05, 0.5]))
        level = rng.lognormal(0, rng.choice([0.02, 0.3, 1.2]), slot_count + 1)[has_new_level.cumsum()]
        ripple = generate_smooth_noise(rng, slot_count, 1, sample_log_uniform(rng, 0.2, 30))[:, 0]
        load = is_on * level * np.exp(sample_log_uniform(rng, 0.002, 0.4) * ripple)
        starts = has_started * rng.random(slot_count)
        load += rng.choice([0, 1, 8]) * starts + rng.choice([0, 0.3]) * is_on * apply_lag(starts, 10) * 10
        standby = rng.choice([0, sample_log_uniform(rng, 0.0003, 0.3)])
        standby_noise = sample_log_uniform(rng, 0.005, 0.3) * rng.normal(size=slot_count)
        loads.append((load + standby * np.abs(1 + standby_noise)) * rng.lognormal(0, 0.8))
    return np.stack(loads, axis=1)


def generate_watering(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    """Return soil moisture: a jump at each watering, then a slow decay."""
    node_count = len(coordinates)
    interval = sample_log_uniform(rng, 40, 1500)
    is_watered = rng.random((slot_count, int(rng.choice([1, node_count])))) < 1 / interval
    water = apply_lag(is_watered * rng.lognormal(0, 0.4, (slot_count, node_count)), rng.uniform(0.1, 2))
    decay_slots = interval * rng.uniform(0.3, 2)
    moisture = apply_lag(water, decay_slots) * decay_slots + rng.uniform(0, 3) * apply_lag(water, 5)
    return np.asarray(
        moisture + 1 + sample_log_uniform(rng, 0.001, 0.03) * generate_daily_cycle(rng, slot_count, day_slots)
    )


def generate_bursts(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    """Return rain, wind, sound or motion: heavy tails, and long periods at zero."""
    drive = generate_field(rng, slot_count, coordinates, sample_log_uniform(rng, 3, 300))
    drive += rng.uniform(0, 1) * generate_daily_cycle(rng, slot_count, day_slots)
    gusts = generate_smooth_noise(rng, slot_count, len(coordinates), sample_log_uniform(rng, 0.3, 5))
    activity = np.maximum(standardize_signal(drive) + rng.uniform(-1.3, 2), 0)
    return np.asarray(activity * np.exp(rng.uniform(0.05, 0.9) * gusts))


def generate_plumes(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> Float64Array:
    """Return particles, gases or turbidity: a log-normal background, and rare plumes that decay."""
    node_count = len(coordinates)
    background = np.exp(
        rng.uniform(0.1, 0.8) * generate_field(rng, slot_count, coordinates, day_slots / 5 + 3)
    )
    source_count = int(rng.choice([1, node_count]))
    has_plume = rng.random((slot_count, source_count)) < sample_log_uniform(rng, 3e-4, 1e-2)
    emissions = apply_lag(has_plume * rng.lognormal(0, 1, has_plume.shape), sample_log_uniform(rng, 0.2, 6))
    decay_slots = sample_log_uniform(rng, 1.5, 60)
    plumes = apply_lag(emissions, decay_slots) * decay_slots * sample_log_uniform(rng, 1, 30)
    noise = sample_log_uniform(rng, 0.01, 0.25) * generate_smooth_noise(rng, slot_count, node_count, 0.5)
    return np.asarray((background + np.abs(plumes)) * np.exp(noise))
