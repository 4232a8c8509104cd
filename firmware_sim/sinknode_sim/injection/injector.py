"""Adds known faults and events to a site, for training, replay and evaluation."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sinknode.types import BoolArray, Float64Array
from sinknode_sim.injection.events import (
    EVENT_CAUSES,
    estimate_coordinates,
    generate_event_profile,
    sample_node_weights,
)
from sinknode_sim.injection.faults import FAULTS, label_faulty_values
from sinknode_sim.injection.signal_scales import compute_scales, forward_fill
from sinknode_sim.signals import sample_log_uniform
from sinknode_sim.site import SiteDataset

_MAX_ATTEMPTS = 20  # to find slots that no other injection occupies
_MIN_GAP_SLOTS = 30  # between two injections at one node
_MIN_OBSERVED_FRACTION = 0.15


@dataclass(frozen=True)
class Injection:
    kind: Literal["event", "fault"]
    cause: str
    nodes: list[str]
    quantities: list[str]
    first_slot: int
    last_slot: int
    magnitude: float


@dataclass(frozen=True)
class InjectionResult:
    site: SiteDataset
    """The values that the sensors report, with events and faults."""
    faulty: dict[str, BoolArray]
    injections: list[Injection]
    true_values: dict[str, Float64Array]
    """The values with events but without faults."""


class Injector:
    """Adds injections one at a time. They never overlap at a node, and one with no free span is skipped."""

    def __init__(self, site: SiteDataset, rng: np.random.Generator, warmup_slots: int = 0) -> None:
        self.site, self._rng, self._warmup_slots = site, rng, warmup_slots
        self.scales = {quantity: compute_scales(grid) for quantity, grid in site.grids.items()}
        self.true_values = {quantity: grid.copy() for quantity, grid in site.grids.items()}
        self.reported = {quantity: grid.copy() for quantity, grid in site.grids.items()}
        self.faulty = {quantity: np.zeros(grid.shape, bool) for quantity, grid in site.grids.items()}
        self.injections: list[Injection] = []
        self._coordinates = estimate_coordinates(site, rng)
        self._is_occupied = np.zeros((site.slot_count, len(site.nodes)), bool)

    def add_fault(
        self, cause: str, slot_count: int, node_index: int | None = None, first_slot: int | None = None
    ) -> None:
        """Add a fault of a cause in `FAULTS`. `node_index` and `first_slot` are random by default."""
        for _ in range(_MAX_ATTEMPTS):
            column = int(self._rng.integers(len(self.site.nodes))) if node_index is None else node_index
            quantities = self._sample_quantities(multiple_probability=0.25)
            span = self._sample_span(slot_count, first_slot)
            if self._try_reserve(span, [column], quantities[0]):
                errors = [self._apply_fault(cause, quantity, span, column) for quantity in quantities]
                nodes = [self.site.nodes[column]]
                self.injections.append(
                    Injection("fault", cause, nodes, quantities, span.start, span.stop - 1, errors[0])
                )
                return

    def add_event(self, cause: str, slot_count: int, strength: float, is_single_node: bool) -> None:
        """Add an event that peaks at `strength` times the quantity's `local_variation`."""
        rng = self._rng
        for _ in range(_MAX_ATTEMPTS):
            profile = generate_event_profile(rng, cause, slot_count)
            weights = sample_node_weights(rng, self._coordinates, is_single_node)
            quantities = self._sample_quantities(multiple_probability=0.6)
            span, columns = self._sample_span(len(profile)), np.flatnonzero(weights)
            if not self._try_reserve(span, columns.tolist(), quantities[0]):
                continue
            gains = np.append(1.0, rng.uniform(0.2, 1.2, len(quantities) - 1))
            gains *= rng.choice([-1, 1], len(quantities))
            sizes = strength * gains * [self.scales[quantity].local_variation for quantity in quantities]
            for quantity, size in zip(quantities, sizes, strict=True):
                for grid in (self.true_values[quantity], self.reported[quantity]):
                    grid[span, columns] += size * np.outer(
                        profile[: span.stop - span.start], weights[columns]
                    )
            nodes = [self.site.nodes[column] for column in columns]
            last_slot = min(span.start + slot_count, span.stop) - 1
            self.injections.append(
                Injection("event", cause, nodes, quantities, span.start, last_slot, float(sizes[0]))
            )
            return

    def add_deviation(
        self,
        cause: str,
        quantity: str,
        node_index: int,
        first_slot: int,
        deviation: Float64Array,
        active_slot_count: int,
    ) -> None:
        """Add an event of a given shape to one series. It decays after `active_slot_count` slots."""
        span = slice(first_slot, first_slot + len(deviation))
        if self._try_reserve(span, [node_index], quantity):
            for grid in (self.true_values[quantity], self.reported[quantity]):
                grid[span, node_index] += deviation
            last_slot, peak = first_slot + active_slot_count - 1, float(max(deviation, key=abs))
            nodes = [self.site.nodes[node_index]]
            self.injections.append(Injection("event", cause, nodes, [quantity], first_slot, last_slot, peak))

    def build_result(self) -> InjectionResult:
        injections = sorted(self.injections, key=lambda injection: injection.first_slot)
        site = replace(self.site, grids=self.reported)
        return InjectionResult(site, self.faulty, injections, self.true_values)

    def _sample_span(self, slot_count: int, first_slot: int | None = None) -> slice:
        if first_slot is None:
            bound = max(self.site.slot_count - slot_count, self._warmup_slots + 1)
            first_slot = int(self._rng.integers(self._warmup_slots, bound))
        return slice(first_slot, min(first_slot + slot_count, self.site.slot_count))

    def _sample_quantities(self, multiple_probability: float) -> list[str]:
        names = list(self.site.grids)
        first, *others = (names[index] for index in self._rng.permutation(len(names)))
        if self._rng.random() < multiple_probability:
            return [first, *others[: self._rng.integers(1, 3)]]
        return [first]

    def _try_reserve(self, span: slice, columns: list[int], quantity: str) -> bool:
        """Mark the cells as occupied. Return False if they have too few readings or another injection."""
        padded_span = slice(max(span.start - _MIN_GAP_SLOTS, 0), span.stop + _MIN_GAP_SLOTS)
        is_observed = ~np.isnan(self.site.grids[quantity][span, columns])
        is_sparse = not is_observed.size or is_observed.mean() < _MIN_OBSERVED_FRACTION
        if is_sparse or self._is_occupied[padded_span, columns].any():
            return False
        self._is_occupied[span, columns] = True
        return True

    def _apply_fault(self, cause: str, quantity: str, span: slice, column: int) -> float:
        """Update `reported` and `faulty`, and return the largest error, with its sign."""
        values, scales = self.true_values[quantity][span, column], self.scales[quantity]
        filled = np.nan_to_num(forward_fill(values[:, None])[:, 0])
        step, amplitude = float(scales.step[column]), float(scales.amplitude[column])
        reported = np.where(np.isnan(values), np.nan, FAULTS[cause](self._rng, filled, step, amplitude))
        error = np.nan_to_num(reported - values)
        is_faulty = label_faulty_values(cause, error, step, amplitude)
        self.reported[quantity][span, column] = reported
        self.faulty[quantity][span, column] = is_faulty & ~np.isnan(values)
        return float(error[np.abs(error).argmax()])


def inject_anomalies(
    site: SiteDataset,
    rng: np.random.Generator,
    fault_count: int = 0,
    event_count: int = 0,
    warmup_slots: int = 0,
) -> InjectionResult:
    """Add up to `fault_count` faults and `event_count` events after the first `warmup_slots` slots."""
    injector, available_slots = Injector(site, rng, warmup_slots), max(site.slot_count - warmup_slots, 1)
    for _ in range(event_count):
        cause = str(rng.choice(EVENT_CAUSES, p=[0.7, 0.15, 0.15]))
        strength = sample_log_uniform(rng, 40, 160) if cause == "runaway" else sample_log_uniform(rng, 12, 60)
        injector.add_event(cause, int(rng.integers(15, 60)), strength, is_single_node=cause != "bump")
    for index in range(fault_count):
        cause = list(FAULTS)[index % len(FAULTS)]
        length = sample_log_uniform(rng, 400, 1500) if cause == "drift" else sample_log_uniform(rng, 60, 300)
        injector.add_fault(cause, max(2, min(int(length), available_slots * 2 // 3)))
    return injector.build_result()
