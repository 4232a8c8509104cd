"""Turns ADMM-Net's onset probabilities into onsets that the readings confirm."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from sinknode.incidents.context import NeighborLookup, SlotEvidence
from sinknode.incidents.history import BatchHistory
from sinknode.types import Float64Array

ONSET_THRESHOLD = 0.8
"""The onset probability that opens an event, or adds a series to one."""
# An onset needs the second probability if no neighbor reaches the first.
_NEIGHBOR_THRESHOLD, _ISOLATED_THRESHOLD = 0.4, 0.95

_MIN_SIZE_STEPS = 3  # typical steps; a smaller move is no event
# A jump in the lookahead that exceeds both waits until the cleaner has classified it.
_UNCLASSIFIED_JUMP_STEPS, _UNCLASSIFIED_JUMP_FRACTION = 20, 0.9

_MIN_VALUE_COUNT = 16  # fewer follow the start of a series or a long gap, where a move means nothing
_REFERENCE_SLOTS, _BASELINE_SLOTS = 24, 3
_START_FRACTION = 0.1  # of the departure: a value within it precedes the onset


class Onset(NamedTuple):
    baseline: float
    value: float
    elapsed_slots: int


class OnsetSelector:
    def __init__(self) -> None:
        self.deferred: dict[int, int] = {}
        """By series index: the number of slots in which an onset may still be confirmed."""

    def select_onsets(
        self, row: int, evidence: SlotEvidence, history: BatchHistory, get_neighbors: NeighborLookup
    ) -> dict[int, Onset]:
        """Return the onsets of the slot at `row`, by series index."""
        probabilities = evidence.onset_probability[row]
        candidates = {index: count - 1 for index, count in self.deferred.items()}
        for index in np.flatnonzero(probabilities > ONSET_THRESHOLD).tolist():
            neighbors = get_neighbors(index)
            is_shared = not neighbors or probabilities[neighbors].max() > _NEIGHBOR_THRESHOLD
            if is_shared or probabilities[index] > _ISOLATED_THRESHOLD:
                candidates[index] = evidence.lookahead_values.shape[1]
        onsets, self.deferred = {}, {}
        for index, remaining_slots in sorted(candidates.items()):
            if evidence.is_faulty[row, index]:
                continue
            kept, lookahead = history.get_kept_values(row, index), evidence.lookahead_values[row, :, index]
            if onset := _confirm_onset(kept, lookahead, evidence.step_scale.item(row, index)):
                onsets[index] = onset
            elif remaining_slots:
                self.deferred[index] = remaining_slots
        return onsets


def _confirm_onset(kept: Float64Array, lookahead: Float64Array, step_scale: float) -> Onset | None:
    """Return the onset, unless the move is negligible or only an unclassified jump shows it."""
    onset = _estimate_onset(np.concatenate([kept, lookahead]))
    if onset is None or math.isnan(kept[-1]):
        return None
    size, jump = abs(onset.value - onset.baseline), abs(onset.value - kept[-1])
    is_unclassified = jump > max(_UNCLASSIFIED_JUMP_FRACTION * size, _UNCLASSIFIED_JUMP_STEPS * step_scale)
    return None if is_unclassified or size < _MIN_SIZE_STEPS * step_scale else onset


def _estimate_onset(values: Float64Array) -> Onset | None:
    """Find where the latest move in `values` began. Return None if there is no move."""
    slots = np.flatnonzero(~np.isnan(values))
    if len(slots) < _MIN_VALUE_COUNT:
        return None
    levels = values[slots].tolist()
    reference = statistics.median(levels[-_REFERENCE_SLOTS - 1 : -1])
    departure = levels[-1] - reference
    if departure == 0:
        return None
    first = len(levels) - 1
    while first > 1 and (levels[first - 1] - reference) / departure > _START_FRACTION:
        first -= 1
    baseline = statistics.median(levels[max(first - _BASELINE_SLOTS, 0) : first])
    return Onset(baseline, levels[-1], len(values) - int(slots[first])) if baseline != levels[-1] else None
