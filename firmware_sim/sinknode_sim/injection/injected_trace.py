"""A trace whose readings carry injected faults and events."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sinknode.engine.period_inference import guess_period, infer_period
from sinknode.errors import InputError
from sinknode.records import DEFAULT_SOURCE, Reading
from sinknode.sources.config import build_source_settings, load_sources
from sinknode.types import Locations
from sinknode_sim.injection.injector import InjectionResult, inject_anomalies
from sinknode_sim.site import SiteDataset

WARMUP_SLOTS = 120
"""Slots at the start that get no injection, while an agent warms up."""
SIGNIFICANT_DIGITS = 7
"""Injected values are rounded to these, as a sensor's are."""


@dataclass(frozen=True)
class InjectedTrace:
    """Iterates over the readings of `trace`, at their own times, with the injected values substituted."""

    trace: Iterable[Reading]
    healthy: SiteDataset
    injected: InjectionResult

    def __iter__(self) -> Iterator[Reading]:
        before, after = self.healthy.grids, self.injected.site.grids
        for reading in self.trace:
            if cell := self.healthy.find_cell(reading.time, reading.node):
                changes = {
                    quantity: float(f"{after[quantity][cell]:.{SIGNIFICANT_DIGITS}g}")
                    for quantity in reading.values
                    if quantity in before and abs(after[quantity][cell] - before[quantity][cell]) > 0
                }
                reading = Reading(reading.time, reading.node, reading.values | changes, reading.source)
            yield reading


def inject_into_trace(
    trace: Iterable[Reading],
    period: float | None,
    locations: Locations,
    *,
    fault_count: int,
    event_count: int,
    seed: int,
) -> InjectedTrace:
    """Plan injections into the checked quantities of `trace`, which is in time order and re-iterable."""
    nodes = set(find_regular_nodes(trace))
    period = period or infer_trace_period(trace)
    site = SiteDataset.from_readings(
        (reading for reading in trace if reading.node in nodes), period, locations
    )
    # The agent does not check counters and switches.
    source = build_source_settings(load_sources())[DEFAULT_SOURCE]
    quantities = [quantity for quantity in site.grids if not source.is_passthrough(quantity)]
    if not quantities:
        raise InputError(
            f"faults and events need a checked quantity; the trace has only {', '.join(site.grids)}"
        )
    if site.slot_count < 2 * WARMUP_SLOTS:
        raise InputError(
            f"faults and events need {2 * WARMUP_SLOTS} slots; "
            f"the trace has {site.slot_count} of {period:g} s"
        )
    healthy, rng = site.select_quantities(*quantities), np.random.default_rng(seed)
    return InjectedTrace(
        trace, healthy, inject_anomalies(healthy, rng, fault_count, event_count, WARMUP_SLOTS)
    )


def find_regular_nodes(trace: Iterable[Reading]) -> list[str]:
    """Return the nodes with at least a quarter of the median reading count, which excludes corrupt ids."""
    counts = Counter(reading.node for reading in trace)
    median_count = statistics.median_high(counts.values())
    return sorted(node for node, count in counts.items() if count >= median_count / 4)


def infer_trace_period(trace: Iterable[Reading]) -> float:
    """Return the period in seconds that the engine would infer for most of the nodes."""
    times_by_node: dict[str, list[float]] = {}
    for reading in islice(trace, 200_000):
        times_by_node.setdefault(reading.node, []).append(reading.time)
    samples = [times[:200] for times in islice(times_by_node.values(), 100)]
    return statistics.mode(infer_period(times, ()) or guess_period(times, ()) for times in samples)
