"""Turns onsets and breaches of the history into events: one incident for one cause."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sinknode.incidents.breach import DepartureBatch
from sinknode.incidents.context import NeighborLookup, SlotEvidence, TrackerContext
from sinknode.incidents.departures import DepartureDetector
from sinknode.incidents.event_grouping import EventIncident, find_related_incidents
from sinknode.incidents.event_messages import build_next_message
from sinknode.incidents.excursion import Excursion
from sinknode.incidents.history import BatchHistory
from sinknode.incidents.incident import SlotMessages
from sinknode.incidents.onsets import ONSET_THRESHOLD, Onset, OnsetSelector

_STANDBY_STEPS = 3  # typical steps; the least tolerance of a return to the standby level
_MIN_SCALE_STEPS = 4  # typical steps; the scale of a series that has no normal range yet


@dataclass(frozen=True)
class EventBatch:
    first_slot: int
    evidence: SlotEvidence
    history: BatchHistory
    departures: DepartureBatch
    get_neighbors: NeighborLookup


class EventTracker:
    def __init__(self, context: TrackerContext, detector: DepartureDetector) -> None:
        self._context, self._detector = context, detector
        self.incidents: list[EventIncident] = []
        self.onset_selector = OnsetSelector()
        self.breach_end_times: dict[int, float] = {}
        """By series index. The next breach starts no earlier."""
        self._active: dict[int, tuple[EventIncident, Excursion]] = {}

    def add_incident(self, incident: EventIncident) -> None:
        self.incidents.append(incident)
        for excursion in incident.excursions:
            if not excursion.is_over:
                self._active[excursion.index] = incident, excursion

    def remove_series(self, index: int) -> None:
        """An incident that is left without series closes in the next slot."""
        for by_index in (self._active, self.onset_selector.deferred, self.breach_end_times):
            by_index.pop(index, None)
        node = self._context.get_series(index).node
        for incident in self.incidents:
            if node in incident.nodes:
                incident.excursions = [other for other in incident.excursions if other.index != index]

    def update(self, batch: EventBatch) -> SlotMessages:
        evidence, history = batch.evidence, batch.history
        has_onsets = (evidence.onset_probability > ONSET_THRESHOLD).any(axis=1).tolist()
        has_breaches = batch.departures.is_breach.any(axis=(1, 2)).tolist()
        messages: SlotMessages = []
        for row, (has_onset, has_breach) in enumerate(zip(has_onsets, has_breaches, strict=True)):
            if self._active:
                self._update_excursions(batch, row)
            if has_breach:
                for side, index in np.argwhere(batch.departures.is_breach[row]).tolist():
                    self._add_breach(batch, row, side, index)
            if has_onset or self.onset_selector.deferred:
                onsets = self.onset_selector.select_onsets(row, evidence, history, batch.get_neighbors)
                for index, onset in onsets.items():
                    self._add_onset(batch, row, index, onset)
            if self.incidents:
                slot = batch.first_slot + row
                now = self._context.get_decision_time(slot, evidence)
                get_kept_values = partial(history.get_kept_values, row)
                for incident in self.incidents:
                    if message := build_next_message(incident, now, get_kept_values, self._context):
                        messages.append((slot, message))
                self.incidents = [incident for incident in self.incidents if not incident.is_closed]
        return messages

    def _update_excursions(self, batch: EventBatch, row: int) -> None:
        history, time = batch.history, self._get_slot_end(batch, row)
        for index, (_, excursion) in list(self._active.items()):
            excursion.update(
                time,
                history.kept.item(row, index) if history.is_current.item(row, index) else math.nan,
                batch.evidence.event_probability.item(row, index),
                batch.departures.is_beyond.item(row, excursion.side, index),
                self._context,
            )
            if excursion.is_over:
                del self._active[index]
                if excursion.breach is not None:
                    self.breach_end_times[index] = excursion.end

    def _add_onset(self, batch: EventBatch, row: int, index: int, onset: Onset) -> None:
        direction = 1 if onset.value > onset.baseline else -1
        if index in self._active:
            previous = self._active[index][1]
            if previous.absorb_onset(onset, self._context):
                return
            previous.is_over = True
        elif self._detector.is_beyond_threshold(index, -direction, onset.baseline):
            return  # This is the recovery from a breach.
        now = self._context.get_decision_time(batch.first_slot + row, batch.evidence)
        start = now - onset.elapsed_slots * self._context.period
        excursion = self._create_excursion(batch, row, index, start, direction, onset.baseline)
        excursion.value = onset.value
        if direction > 0 and self._context.get_series(index).kind == "switching":
            step_scale = batch.evidence.step_scale.item(row, index)
            excursion.standby_tolerance = max(abs(onset.baseline), _STANDBY_STEPS * step_scale)
        self._join_incident(next(self._find_related_incidents(batch, row, excursion), None), excursion)

    def _add_breach(self, batch: EventBatch, row: int, side: int, index: int) -> None:
        incident, previous = self._active.get(index, (None, None))
        if previous is not None and previous.breach is not None and previous.side == side:
            return
        breach, elapsed_slots = self._detector.describe_breach(batch.departures, row, side, index)
        start = self._get_slot_end(batch, row) - elapsed_slots * self._context.period
        start = max(start, self.breach_end_times.pop(index, start))
        excursion = self._create_excursion(batch, row, index, start, breach.direction, breach.baseline)
        excursion.breach, excursion.peak = breach, batch.departures.get_abnormal_peak(row, side, index)
        if previous is not None:
            previous.is_over = True
        if previous is not None and previous.side == side:
            excursion.extend_backward(previous, self._context)
        else:
            incident = None
        # The incident of the series' own onset becomes the alert, unless it already is another one.
        if incident is None or incident.has_breach:
            related = list(self._find_related_incidents(batch, row, excursion))
            incident = incident if incident in related else next(iter(related), None)
        self._join_incident(incident, excursion)

    def _create_excursion(
        self, batch: EventBatch, row: int, index: int, start: float, direction: int, baseline: float
    ) -> Excursion:
        low, high = self._detector.get_normal_range(index)
        value = batch.history.kept.item(row, index)
        scale = np.nansum([high - low, _MIN_SCALE_STEPS * batch.evidence.step_scale[row, index], 1e-30])
        return Excursion(
            index=index,
            start=start,
            end=max(self._get_slot_end(batch, row), start),
            direction=direction,
            baseline=baseline,
            value=value,
            peak=value,
            scale=float(scale),
            normal_low=low,
            normal_high=high,
        )

    def _join_incident(self, incident: EventIncident | None, excursion: Excursion) -> None:
        """Add `excursion` to `incident`, or to a new one. It replaces an onset of the same series."""
        if incident is None:
            incident = EventIncident(kind="event", start=excursion.start, excursions=[])
            self.incidents.append(incident)
        others = [other for other in incident.excursions if other.index != excursion.index or other.breach]
        incident.excursions = [*others, excursion]
        incident.add_names(self._context.get_series(excursion.index))
        incident.slots_since_join = 0
        incident.has_unpublished_breach |= excursion.breach is not None
        self._active[excursion.index] = incident, excursion

    def _find_related_incidents(
        self, batch: EventBatch, row: int, excursion: Excursion
    ) -> Iterator[EventIncident]:
        neighbors = batch.get_neighbors(excursion.index)
        peer_shift = self._detector.peer_shift.item(excursion.side, excursion.index)
        now = self._get_slot_end(batch, row)
        return find_related_incidents(self.incidents, excursion, neighbors, peer_shift, now, self._context)

    def _get_slot_end(self, batch: EventBatch, row: int) -> float:
        return float((batch.first_slot + row + 1) * self._context.period)
