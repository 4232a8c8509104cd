"""A radio channel that loses, delays and duplicates packets."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sinknode.records import Reading

type Impairment = Literal["lost", "late", "duplicate"]

RETRY_SECONDS = 2.0
"""A duplicate is a retry after a lost acknowledgement, so it follows within this time."""


class Packet(NamedTuple):
    arrival_time: float
    reading: Reading


class Outage(NamedTuple):
    node: str
    start: float
    end: float


@dataclass(frozen=True)
class ChannelConfig:
    """Probabilities are per packet."""

    loss_probability: float = 0.0
    delay_probability: float = 0.0
    max_delay_seconds: float = 300.0
    duplicate_probability: float = 0.0
    outages: Sequence[Outage] = ()


class LossyChannel:
    def __init__(
        self,
        config: ChannelConfig,
        seed: int,
        on_impairment: Callable[[Impairment, Reading], object] | None = None,
    ) -> None:
        self.impairment_counts: Counter[Impairment] = Counter()
        self._config = config
        self._rng = random.Random(seed)
        self._on_impairment = on_impairment
        self._outages_by_node: dict[str, list[Outage]] = {}
        for outage in config.outages:
            self._outages_by_node.setdefault(outage.node, []).append(outage)

    def transmit_readings(self, readings: Iterable[Reading]) -> Iterator[Packet]:
        """Yield packets in order of arrival. `readings` must be in time order."""
        in_flight: list[tuple[float, int, Reading]] = []
        for index, reading in enumerate(readings):
            for delay in self._sample_delays(reading):
                heapq.heappush(in_flight, (reading.time + delay, index, reading))
            while in_flight and in_flight[0][0] <= reading.time:
                arrival_time, _, delivered = heapq.heappop(in_flight)
                yield Packet(arrival_time, delivered)
        yield from (Packet(arrival_time, reading) for arrival_time, _, reading in sorted(in_flight))

    def _sample_delays(self, reading: Reading) -> list[float]:
        """Return the delay in seconds of each delivered copy of `reading`."""
        config, draw = self._config, self._rng.random
        # Always five draws, so that changing one probability does not move the other impairments.
        loss, delay, delay_size, duplicate, retry_size = draw(), draw(), draw(), draw(), draw()
        outages = self._outages_by_node.get(reading.node, ())
        if loss < config.loss_probability or any(start <= reading.time < end for _, start, end in outages):
            self._record_impairment("lost", reading)
            return []
        delays = [0.0]
        if delay < config.delay_probability:
            self._record_impairment("late", reading)
            delays = [(1 - delay_size) * config.max_delay_seconds]
        if duplicate < config.duplicate_probability:
            self._record_impairment("duplicate", reading)
            delays.append(delays[0] + retry_size * RETRY_SECONDS)
        return delays

    def _record_impairment(self, impairment: Impairment, reading: Reading) -> None:
        self.impairment_counts[impairment] += 1
        if self._on_impairment:
            self._on_impairment(impairment, reading)


def plan_outages(
    nodes: Sequence[str], start: float, end: float, count: int, duration_seconds: float, seed: int
) -> list[Outage]:
    """Return `count` outages of one random node each, which finish by `end` if they fit."""
    rng = random.Random(f"outages {seed}")
    start_times = sorted(rng.uniform(start, max(start, end - duration_seconds)) for _ in range(count))
    return [Outage(rng.choice(nodes), time, time + duration_seconds) for time in start_times]
