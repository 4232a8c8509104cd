"""Adds sensor faults to a stream, at random series and slots."""

import numpy as np
from numpy.random import Generator

from sinknode_export.datasets.healthy_site import Behavior
from sinknode_export.training.block_stream import BlockStream
from sinknode_export.training.fault_types import DRIFT, FAULT_TYPES, FaultType, Series
from sinknode_sim.injection.faults import sample_jump
from sinknode_sim.signals import sample_log_uniform

_STEP_TARGET = 0.65
"""The target for the first reading after a true jump, which no reading yet confirms."""
_MIN_CORRELATION, _FULL_CORRELATION = 0.65, 0.88


def add_sensor_faults(
    rng: Generator, streams: list[BlockStream], period_seconds: float, is_on_change: bool
) -> None:
    """Set `reported` and `fault_target` of `streams`."""
    injector = _FaultInjector(rng, streams, period_seconds, is_on_change)
    slot_count = len(streams[0].true_values)
    rate = rng.choice([0, 0.2, 0.7, 2], p=[0.2, 0.35, 0.3, 0.15]) * slot_count / 1000
    for index, stream in enumerate(streams):
        column_count = len(stream.block.nodes)
        if rate and rng.random() < 0.08:  # battery failures, which last to the end of the stream
            for column in rng.permutation(column_count)[: rng.integers(column_count) + 1].tolist():
                injector.add_fault(DRIFT, index, column, int(rng.uniform(0.3, 0.8) * slot_count), slot_count)
        if rng.random() < 0.1:  # a placeholder until the sensor is ready
            column, length = int(rng.integers(column_count)), int(sample_log_uniform(rng, 1, 30))
            stream.reported[:length, column] = rng.choice([0, 85, 4000])
        for column in rng.integers(column_count, size=rng.poisson(1.7 * rate * column_count)).tolist():
            injector.add_random_fault(index, column)
        _add_isolated_spikes(rng, stream)
        stream.fault_target[stream.is_step & (stream.block.behaviors == Behavior.SMOOTH)] = _STEP_TARGET


class _FaultInjector:
    """Adds faults one at a time, never two to one series at once."""

    def __init__(
        self, rng: Generator, streams: list[BlockStream], period_seconds: float, is_on_change: bool
    ) -> None:
        self._rng, self._streams = rng, streams
        self._period_seconds, self._is_on_change = period_seconds, is_on_change
        self._is_occupied = [stream.is_event.copy() for stream in streams]
        for stream in streams:
            stream.reported = stream.true_values.copy()

    def add_random_fault(self, index: int, column: int) -> None:
        rng, stream = self._rng, self._streams[index]
        frequencies = np.array([row.frequencies[stream.block.behaviors[column]] for row in FAULT_TYPES])
        choice = int(np.searchsorted(frequencies.cumsum(), rng.uniform(0, 1.6)))
        if choice == len(FAULT_TYPES):
            return
        fault_type = FAULT_TYPES[choice]
        start = int(rng.integers(30, len(stream.reported) - 20))
        length = int(sample_log_uniform(rng, *fault_type.length_range))
        self.add_fault(fault_type, index, column, start, length)
        if rng.random() < fault_type.node_probability:
            for other_index, other in enumerate(self._streams):
                siblings = np.flatnonzero(other.block.nodes == stream.block.nodes[column])
                if other is not stream and len(siblings):
                    self.add_fault(fault_type, other_index, int(siblings[0]), start, length)

    def add_fault(self, fault_type: FaultType, index: int, column: int, start: int, length: int) -> None:
        stream, span = self._streams[index], slice(start, start + length)
        behavior, correlation = stream.block.behaviors[column], float(stream.peer_correlation[column])
        if not fault_type.frequencies[behavior] or (fault_type.needs_peer and correlation < _MIN_CORRELATION):
            return
        onset = slice(max(start - 10, 0), start + min(length, 30))
        if self._is_occupied[index][onset, column].any() or stream.fault_target[span, column].any():
            return
        values = stream.true_values[:, column]
        series = Series(
            values=values[span],
            step=max(float(stream.scales.step[column]), float(stream.large_step[column]) / 10),
            amplitude=float(stream.scales.amplitude[column]),
            low=float(values.min()),
            high=float(values.max()),
            peer_agreement=float(np.interp(correlation, (_MIN_CORRELATION, _FULL_CORRELATION), (0, 1))),
            is_smooth=behavior == Behavior.SMOOTH,
            period_seconds=self._period_seconds,
        )
        reported, target = fault_type.add(self._rng, series)
        # A frozen on-change sensor sends nothing, so there is no reading to label.
        if not (self._is_on_change and reported[-1] == reported[len(reported) // 2] and length > 2):
            stream.reported[span, column], stream.fault_target[span, column] = reported, target
            self._is_occupied[index][span, column] = True


def _add_isolated_spikes(rng: Generator, stream: BlockStream) -> None:
    rate = sample_log_uniform(rng, 1e-4, 6e-3) * (rng.random() < 0.7)
    slots, columns = np.nonzero(
        (rng.random(stream.reported.shape) < rate) & (stream.block.behaviors == Behavior.SMOOTH)
    )
    has_mild_spikes = rng.random() < 0.5
    for slot, column in zip(slots.tolist(), columns.tolist(), strict=True):
        step, amplitude = stream.scales.step[column], stream.scales.amplitude[column]
        min_size = max(7 * step, 1.3 * stream.large_step[column], 3 * stream.resolution)
        if has_mild_spikes:
            # In a smooth signal, a spike is detectable even if it is no larger than a typical step.
            min_size = max(1.2 * stream.large_second_difference[column], 3 * stream.resolution, 2 * step)
            stream.reported[slot, column] += min_size * sample_log_uniform(rng, 1, 7) * rng.choice([-1, 1])
        else:
            stream.reported[slot, column] += sample_jump(rng, max(1.5 * min_size, 0.4 * amplitude), amplitude)
        stream.fault_target[slot, column] = 1
