"""Detects that a node has changed its period, from a streak of gaps that loss and jitter cannot explain."""

from typing import NamedTuple

import msgspec
import numpy as np

from sinknode.engine.period_inference import BURST_SECONDS
from sinknode.engine.registry import SeriesRegistry
from sinknode.engine.settings import MIN_PERIOD_SECONDS
from sinknode.engine.value_buffer import ValueColumns
from sinknode.types import BoolArray, Float64Array

_DECISIVE_EVIDENCE = 16.0
"""Roughly the negative log probability of a streak under the node's present period."""
_SHORT_GAP_EVIDENCE = 4.0
_MIN_DEVIATION, _MAX_GAP_DIFFERENCE = 0.05, 0.15  # as fractions of the period, and of the gap
_MAX_STORED_GAP_COUNT = 32
_MAX_BACKOFF = 64


class GapStreak(msgspec.Struct, gc=False):
    start_time: float
    end_time: float
    evidence: float = 0.0
    gaps: list[float] = []


class CadenceChange(NamedTuple):
    slot: int
    """The slot of the reading that completed the streak."""
    streak: GapStreak


class CadenceTracker(msgspec.Struct):
    """Each dictionary is keyed by node name."""

    streaks: dict[str, GapStreak] = {}
    backoffs: dict[str, int] = {}
    """Divides the evidence of short gaps, so that a node with recurring bursts stops changing its period."""
    changes: dict[str, CadenceChange] = {}
    """Detected and not yet handled. The later values of these nodes are not scanned."""

    def scan_values(self, registry: SeriesRegistry, columns: ValueColumns) -> None:
        """Measure the gaps in the sorted `columns` that are new, and add to `changes`."""
        nodes = registry.nodes
        reference_rows = nodes["reference_row"].copy()
        reference_rows[[registry.entries[node].row for node in self.changes]] = -1
        is_reference = reference_rows[registry.series["node"]] == np.arange(len(registry.series))
        indices = np.flatnonzero(is_reference[columns.rows])
        indices = indices[columns.rows[indices].argsort(kind="stable")]
        node_rows, times = registry.series["node"][columns.rows[indices]], columns.times[indices]
        is_distinct = (times != _shift(times, np.nan)) | (node_rows != _shift(node_rows, -1))
        is_scanned: BoolArray = times <= nodes["reference_time"][node_rows]
        is_new = is_distinct & ~is_scanned
        indices, node_rows, times = indices[is_new], node_rows[is_new], times[is_new]

        is_first = node_rows != _shift(node_rows, -1)
        previous_times = np.where(is_first, nodes["reference_time"][node_rows], _shift(times, np.nan))
        gaps = times - previous_times
        previous_gaps = np.where(is_first, nodes["reference_gap"][node_rows], _shift(gaps, np.nan))
        nodes["reference_time"][node_rows], nodes["reference_gap"][node_rows] = times, gaps

        periods = nodes["period"][node_rows]
        is_short = np.maximum(gaps, previous_gaps) < periods / 2
        evidence = np.where(
            is_short,
            _compute_short_gap_evidence(gaps),
            _compute_repeated_gap_evidence(gaps, previous_gaps, periods, nodes["former_period"][node_rows]),
        )
        mask = is_short | (evidence > 0)
        fields = columns.slots[indices], previous_times, times, evidence, is_short
        for node, slot, previous_time, time, gap_evidence, is_short_gap in zip(
            registry.get_node_names(node_rows[mask]), *(field[mask].tolist() for field in fields), strict=True
        ):
            if node in self.changes:
                continue
            streak = self.streaks.get(node)
            if streak is None or streak.end_time != previous_time:
                streak = self.streaks[node] = GapStreak(previous_time, time)
            streak.end_time = time
            streak.gaps = [*streak.gaps[1 - _MAX_STORED_GAP_COUNT :], time - previous_time]
            streak.evidence += gap_evidence / (self.backoffs.get(node, 1) if is_short_gap else 1)
            if streak.evidence >= _DECISIVE_EVIDENCE:
                self.changes[node] = CadenceChange(slot, self.streaks.pop(node))
                row = registry.entries[node].row
                nodes["reference_time"][row], nodes["reference_gap"][row] = time, streak.gaps[-1]

    def inherit_backoff(self, node: str, origin: CadenceTracker, *, has_returned: bool) -> None:
        """Copy from `origin` the backoff of `node`, doubled if it has returned to its former period."""
        backoff = min(origin.backoffs.get(node, 1) * (2 if has_returned else 1), _MAX_BACKOFF)
        if backoff > 1:
            self.backoffs[node] = backoff

    def remove_node(self, node: str) -> None:
        self.streaks.pop(node, None)
        self.backoffs.pop(node, None)


def is_former_period(periods: Float64Array | float, former_periods: Float64Array | float) -> BoolArray:
    ratios: Float64Array = np.divide(former_periods, periods)
    mask: BoolArray = np.abs(ratios - 1) <= _MAX_GAP_DIFFERENCE
    return mask


def _compute_short_gap_evidence(gaps: Float64Array) -> Float64Array:
    """Repeated radio frames and queued messages also come in quick succession, but not for seconds."""
    weights: Float64Array = np.minimum(gaps / BURST_SECONDS, 1)
    weights[gaps < MIN_PERIOD_SECONDS / 2] = 0
    return _SHORT_GAP_EVIDENCE * weights


def _compute_repeated_gap_evidence(
    gaps: Float64Array, previous_gaps: Float64Array, periods: Float64Array, former_periods: Float64Array
) -> Float64Array:
    """Loss makes gaps of many periods, but rarely the same number of periods twice in a row."""
    differences, deviations = np.abs(gaps - previous_gaps), np.abs(gaps - periods)
    max_differences = np.minimum(_MAX_GAP_DIFFERENCE * gaps, deviations / 2)
    is_repeated = (deviations > _MIN_DEVIATION * periods) & (differences <= max_differences)
    resolutions: Float64Array = np.maximum(periods, 2 * differences)
    log_ratios: Float64Array = np.log(gaps / resolutions)
    evidence: Float64Array = np.maximum(2 * log_ratios, 1)
    evidence[is_former_period(gaps, former_periods)] = _DECISIVE_EVIDENCE
    evidence[~is_repeated] = 0
    return evidence


def _shift(array: np.ndarray, first: float) -> np.ndarray:
    """Return each element's predecessor, and `first` for the first element."""
    return np.concatenate([[first], array])[:-1]
