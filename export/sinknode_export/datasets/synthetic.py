"""Generated healthy sites, which widen the distribution of healthy signals that the model is trained on."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from sinknode.types import Float64Array
from sinknode_export.datasets import smooth_signals, switching_signals
from sinknode_export.datasets.healthy_site import Behavior, Block, HealthySite
from sinknode_export.datasets.smooth_signals import standardize_signal
from sinknode_sim.signals import apply_lag, generate_on_off_signal, generate_smooth_noise, sample_log_uniform

type SignalGenerator = Callable[[Generator, int, Float64Array, float], Float64Array]

_GENERATORS: list[tuple[SignalGenerator, Behavior, float]] = [
    (smooth_signals.generate_climate, Behavior.SMOOTH, 0.42),
    (smooth_signals.generate_thermostats, Behavior.SMOOTH, 0.19),
    (smooth_signals.generate_accumulation, Behavior.SMOOTH, 0.07),
    (smooth_signals.generate_slow_levels, Behavior.SMOOTH, 0.03),
    (switching_signals.generate_loads, Behavior.SWITCHING, 0.11),
    (switching_signals.generate_lighting, Behavior.SWITCHING, 0.06),
    (switching_signals.generate_watering, Behavior.SWITCHING, 0.025),
    (switching_signals.generate_bursts, Behavior.SWITCHING, 0.04),
    (switching_signals.generate_plumes, Behavior.BURSTY, 0.055),
]
_DAY_SECONDS = 86_400


def generate_site(
    rng: Generator, slot_count: int, node_count: int, block_count: int, has_twins: bool
) -> HealthySite:
    """Return a site with `block_count` quantities. With `has_twins`, the first has two channels a node."""
    coordinates = rng.random((node_count, 2)) * np.sqrt(node_count)
    day_slots = sample_log_uniform(rng, 24, 6000)
    signals = [_generate_signal(rng, slot_count, coordinates, day_slots) for _ in range(block_count)]
    if block_count > 1:
        signals = _couple_signals(rng, signals)
    blocks = []
    for index, (signal, behaviors) in enumerate(signals):
        nodes = np.tile(np.arange(node_count), 2 if has_twins and index == 0 else 1)
        gains = rng.lognormal(0, 0.03, len(nodes)) if len(nodes) > node_count else 1.0
        values = _simulate_sensor(rng, signal[:, nodes] * gains, behaviors[nodes])
        blocks.append(Block(values, nodes, behaviors[nodes]))
    return HealthySite(_DAY_SECONDS / day_slots, blocks, coordinates)


def _generate_signal(
    rng: Generator, slot_count: int, coordinates: Float64Array, day_slots: float
) -> tuple[Float64Array, np.ndarray]:
    """Return one quantity's true values, with a spread of about 1, and each node's behavior."""

    def sample_signal(points: Float64Array) -> tuple[Float64Array, Behavior]:
        generator, behavior, _ = _GENERATORS[rng.choice(len(_GENERATORS), p=[row[2] for row in _GENERATORS])]
        values = generator(rng, slot_count, points, day_slots)
        if behavior == Behavior.SMOOTH:
            return standardize_signal(values) + rng.normal(0, 12), behavior
        return values / (values.std(axis=0).mean() + 1e-3), behavior

    signal, behavior = sample_signal(coordinates)
    behaviors = np.full(len(coordinates), behavior)
    if len(coordinates) > 1 and rng.random() < 0.3:  # unrelated sensors that share the quantity's name
        is_unrelated = rng.random(len(coordinates)) < rng.uniform(0.1, 0.6)
        is_unrelated[rng.integers(len(coordinates))] = True
        other, other_behavior = sample_signal(coordinates[is_unrelated])
        if other_behavior == behavior or rng.random() < 0.2:
            signal[:, is_unrelated] = other * sample_log_uniform(rng, 0.2, 5)
            behaviors[is_unrelated] = other_behavior
    return signal, behaviors


def _couple_signals(
    rng: Generator, signals: list[tuple[Float64Array, np.ndarray]]
) -> list[tuple[Float64Array, np.ndarray]]:
    """Correlate a node's quantities, through a shared climate or through occupancy."""
    first, first_behaviors = signals[0]
    slot_count, node_count = first.shape
    stay_slots = sample_log_uniform(rng, 10, 500)
    is_occupied = generate_on_off_signal(
        rng, slot_count, node_count, stay_slots, sample_log_uniform(rng, stay_slots, 2500)
    )
    has_occupancy, coupled = rng.random() < 0.3, []
    for index, (signal, behaviors) in enumerate(signals):
        if has_occupancy and (behaviors == Behavior.SWITCHING).all():
            activity = generate_smooth_noise(rng, slot_count, node_count, 0.5)
            floor = rng.choice([0, sample_log_uniform(rng, 0.003, 0.3)])
            signal = is_occupied * np.exp(sample_log_uniform(rng, 0.003, 0.8) * activity) + floor
        elif has_occupancy:
            response = apply_lag(is_occupied, stay_slots * sample_log_uniform(rng, 0.1, 1) + 1)
            signal = signal + sample_log_uniform(rng, 1, 80) * response
        elif index and (behaviors == Behavior.SMOOTH).all() and (first_behaviors == Behavior.SMOOTH).all():
            signal = signal + rng.choice([0, -3, -1, 1, 3]) * (first - first.mean())
        coupled.append((signal, behaviors))
    return coupled


def _simulate_sensor(rng: Generator, signal: Float64Array, behaviors: np.ndarray) -> Float64Array:
    """Add a sensor's noise and rounding. Readings at the minimum or the maximum get no noise."""
    is_saturated = (signal == signal.min()) | (signal == signal.max())
    steps = np.abs(np.diff(signal, axis=0))
    # Jumps dominate the mean step of a switching signal, whose sensor may have a much finer resolution.
    step = steps.mean() if rng.random() < 0.6 else max(np.quantile(steps, 0.8), steps.mean() / 20)
    noise = step * sample_log_uniform(rng, 0.05, 3) * rng.lognormal(0, 0.25, signal.shape[1])
    noise = noise * np.where(behaviors == Behavior.SMOOTH, 1, rng.choice([0, 0.1]))
    signal = signal + noise * rng.standard_t(rng.choice([6, 30]), signal.shape) * ~is_saturated
    resolution = float(np.clip(step * sample_log_uniform(rng, 0.05, 30), 1e-4, 0.6))
    return np.asarray(np.round(signal / resolution) * resolution)
