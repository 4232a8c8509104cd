"""Runs a method over a whole site."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sinknode.models import Models
from sinknode.pipeline import LOOKAHEAD, Pipeline
from sinknode.records import IncidentMessage
from sinknode.types import BoolArray, Float64Array
from sinknode_sim.site import SiteDataset


@dataclass(frozen=True)
class MethodOutput:
    """Arrays have the shape (slots, quantities, nodes)."""

    value: Float64Array
    margin: Float64Array
    altered: BoolArray
    suspect: BoolArray
    messages: list[IncidentMessage]

    @property
    def flagged(self) -> BoolArray:
        return self.altered | self.suspect

    @staticmethod
    def from_site(site: SiteDataset) -> MethodOutput:
        """Return the output of a method that changes nothing."""
        value = stack_grids(site.grids)
        no_flags = np.zeros(value.shape, bool)
        return MethodOutput(value, np.full(value.shape, np.nan), no_flags, no_flags, [])


Method = Callable[[SiteDataset], MethodOutput]


def stack_grids(grids: dict[str, np.ndarray]) -> np.ndarray:
    return np.stack(list(grids.values()), axis=1)


def build_pipeline_method(models: Models, lag: int = LOOKAHEAD, uses_locations: bool = True) -> Method:
    """Return a method that runs a new pipeline, with `lag` slots of look-ahead, on each site."""
    lookahead = min(lag, LOOKAHEAD)

    def run_pipeline(site: SiteDataset) -> MethodOutput:
        pipeline = Pipeline(models, site.period, site.locations if uses_locations else {})
        for quantity in site.grids:
            for node in site.nodes:
                pipeline.add_series(node, quantity)
        observed = stack_grids(site.grids)
        padded = np.pad(
            observed.reshape(site.slot_count, -1), ((0, lookahead), (0, 0)), constant_values=np.nan
        )
        windows = sliding_window_view(padded, 1 + lookahead, axis=0).swapaxes(1, 2)
        no_flags = np.zeros(windows.shape, bool)
        result = pipeline.process_slots(round(site.start / site.period), windows, no_flags, no_flags)
        estimate, margin = (array.reshape(observed.shape) for array in (result.estimate, result.margin))
        is_faulty, is_suspect = (
            mask.reshape(observed.shape) for mask in (result.is_faulty, result.is_suspect)
        )
        value = np.where(is_faulty | np.isnan(observed), estimate, observed)
        return MethodOutput(value, margin, is_faulty, is_suspect, list(chain.from_iterable(result.messages)))

    return run_pipeline
