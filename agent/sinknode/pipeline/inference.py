"""Runs the model over the series of one group: clean (ISTA-Net), complete (DCAE), detect (ADMM-Net)."""

import math
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from sinknode.error_codes import get_error_code_mask
from sinknode.models import LOOKAHEAD, Models
from sinknode.names import normalize_name
from sinknode.pipeline.free_list import FreeList
from sinknode.pipeline.layout import MAX_SHARD_NODES, assign_regions
from sinknode.pipeline.peer_fit import REFIT_INTERVAL_SLOTS
from sinknode.pipeline.shard import ModelledSeries, Shard, ShardState
from sinknode.records import SignalKind
from sinknode.types import BoolArray, Float64Array, IndexArray, Locations

RESULT_OUTPUT_NAMES = ("scores", "expected", "estimates")
"""The graph's outputs whose channels are the fields of `InferenceResult`."""
MAX_CALL_CELL_COUNT = 8192
"""Slots times series. onnxruntime keeps the memory of its largest call, about 2 kB for each cell."""
_MASK_INPUT_NAMES = ("is_observed", "is_held", "is_error_code")
_FLAG_FIELD_COUNT = 3  # the leading fields of `InferenceResult`, which are boolean


@dataclass(frozen=True)
class InferenceResult:
    """Arrays are (slots, series), with NaN where there is no number. In the order of the graph's outputs."""

    is_faulty: BoolArray
    """The reading is overwritten."""
    is_suspect: BoolArray
    is_checked: BoolArray
    fault_probability: Float64Array
    step_scale: Float64Array
    onset_probability: Float64Array
    event_probability: Float64Array
    expected: Float64Array
    """What the model predicted before it saw the reading."""
    estimate: Float64Array
    margin: Float64Array


class ModelState(msgspec.Struct):
    """`shards` is a cache that is valid for the graph with `checksum` alone."""

    checksum: str
    series: list[ModelledSeries | None]
    shard_keys: list[tuple[int, int]]
    """The region and number of each shard."""
    shards: list[ShardState]
    slot_count: int


class SeriesModel:
    def __init__(self, models: Models, locations: Locations, period: float) -> None:
        self._graph, self._locations, self._period = models.pipeline, locations, period
        self._regions = assign_regions(locations)
        self._series: list[ModelledSeries | None] = []
        self._free_list = FreeList()
        self._shards: dict[tuple[int, int], Shard] = {}
        self._shard_keys: dict[str, tuple[int, int]] = {}
        """By node."""
        self._slot_count = 0
        self.needs_warm_up = False

    @property
    def series_count(self) -> int:
        return len(self._series)

    @property
    def max_slot_count(self) -> int:
        """The most slots that the next `run` takes: at most those until the peers are refitted."""
        shard_size = max((len(shard.series) for shard in self._shards.values()), default=1)
        slots_to_refit = REFIT_INTERVAL_SLOTS - self._slot_count % REFIT_INTERVAL_SLOTS
        return min(slots_to_refit, math.ceil(MAX_CALL_CELL_COUNT / shard_size))

    def add_series(self, node: str, quantity: str, kind: SignalKind | None) -> int:
        """Return the index of the series in every array. Freed indices are reused."""
        index = self._free_list.allocate_index()
        if index == self.series_count:
            self._series.append(None)
        self._insert_series(index, ModelledSeries(node, quantity, kind), self._choose_shard(node))
        return index

    def remove_series(self, index: int) -> None:
        node = self._get_node(index)
        shard = self._get_shard(index)
        shard.remove_series(index)
        if not shard.series:
            del self._shards[self._shard_keys[node]]
        if node not in shard.nodes:
            del self._shard_keys[node]
        self._series[index] = None
        self._free_list.release_index(index)

    def reset_series(self, index: int) -> None:
        self._get_shard(index).reset_series(index)

    def get_neighbors(self, index: int) -> IndexArray:
        return self._get_shard(index).get_neighbors(index)

    def run(self, windows: Float64Array, is_held: BoolArray) -> InferenceResult:
        """Process `windows` (slots, 1 + lookahead, series), in which NaN is no reading."""
        slot_count, window_size, series_count = windows.shape
        sample_offset = self._slot_count % REFIT_INTERVAL_SLOTS
        # The extra series is the empty cells' source and destination.
        readings = np.zeros((1 + LOOKAHEAD, slot_count, series_count + 1))
        masks = np.zeros((len(_MASK_INPUT_NAMES), *readings.shape), np.bool_)
        windows, is_held = windows.swapaxes(0, 1), is_held.swapaxes(0, 1)
        is_observed = ~(np.isnan(windows) | is_held)
        np.copyto(readings[:window_size, :, :-1], windows, where=is_observed)
        masks[0, :window_size, :, :-1], masks[1, :window_size, :, :-1] = is_observed, is_held
        masks[2] = get_error_code_mask(readings)
        results = np.full((len(InferenceResult.__annotations__), slot_count, series_count + 1), np.nan)
        for shard in self._shards.values():
            cells = shard.get_state().cells.ravel()
            if self._slot_count and not sample_offset:
                shard.refit_peers()
            inputs = dict(zip(_MASK_INPUT_NAMES, masks.take(cells, -1).astype(np.float32), strict=True))
            outputs = shard.run(
                inputs | {"readings": readings.take(cells, -1)}, window_size - 1, sample_offset
            )
            results[..., cells] = np.concatenate([outputs[name] for name in RESULT_OUTPUT_NAMES])
        self._slot_count += slot_count
        flags, numbers = results[:_FLAG_FIELD_COUNT, :, :-1], results[_FLAG_FIELD_COUNT:, :, :-1]
        return InferenceResult(*(flags > 0), *numbers)

    def get_state(self) -> ModelState:
        shards = [shard.get_state() for shard in self._shards.values()]
        return ModelState(self._graph.checksum, self._series, list(self._shards), shards, self._slot_count)

    @classmethod
    def restore(cls, state: ModelState, models: Models, locations: Locations, period: float) -> Self:
        """Return a model with the same series indices. With another graph, it `needs_warm_up`."""
        model = cls(models, locations, period)
        model._series = [None] * len(state.series)
        model._free_list = FreeList(state.series)
        model.needs_warm_up = state.checksum != models.pipeline.checksum
        model._slot_count = 0 if model.needs_warm_up else state.slot_count
        for key, shard_state in zip(state.shard_keys, state.shards, strict=True):
            for index in shard_state.cells.ravel().tolist():
                if index >= 0 and (series := state.series[index]):
                    model._insert_series(index, series, key)
            if not model.needs_warm_up:
                model._shards[key].set_state(shard_state)
        return model

    def _choose_shard(self, node: str) -> tuple[int, int]:
        if node in self._shard_keys:
            return self._shard_keys[node]
        key = (self._regions.get(normalize_name(node), 0), 0)
        while key in self._shards and len(self._shards[key].nodes) >= MAX_SHARD_NODES:
            key = (key[0], key[1] + 1)
        return key

    def _insert_series(self, index: int, series: ModelledSeries, key: tuple[int, int]) -> None:
        if key not in self._shards:
            self._shards[key] = Shard(self._graph, self._locations, self._period)
        self._series[index], self._shard_keys[series.node] = series, key
        self._shards[key].add_series(index, series)

    def _get_node(self, index: int) -> str:
        series = self._series[index]
        assert series is not None
        return series.node

    def _get_shard(self, index: int) -> Shard:
        return self._shards[self._shard_keys[self._get_node(index)]]
