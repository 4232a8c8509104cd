"""The model state of up to MAX_SHARD_NODES nodes, which go through the graph in one call."""

import msgspec
import numpy as np

from sinknode.models import PipelineGraph
from sinknode.models.runtime import Tensors
from sinknode.names import normalize_name
from sinknode.pipeline.layout import EMPTY_CELL, pack_rows
from sinknode.pipeline.peer_fit import (
    EXPERT_HORIZONS_SLOTS,
    REFIT_INTERVAL_SLOTS,
    fit_peer_operators,
    update_covariance,
)
from sinknode.pipeline.signal_kind import strip_channel_suffix
from sinknode.pipeline.symmetric import pack_symmetric, unpack_symmetric
from sinknode.records import SignalKind
from sinknode.types import IndexArray, Locations

_EXPERT_COUNT = len(EXPERT_HORIZONS_SLOTS)


class ModelledSeries(msgspec.Struct, frozen=True, gc=False, array_like=True):
    node: str
    quantity: str
    kind: SignalKind | None


class ShardState(msgspec.Struct):
    """Arrays are by cell, the flattened (rows, columns) of `cells`."""

    cells: np.ndarray
    """The series index in each cell."""
    tensors: dict[str, np.ndarray]
    """The graph's state."""
    covariance: np.ndarray
    """(experts, rows, pairs of columns), from `pack_symmetric`."""
    samples: np.ndarray
    """(slots since the last refit, experts, cells)."""
    peer_status: np.ndarray
    """The graph's `peer_status` at the last refit, and after the last slot."""


class Shard:
    def __init__(self, graph: PipelineGraph, locations: Locations, period: float) -> None:
        self._graph, self._locations, self._period = graph, locations, period
        self.series: dict[int, ModelledSeries] = {}
        self.nodes: dict[str, int] = {}
        """The number of series of each node."""
        self._state = self._create_state(np.full((1, 1), EMPTY_CELL))
        self._stale_indices: set[int] = set()
        self._site_inputs: Tensors = {}

    def add_series(self, index: int, series: ModelledSeries) -> None:
        self.series[index] = series
        self.nodes[series.node] = self.nodes.get(series.node, 0) + 1
        self.reset_series(index)

    def remove_series(self, index: int) -> None:
        node = self.series.pop(index).node
        self.nodes[node] -= 1
        if not self.nodes[node]:
            del self.nodes[node]
        self.reset_series(index)

    def reset_series(self, index: int) -> None:
        self._stale_indices.add(index)

    def get_state(self) -> ShardState:
        """Return the state, after laying out the series that were added, removed or reset."""
        if self._stale_indices:
            self._rearrange_state()
        return self._state

    def set_state(self, state: ShardState) -> None:
        self._state, self._stale_indices, self._site_inputs = state, set(), {}

    def get_neighbors(self, index: int) -> IndexArray:
        """Return the series that had a neighbor weight to or from `index` in the last run."""
        cells, weights = self._state.cells, self._site_inputs["neighbors"]
        row, column = np.argwhere(cells == index)[0]
        return np.asarray(cells[row, weights[row, column] + weights[row, :, column] > 0])

    def refit_peers(self) -> None:
        """Add the samples since the last refit to the covariance. The next run derives new operators."""
        state = self._state
        samples = state.samples.transpose(1, 2, 0).reshape(_EXPERT_COUNT, *state.cells.shape, -1)
        covariance = update_covariance(
            unpack_symmetric(state.covariance), samples.astype(np.float32, order="C")
        )
        state.covariance[:] = pack_symmetric(covariance)
        state.samples[:] = 0
        state.peer_status[0] = state.peer_status[1]
        self._site_inputs.pop("regression", None)

    def run(self, slot_inputs: Tensors, lookahead: int, sample_offset: int) -> Tensors:
        """Return the graph's outputs by cell, for `slot_inputs` by cell. Call `get_state` first."""
        state = self._state
        if not self._site_inputs or self._lookahead != lookahead:
            self._build_site_inputs(lookahead)
        if "regression" not in self._site_inputs:
            self._fit_operators()
        outputs = self._graph.run(slot_inputs | self._site_inputs, state.tensors)
        samples = outputs["peer_samples"].swapaxes(0, 1)
        state.samples[sample_offset : sample_offset + len(samples)] = samples
        state.peer_status[1] = outputs["peer_status"][:, -1]
        return outputs

    def _create_state(self, cells: IndexArray) -> ShardState:
        return ShardState(
            cells,
            self._graph.create_state(cells.size),
            covariance=pack_symmetric(np.zeros((_EXPERT_COUNT, *cells.shape, cells.shape[1]), np.float32)),
            samples=np.zeros((REFIT_INTERVAL_SLOTS, _EXPERT_COUNT, cells.size), np.float16),
            peer_status=np.zeros((2, 2, cells.size), np.float32),
        )

    def _rearrange_state(self) -> None:
        old = self._state
        keys = {index: strip_channel_suffix(self.series[index].quantity) for index in sorted(self.series)}
        new = self._create_state(pack_rows(keys))
        old_cells = {index: cell for cell, index in enumerate(old.cells.ravel().tolist())}
        for index in (*self._stale_indices, EMPTY_CELL):
            old_cells.pop(index, None)
        sources = np.array([old_cells.get(index, -1) for index in new.cells.ravel().tolist()])
        is_kept = sources >= 0
        pairs = [(new.tensors[name], old.tensors[name]) for name in old.tensors]
        for target, source in (*pairs, (new.samples, old.samples), (new.peer_status, old.peer_status)):
            target[..., is_kept] = source[..., sources[is_kept]]
        # Each kept pair that shared a row keeps its covariance.
        rows, columns = np.divmod(sources.reshape(new.cells.shape), old.cells.shape[1])
        is_shared = (rows[..., None] == rows[:, None]) & (rows >= 0)[..., None]
        covariance = unpack_symmetric(old.covariance)[
            :, rows[..., None], columns[..., None], columns[:, None]
        ]
        new.covariance[:] = pack_symmetric(covariance * is_shared)
        self.set_state(new)

    def _build_site_inputs(self, lookahead: int) -> None:
        """Set the inputs that depend only on the layout."""
        cells = self._state.cells
        blocks: dict[str, int] = {}
        node_columns = {node: column for column, node in enumerate(sorted(self.nodes))}
        attributes = np.zeros((6, cells.size), np.float32)
        membership = np.zeros((1, cells.size, len(node_columns)), np.bool_)
        block_numbers, coordinates = -1 - np.arange(cells.size), np.full((cells.size, 2), np.nan)
        for cell, index in enumerate(cells.ravel().tolist()):
            if series := self.series.get(index):
                location_key = normalize_name(series.node)
                has_location, sibling_count = location_key in self._locations, self.nodes[series.node] - 1
                kinds = series.kind == "inertial", series.kind == "switching"
                attributes[:, cell] = *kinds, lookahead, has_location, sibling_count, self._period
                membership[0, cell, node_columns[series.node]] = True
                block_numbers[cell] = blocks.setdefault(strip_channel_suffix(series.quantity), len(blocks))
                coordinates[cell] = self._locations.get(location_key, np.nan)
        # Map coordinates can be too large for single precision to resolve the distance between nodes.
        origin = np.fmin.reduce(coordinates)
        self._coordinates = (coordinates - origin).astype(np.float32).reshape(*cells.shape, 2)
        self._block_numbers, self._lookahead = block_numbers.reshape(cells.shape), lookahead
        self._site_inputs = {"attributes": attributes, "node_membership": membership}

    def _fit_operators(self) -> None:
        state, blocks = self._state, self._block_numbers
        reading_count, age = state.peer_status[0].reshape(2, *blocks.shape)
        same_block = (blocks[..., None] == blocks[:, None]).astype(np.float32)
        operators = fit_peer_operators(
            np, unpack_symmetric(state.covariance), reading_count, age, same_block, self._coordinates
        )
        # At a large site, these would be the largest part of the memory in single precision.
        self._site_inputs |= {
            name: array.astype(np.float16, order="C") for name, array in operators._asdict().items()
        }
