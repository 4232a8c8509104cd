"""Adds real changes to a stream: labelled events, and minor changes and slow failures with no label."""

import numpy as np
from numpy.random import Generator

from sinknode.types import Float64Array
from sinknode_export.training.block_stream import BlockStream
from sinknode_sim.injection.events import EVENT_CAUSES, generate_event_profile, sample_node_weights
from sinknode_sim.signals import apply_lag, generate_on_off_signal, generate_smooth_noise, sample_log_uniform

_ONSET_SLOTS = 14
"""The number of slots for which a detectable event is labelled as an onset."""
_MAX_MINOR_SIZE = 2.0
"""In local variations: a change up to this size is labelled as no event."""
_LABELLED_SLOTS = 90
MIN_ALIASING_PERIOD_SECONDS = 200
"""At longer periods, a thermostat's cycle or an open door can pass between two readings."""


def add_real_changes(
    rng: Generator, streams: list[BlockStream], coordinates: Float64Array, period_seconds: float
) -> None:
    """Change the true values and event labels of `streams`. `coordinates` has a row per node."""
    slot_count, node_count = len(streams[0].true_values), len(coordinates)
    expected_count = slot_count / 1000 * node_count**0.6 * len(streams) ** 0.5
    is_occupied = np.zeros((slot_count, node_count), bool)
    differences = np.abs(streams[0].true_values[40:] - streams[0].true_values[:-40])
    cumulative_activity = (np.median(differences, axis=1) ** 2 + 1e-30).cumsum()

    def add_change(
        shape: Float64Array, size: float, is_single_node: bool, length: int, is_labelled: bool
    ) -> None:
        # A fifth of the changes start after a site-wide change, where detection is hardest.
        start = 40 + int(np.searchsorted(cumulative_activity, rng.random() * cumulative_activity[-1]))
        start = start if rng.random() < 0.2 else int(rng.integers(slot_count))
        shape, node_weights = (
            shape[: slot_count - start],
            sample_node_weights(rng, coordinates, is_single_node),
        )
        if is_occupied[max(start - 30, 0) : start + min(len(shape), 100), node_weights > 0].any():
            return
        is_minor = size <= _MAX_MINOR_SIZE
        is_occupied[start : start + min(len(shape), 100), node_weights > 0] |= not is_minor
        affected_count = len(streams) if rng.random() < 0.5 else 1
        for rank, index in enumerate(rng.permutation(len(streams))[:affected_count]):
            stream = streams[index]
            columns = np.flatnonzero(node_weights[stream.block.nodes])
            if not len(columns):
                continue
            deviation = (
                np.outer(shape, node_weights[stream.block.nodes[columns]])
                * size
                * (rng.uniform(0.2, 1.2) if rank else 1)
            )
            span = slice(start, start + len(shape))
            stream.true_values[span, columns] += (
                deviation * stream.scales.local_variation * _sample_sign(rng, stream)
            )
            if is_labelled:
                _label_event(stream, start, columns, np.abs(deviation), length)
            elif not is_minor:
                stream.is_unscored[span, columns] = True

    event_rate = rng.choice([0, rng.uniform(0.1, 0.5), rng.uniform(0.5, 1.5)], p=[0.2, 0.35, 0.45])
    for _ in range(rng.poisson(expected_count * (event_rate + 0.4 * (node_count > 24)))):
        shape, size, is_single_node, length = _sample_event(rng)
        add_change(shape, size, is_single_node, length, True)
    for _ in range(rng.poisson(expected_count * event_rate * rng.uniform(0, 2))):
        length = int(sample_log_uniform(rng, 5, 60))
        size = sample_log_uniform(rng, 0.5, _MAX_MINOR_SIZE)
        add_change(generate_event_profile(rng, "bump", length), size, rng.random() < 0.3, length, False)
    for _ in range(rng.poisson(expected_count * rng.choice([0, 0.2]))):
        amplitude = float(np.median(streams[0].scales.amplitude)) / streams[0].scales.local_variation
        size = max(amplitude * sample_log_uniform(rng, 1.5, 40), 5)
        add_change(_sample_failure_profile(rng), size, rng.random() < 0.75, 0, False)
    if period_seconds > MIN_ALIASING_PERIOD_SECONDS:
        _add_machine_cycles(rng, streams, node_count)
    for stream in streams:
        _add_level_changes(rng, stream, period_seconds)
        _add_sunlight(rng, stream)


def _add_machine_cycles(rng: Generator, streams: list[BlockStream], node_count: int) -> None:
    """Add episodes in which a thermostat cycles about as fast as the sensor reports."""
    slot_count = len(streams[0].true_values)
    for node in np.flatnonzero(rng.random(node_count) < rng.choice([0, 0.1, 0.6], p=[0.5, 0.3, 0.2])):
        on_slots, off_slots = sample_log_uniform(rng, 15, 600), sample_log_uniform(rng, 60, 2000)
        is_running = generate_on_off_signal(rng, slot_count, 1, on_slots, off_slots)[:, 0]
        envelope = apply_lag(is_running, sample_log_uniform(rng, 0.3, 20))
        jitter = sample_log_uniform(rng, 0.01, 0.1) * rng.normal(size=slot_count)
        phase = 2 * np.pi * (1 / sample_log_uniform(rng, 2, 14) + jitter).cumsum()
        cycle = envelope * (np.sin(phase) + rng.uniform(0, 0.5) * np.sin(2 * phase + 1) + rng.normal(0, 1))
        for rank, stream in enumerate(streams):
            columns = np.flatnonzero((stream.block.nodes == node) & (stream.peer_correlation < 0.93))
            size = (
                stream.scales.amplitude[columns]
                * sample_log_uniform(rng, 0.08, 1.3)
                * (not rank or rng.random() < 0.5)
            )
            stream.true_values[:, columns] += np.outer(cycle, size)
            stream.is_unscored[:, columns] |= np.outer(envelope, size) > 0.05 * size


def _add_sunlight(rng: Generator, stream: BlockStream) -> None:
    """Add slow, smooth, temporary deviations from the peers, as when the sun reaches one sensor."""
    slot_count, column_count = stream.true_values.shape
    for column in rng.integers(column_count, size=rng.poisson(rng.choice([0, 0.5]) * column_count)).tolist():
        start, length = int(rng.integers(slot_count)), int(sample_log_uniform(rng, 200, 2000))
        phase = np.linspace(0, 1, length)[: slot_count - start] ** rng.uniform(0.7, 1.8)
        size = stream.scales.amplitude[column] * sample_log_uniform(rng, 0.7, 5) * _sample_sign(rng, stream)
        stream.true_values[start : start + length, column] += size * np.sin(np.pi * phase) ** 2


def _add_level_changes(rng: Generator, stream: BlockStream, period_seconds: float) -> None:
    """Add true steps: a sensor that is moved or recalibrated, and warming that takes less than a slot."""
    slot_count, column_count = stream.true_values.shape
    for column in rng.integers(
        column_count, size=rng.poisson(rng.choice([0, 0.3, 1.2]) * column_count)
    ).tolist():
        start = int(rng.integers(30, slot_count - 20))
        size = stream.scales.amplitude[column] * _sample_sign(rng, stream)
        if period_seconds > MIN_ALIASING_PERIOD_SECONDS and rng.random() < 0.5:
            elapsed, decay_slots = np.arange(slot_count - start), sample_log_uniform(rng, 1.5, 20)
            profile = np.exp(-np.maximum(elapsed - rng.choice([0, 0, 2, 6]), 0) / decay_slots)
            profile[0] *= rng.uniform(0.4, 1)
            stream.true_values[start:, column] += size * sample_log_uniform(rng, 1, 25) * profile
            stream.is_unscored[start : start + int(3 * decay_slots) + 6, column] = True
        else:
            is_size_limited = (
                stream.peer_correlation[column] > 0.9 or period_seconds < MIN_ALIASING_PERIOD_SECONDS
            )
            jump = size * sample_log_uniform(rng, 0.1, 0.8 if is_size_limited else 4)
            stream.true_values[start:, column] += jump
            stream.is_unscored[start : start + 30, column] = True
            stream.is_step[start, column] = abs(jump) > stream.large_second_difference[column]


def _sample_sign(rng: Generator, stream: BlockStream) -> float:
    """Return -1 or 1; always 1 for a signal that is not smooth, which may be at its lower bound."""
    return 1.0 if stream.block.behaviors.any() else float(rng.choice([-1, 1]))


def _sample_event(rng: Generator) -> tuple[Float64Array, float, bool, int]:
    """Return an event's shape, its size in local variations, whether it is at one node, and its length."""
    cause = str(rng.choice(EVENT_CAUSES, p=[0.74, 0.17, 0.09]))
    is_bump = cause == "bump"
    is_moderate = rng.random() < (0.87 if is_bump else 0.35)
    size = sample_log_uniform(rng, 3.5, 50) if is_moderate else sample_log_uniform(rng, 40, 900)
    is_abrupt = is_bump and size < 25 and rng.random() < 0.08
    is_persistent = is_abrupt or (is_bump and size < 300 and rng.random() < 0.1)
    length = int(sample_log_uniform(rng, 100, 1500) if is_persistent else sample_log_uniform(rng, 10, 90))
    if cause == "runaway" and rng.random() < 0.4:
        size, length = sample_log_uniform(rng, 100, 3000), int(sample_log_uniform(rng, 50, 300))
    shape = generate_event_profile(rng, cause, length)
    if is_abrupt:
        shape[:length] = shape[length - 1]
    return shape, size, rng.random() < (0.25 if is_bump else 0.75), length


def _sample_failure_profile(rng: Generator) -> Float64Array:
    """Return a machine's failure: a first-order approach to a new level, then a quicker recovery."""
    time_constant = sample_log_uniform(rng, 3, 500)
    length = int(np.clip(time_constant * sample_log_uniform(rng, 0.5, 8), 10, 2000))
    rise = 1 - np.exp(-np.arange(1, length + 1) / time_constant)
    recovery_slots = max(time_constant * sample_log_uniform(rng, 0.05, 0.7), 1.5)
    recovery = rise[-1] * np.exp(-np.arange(1, int(6 * recovery_slots)) / recovery_slots)
    shape = apply_lag(np.concatenate([rise, recovery]), sample_log_uniform(rng, 0.2, 1 + time_constant / 8))
    ambient = generate_smooth_noise(rng, len(shape), 1, length / 4, 2)[:, 0]
    return np.asarray(shape / shape.max() * (1 + rng.uniform(0, 0.06) * ambient))


def _label_event(
    stream: BlockStream, start: int, columns: np.ndarray, deviation: Float64Array, length: int
) -> None:
    """`deviation` (slots, columns) is the event's size in local variations."""
    stream.is_unscored[start : start + len(deviation), columns] |= deviation > 1
    running_peak = np.maximum.accumulate(
        deviation[: min(length, _LABELLED_SLOTS)]
        * stream.is_present[start:, columns][: min(length, _LABELLED_SLOTS, len(deviation))]
    )
    size = running_peak.max(axis=1, keepdims=True)
    is_visible = (running_peak > 0.8) & (size > 0.8 * _MAX_MINOR_SIZE)
    is_new = is_visible & (is_visible.cumsum(axis=0) <= _ONSET_SLOTS)
    span = slice(start, start + len(running_peak))
    stream.onset_size[span, columns], stream.is_event[span, columns] = is_new * size, is_visible
    stream.is_unscored[span, columns] = ~is_new
    # A decay is no new event, so the detector is scored on it.
    stream.is_unscored[span.stop + 10 : start + len(deviation), columns] &= length > _LABELLED_SLOTS
