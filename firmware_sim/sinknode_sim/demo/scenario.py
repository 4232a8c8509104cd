"""The demo's input: a trace with injections, and the channel that carries it."""

from itertools import takewhile
from typing import NamedTuple

import numpy as np

from sinknode.traces.reader import Trace
from sinknode.types import Locations
from sinknode_sim.demo import cold_store
from sinknode_sim.injection.injected_trace import (
    WARMUP_SLOTS,
    InjectedTrace,
    infer_trace_period,
    inject_into_trace,
)
from sinknode_sim.replay.channel import ChannelConfig, Outage

LOSS_PROBABILITY = 0.1
OUTAGE_SLOTS = 50
SIMULATED_WARMUP_DAYS = 3
RECORDED_SLOT_COUNT = WARMUP_SLOTS + 600


class DemoScenario(NamedTuple):
    title: str
    trace: InjectedTrace
    warmup_slots: int
    """Slots at the start that have no injection, are sent at full speed and are not scored."""

    @property
    def warmup_end(self) -> float:
        return self.trace.healthy.get_slot_time(self.warmup_slots)

    def build_channel_config(self) -> ChannelConfig:
        """Return random loss, and one outage after the warm-up, at the node with the fewest injections."""
        site, injections = self.trace.healthy, self.trace.injected.injections
        node = min(site.nodes, key=lambda node: sum(node in injection.nodes for injection in injections))
        outage = Outage(node, self.warmup_end, site.get_slot_time(self.warmup_slots + OUTAGE_SLOTS))
        return ChannelConfig(LOSS_PROBABILITY, outages=[outage])


def build_simulated_scenario(seed: int) -> DemoScenario:
    """Return healthy days of a cold store, from which the agent learns, then a day of failures."""
    rng, day_slots = np.random.default_rng(seed), 24 * cold_store.SLOTS_PER_HOUR
    warmup_slots = SIMULATED_WARMUP_DAYS * day_slots
    site = cold_store.generate_cold_store(rng, warmup_slots + day_slots)
    trace = InjectedTrace(
        list(site.iter_readings()), site, cold_store.inject_failures(site, rng, warmup_slots)
    )
    title = (
        "A simulated cold store, not real data. Its freezers defrost every "
        f"{cold_store.DEFROST_INTERVAL_HOURS} hours, which should alert no one"
    )
    return DemoScenario(title, trace, warmup_slots)


def build_recorded_scenario(
    name: str, trace: Trace, period: float | None, locations: Locations, seed: int
) -> DemoScenario:
    """Return the first `RECORDED_SLOT_COUNT` slots of `trace`, with up to four faults and four events."""
    period = period or infer_trace_period(trace)
    end = (trace.start // period + RECORDED_SLOT_COUNT) * period
    readings = list(takewhile(lambda reading: reading.time < end, trace))
    injected = inject_into_trace(readings, period, locations, fault_count=4, event_count=4, seed=seed)
    return DemoScenario(f"Recorded readings from {name}", injected, WARMUP_SLOTS)
