"""A user's trace as a site to score on or learn from."""

from sinknode.errors import InputError
from sinknode.traces.reader import Trace
from sinknode.types import Locations
from sinknode_sim.injection.injected_trace import infer_trace_period
from sinknode_sim.site import SiteDataset


def build_site(trace: Trace, period: float | None, locations: Locations, min_slot_count: int) -> SiteDataset:
    """Grid `trace` at `period` seconds, by default the inferred period."""
    site = SiteDataset.from_readings(trace, period or infer_trace_period(trace), locations)
    if site.slot_count < min_slot_count:
        raise InputError(
            f"The trace spans {site.slot_count:,} slots of {site.period:g} s; {min_slot_count:,} are needed."
        )
    return site
