"""The pipeline of one group of series: readings by slot in; classifications, estimates and messages out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from sinknode.incidents.context import SeriesInfo, SlotEvidence
from sinknode.incidents.monitor import DetachedNode, IncidentMonitor, MonitorState
from sinknode.incidents.rules import AlertRules
from sinknode.models import Models
from sinknode.pipeline.free_list import FreeList
from sinknode.pipeline.inference import InferenceResult, ModelState, SeriesModel
from sinknode.pipeline.signal_kind import infer_signal_kind
from sinknode.records import IncidentMessage, SignalKind
from sinknode.types import BoolArray, Float64Array, Locations

_NOT_MODELLED = -1
_DEFAULT_RULES = AlertRules()


@dataclass(frozen=True)
class SlotBatchResult:
    """Arrays are (slots, series), with NaN where there is no number."""

    messages: list[list[IncidentMessage]]
    """By slot."""
    is_faulty: BoolArray
    is_suspect: BoolArray
    is_checked: BoolArray
    fault_probability: Float64Array
    estimate: Float64Array
    margin: Float64Array
    step_scale: Float64Array


class PipelineState(msgspec.Struct):
    monitor: MonitorState
    model: ModelState | None = None
    """None after a migration; the model then starts empty."""
    model_indices: list[int] = []
    needs_history: bool = True


class Pipeline:
    """Has its own series indices, as passed-through series reach the incident logic but not the model."""

    def __init__(
        self, models: Models, period: float, locations: Locations, rules: AlertRules = _DEFAULT_RULES
    ) -> None:
        self._model = SeriesModel(models, locations, period)
        self._monitor = IncidentMonitor(models, period, rules)
        self._model_indices: list[int] = []
        self._free_list = FreeList()
        self._index_map: _IndexMap | None = None
        self._needs_history = False

    @property
    def series_count(self) -> int:
        return len(self._model_indices)

    @property
    def needs_warm_up(self) -> bool:
        return self._model.needs_warm_up or self._needs_history

    @property
    def time_offset(self) -> float:
        """The clock time of slot 0. Messages are dated with it."""
        return self._monitor.context.time_offset

    @time_offset.setter
    def time_offset(self, seconds: float) -> None:
        self._monitor.context.time_offset = seconds

    def add_series(
        self,
        node: str,
        quantity: str,
        kind: SignalKind | None = None,
        unit: str | None = None,
        *,
        is_passthrough: bool = False,
    ) -> int:
        """Return the index of the series in every array. Freed indices are reused."""
        index = self._free_list.allocate_index()
        if index == self.series_count:
            self._model_indices.append(_NOT_MODELLED)
        self._set_series(
            index, SeriesInfo(node, quantity, unit, kind or infer_signal_kind(quantity, unit), is_passthrough)
        )
        return index

    def configure_series(
        self, index: int, kind: SignalKind | None, unit: str | None, *, is_passthrough: bool
    ) -> None:
        """Apply changed settings. A change of `kind` restarts the model's state for the series."""
        old = self._monitor.context.get_series(index)
        new = SeriesInfo(
            old.node, old.quantity, unit, kind or infer_signal_kind(old.quantity, unit), is_passthrough
        )
        if new.is_passthrough != old.is_passthrough:
            self._monitor.reset_series(index)
        if (new.kind, new.is_passthrough) != (old.kind, old.is_passthrough):
            self._set_series(index, new)
        elif new != old:
            self._monitor.set_series(index, new)

    def remove_series(self, index: int) -> None:
        self._monitor.reset_series(index)
        self._set_series(index, None)
        self._free_list.release_index(index)

    def reset_series(self, index: int) -> None:
        """Discard the series' history. Incidents that it alone kept open close in the next slot."""
        self._monitor.reset_series(index)
        if self._model_indices[index] != _NOT_MODELLED:
            self._model.reset_series(self._model_indices[index])

    def detach_node(self, node: str) -> DetachedNode:
        """Remove and return the node's open incidents and history. Call this before removing its series."""
        return self._monitor.detach_node(node)

    def attach_node(self, detached: DetachedNode) -> None:
        """Adopt the result of another pipeline's `detach_node`, after adding the node's series."""
        self._monitor.attach_node(detached)

    def process_slots(
        self,
        first_slot: int,
        windows: Float64Array,
        is_out_of_range: BoolArray,
        is_held: BoolArray,
        extremes: Float64Array | None = None,
    ) -> SlotBatchResult:
        """Process consecutive slots. The result does not depend on how slots are divided among calls.

        The arrays are (slots, 1 + lookahead, series): each slot, then the slots that have ended since.
        `windows` holds raw readings, NaN where there is none. `is_held` marks the repeated values of an
        on-change source. `extremes` is (slots, 2, series), as in `SlotEvidence`; only limit alarms use it.
        """
        self.finish_warm_up()
        parts, messages = [], []
        for offset, evidence, result in self._run_model(windows, is_out_of_range, is_held, extremes):
            messages += self._monitor.process_slots(first_slot + offset, evidence, self._get_neighbors)
            flags = evidence.is_faulty, result.is_suspect, result.is_checked
            parts.append(
                (*flags, result.fault_probability, result.estimate, result.margin, result.step_scale)
            )
        arrays = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return SlotBatchResult(messages, *arrays)

    def warm_up(
        self, first_slot: int, windows: Float64Array, is_out_of_range: BoolArray, is_held: BoolArray
    ) -> None:
        """Rebuild discarded state from past slots, without messages. May be called repeatedly.

        `needs_warm_up` stays True until `finish_warm_up` or the next `process_slots`.
        """
        for offset, evidence, _ in self._run_model(windows, is_out_of_range, is_held):
            if self._needs_history:
                self._monitor.learn_history(first_slot + offset, evidence)

    def finish_warm_up(self) -> None:
        self._model.needs_warm_up = self._needs_history = False

    def get_open_messages(self) -> list[IncidentMessage]:
        """Return the latest message of each open incident."""
        return self._monitor.get_open_messages()

    def get_state(self) -> PipelineState:
        """The result shares its objects with the pipeline; encode it before the next call."""
        return PipelineState(
            self._monitor.get_state(), self._model.get_state(), self._model_indices, self._needs_history
        )

    @classmethod
    def restore(
        cls,
        state: PipelineState,
        models: Models,
        period: float,
        locations: Locations,
        rules: AlertRules = _DEFAULT_RULES,
    ) -> Self:
        pipeline = cls(models, period, locations, rules)
        pipeline._monitor.restore(state.monitor)
        pipeline._free_list = FreeList(state.monitor.series)
        pipeline._needs_history = state.needs_history
        if state.model is None:
            pipeline._model_indices = [_NOT_MODELLED] * len(state.monitor.series)
            for index, series in enumerate(state.monitor.series):
                pipeline._set_series(index, series)
        else:
            pipeline._model = SeriesModel.restore(state.model, models, locations, period)
            pipeline._model_indices = list(state.model_indices)
        return pipeline

    def _set_series(self, index: int, series: SeriesInfo | None) -> None:
        if self._model_indices[index] != _NOT_MODELLED:
            self._model.remove_series(self._model_indices[index])
        self._model_indices[index] = _NOT_MODELLED
        if series is not None and not series.is_passthrough:
            self._model_indices[index] = self._model.add_series(series.node, series.quantity, series.kind)
        self._monitor.set_series(index, series)
        self._index_map = None

    def _get_index_map(self) -> _IndexMap:
        if self._index_map is None:
            self._index_map = _IndexMap(self._model_indices, self._model.series_count)
        return self._index_map

    def _get_neighbors(self, index: int) -> list[int]:
        indices = self._get_index_map().series_indices[self._model.get_neighbors(self._model_indices[index])]
        return [neighbor for neighbor in indices.tolist() if neighbor != _NOT_MODELLED]

    def _run_model(
        self,
        windows: Float64Array,
        is_out_of_range: BoolArray,
        is_held: BoolArray,
        extremes: Float64Array | None = None,
    ) -> Iterator[tuple[int, SlotEvidence, InferenceResult]]:
        """Yield the offset, evidence and model outputs of each part of the batch that one run covers."""
        index_map, offset = self._get_index_map(), 0
        valid_windows = np.where(is_out_of_range, np.nan, windows)
        if extremes is None:
            extremes = windows[:, :0]
        while offset < len(windows):
            part = slice(offset, offset + self._model.max_slot_count)
            result = index_map.run_model(self._model, valid_windows[part], is_held[part])
            evidence = SlotEvidence(
                raw=windows[part, 0],
                lookahead_values=np.where(is_held[part, 1:], np.nan, valid_windows[part, 1:]),
                extremes=extremes[part],
                is_held=is_held[part, 0],
                is_faulty=result.is_faulty | is_out_of_range[part, 0],
                is_suspect=result.is_suspect,
                is_checked=result.is_checked,
                expected=result.expected,
                step_scale=result.step_scale,
                onset_probability=result.onset_probability,
                event_probability=result.event_probability,
            )
            yield offset, evidence, result
            offset += len(evidence.raw)


class _IndexMap:
    """Translates between the pipeline's series indices and the model's."""

    def __init__(self, model_indices: list[int], model_series_count: int) -> None:
        self._model_indices = np.array(model_indices, np.intp)
        is_modelled = self._model_indices != _NOT_MODELLED
        self.series_indices = np.full(model_series_count, _NOT_MODELLED, np.intp)
        self.series_indices[self._model_indices[is_modelled]] = np.flatnonzero(is_modelled)
        self._is_identity = model_indices == list(range(model_series_count))

    def run_model(self, model: SeriesModel, windows: Float64Array, is_held: BoolArray) -> InferenceResult:
        if self._is_identity:
            return model.run(windows, is_held)
        result = model.run(
            _take_series(windows, self.series_indices), _take_series(is_held, self.series_indices)
        )
        return InferenceResult(
            **{name: _take_series(array, self._model_indices) for name, array in vars(result).items()}
        )


def _take_series(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Select along the last axis; the index _NOT_MODELLED gives False or NaN."""
    padding = np.full((*array.shape[:-1], 1), False if array.dtype == np.bool_ else np.nan, array.dtype)
    return np.asarray(np.concatenate([array, padding], axis=-1)[..., indices])
