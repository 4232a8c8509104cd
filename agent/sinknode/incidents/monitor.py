"""Runs all incident trackers of one group of series, and holds their state."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from sinknode.incidents.arrays import ArrayState, SeriesArrays
from sinknode.incidents.battery import BatteryIncident, BatteryTracker
from sinknode.incidents.breach import DepartureBatch
from sinknode.incidents.context import NeighborLookup, SeriesInfo, SlotEvidence, TrackerContext
from sinknode.incidents.departures import DepartureDetector
from sinknode.incidents.event_grouping import EventIncident
from sinknode.incidents.events import EventBatch, EventTracker
from sinknode.incidents.faults import FaultIncident, FaultTracker, SeriesFault
from sinknode.incidents.history import BatchHistory, RecentHistory
from sinknode.incidents.incident import Incident, shift_message
from sinknode.incidents.limits import LimitTracker, LimitViolation
from sinknode.incidents.rules import AlertRules
from sinknode.models import Models
from sinknode.records import IncidentMessage


class OpenIncidents(msgspec.Struct, kw_only=True):
    events: list[EventIncident] = []
    faults: list[FaultIncident] = []
    series_faults: dict[int, SeriesFault] = {}
    limits: list[LimitViolation] = []
    batteries: list[BatteryIncident] = []


class MonitorState(msgspec.Struct, kw_only=True):
    series: list[SeriesInfo | None]
    incidents: OpenIncidents
    arrays: dict[str, ArrayState] = {}
    """Empty if the history has to be rebuilt."""
    next_slot: int | None = None
    deferred_onsets: dict[int, int] = {}
    breach_end_times: dict[int, float] = {}
    fault_closing_times: dict[str, float] = {}
    cancelled_limits: list[LimitViolation] = []


@dataclass(frozen=True)
class DetachedNode:
    """A node's open incidents and history, for transfer to a monitor with another period."""

    node: str
    period: float
    time_offset: float
    quantities: dict[int, str]
    """By series index in the monitor that it came from."""
    arrays: dict[int, dict[str, ArrayState]]
    incidents: OpenIncidents


class IncidentMonitor:
    def __init__(self, models: Models, period: float, rules: AlertRules) -> None:
        self.context = context = TrackerContext(period, rules)
        self._history = RecentHistory(context)
        self._departures = DepartureDetector(context)
        self._events = EventTracker(context, self._departures)
        self._faults = FaultTracker(context, models)
        self._limits = LimitTracker(context)
        self._batteries = BatteryTracker(context, self._departures.interval_slots)
        self._components: dict[str, SeriesArrays] = {
            "history": self._history,
            "batteries": self._batteries,
            **self._departures.components,
        }
        self._next_slot: int | None = None
        # Array changes are applied together before the next use, so that adding n series takes O(n) time.
        self._is_configured = False
        self._reset_indices: list[int] = []

    def set_series(self, index: int, series: SeriesInfo | None) -> None:
        """`index` is at most the series count. None marks it as unused."""
        self.context.series[index : index + 1] = [series]
        self._is_configured = False

    def reset_series(self, index: int) -> None:
        """Discard the series' history. Incidents that it alone kept open close in the next slot."""
        for tracker in (self._events, self._faults, self._limits, self._batteries):
            tracker.remove_series(index)
        self._reset_indices.append(index)
        self._is_configured = False

    def process_slots(
        self, first_slot: int, evidence: SlotEvidence, get_neighbors: NeighborLookup
    ) -> list[list[IncidentMessage]]:
        """Return the messages of each slot."""
        messages: list[list[IncidentMessage]] = [[] for _ in evidence.raw]
        for slot, part, history, departures in self._iterate_intervals(first_slot, evidence):
            for message_slot, message in (
                *self._faults.update(slot, part, history),
                *self._events.update(EventBatch(slot, part, history, departures, get_neighbors)),
                *self._limits.update(slot, part),
                *self._batteries.update(slot, part),
            ):
                messages[message_slot - first_slot].append(self._to_clock_time(message))
        return messages

    def learn_history(self, first_slot: int, evidence: SlotEvidence) -> None:
        """Update the history as `process_slots` does, but leave the incidents as they are."""
        for _ in self._iterate_intervals(first_slot, evidence):
            pass

    def get_open_messages(self) -> list[IncidentMessage]:
        """Return the latest message of each open incident."""
        incidents: list[Incident] = [
            *self._events.incidents,
            *self._faults.incidents.values(),
            *self._limits.get_incidents(),
            *self._batteries.incidents,
        ]
        return [self._to_clock_time(incident.last_message) for incident in incidents if incident.last_message]

    def get_state(self) -> MonitorState:
        """The result shares its objects with the monitor; encode it before the next call."""
        self._configure()
        return MonitorState(
            series=self.context.series,
            incidents=self._get_incidents(),
            arrays={name: component.get_state() for name, component in self._components.items()},
            next_slot=self._next_slot,
            deferred_onsets=self._events.onset_selector.deferred,
            breach_end_times=self._events.breach_end_times,
            fault_closing_times=self._faults.closing_times,
            cancelled_limits=self._limits.cancelled,
        )

    def restore(self, state: MonitorState) -> None:
        """Load `state` into a new monitor."""
        self.context.series = list(state.series)
        for name, arrays in state.arrays.items():
            self._components[name].restore(arrays)
        self._add_incidents(state.incidents)
        self._next_slot = state.next_slot
        self._events.onset_selector.deferred = state.deferred_onsets
        self._events.breach_end_times = state.breach_end_times
        self._faults.closing_times = state.fault_closing_times
        self._limits.cancelled = state.cancelled_limits

    def detach_node(self, node: str) -> DetachedNode:
        """Remove and return the incidents of `node`. An event that it shares stays with the other nodes."""
        self._configure()
        quantities = self._get_quantities(node)
        incidents = self._get_incidents()
        moved = OpenIncidents(
            events=[
                incident
                for incident in incidents.events
                if incident.excursions
                and all(excursion.index in quantities for excursion in incident.excursions)
            ],
            faults=[self._faults.incidents.pop(node)] if node in self._faults.incidents else [],
            series_faults={
                index: fault for index, fault in incidents.series_faults.items() if index in quantities
            },
            limits=[
                self._limits.violations.pop(check)
                for check in list(self._limits.violations)
                if check.index in quantities
            ],
            batteries=[incident for incident in incidents.batteries if incident.index in quantities],
        )
        self._events.incidents = [incident for incident in incidents.events if incident not in moved.events]
        self._batteries.incidents = [
            incident for incident in incidents.batteries if incident.index not in quantities
        ]
        arrays = {
            index: {
                name: {key: array[..., index].copy() for key, array in component.get_state().items()}
                for name, component in self._components.items()
            }
            for index in quantities
        }
        for index in quantities:
            self.reset_series(index)
        return DetachedNode(node, self.context.period, self.context.time_offset, quantities, arrays, moved)

    def attach_node(self, detached: DetachedNode) -> None:
        """Adopt the result of `detach_node`. Each of the node's series must have been added."""
        self._configure()
        indices_by_quantity = {
            quantity: index for index, quantity in self._get_quantities(detached.node).items()
        }
        indices = {index: indices_by_quantity[quantity] for index, quantity in detached.quantities.items()}
        for old_index, index in indices.items():
            self._departures.import_series(index, detached.arrays[old_index], detached.period)
            self._batteries.full_level[index] = detached.arrays[old_index]["batteries"]["full_level"]
        _relocate_incidents(detached.incidents, indices, detached.time_offset - self.context.time_offset)
        self._add_incidents(detached.incidents)

    def _iterate_intervals(
        self, first_slot: int, evidence: SlotEvidence
    ) -> Iterator[tuple[int, SlotEvidence, BatchHistory, DepartureBatch]]:
        """Yield the parts of the batch between learning steps, and learn after each part that ends on one."""
        self._configure()
        if first_slot != self._next_slot:
            self._history.reset_series(slice(None))
            self._departures.clear_runs()
        interval_slots, slot = self._departures.interval_slots, first_slot
        self._next_slot = first_slot + len(evidence.raw)
        while slot < self._next_slot:
            end_slot = min(slot - slot % interval_slots + interval_slots, self._next_slot)
            part = evidence.slice_slots(slot - first_slot, end_slot - first_slot)
            history = self._history.begin_batch(slot, part)
            yield slot, part, history, self._departures.detect(history.kept, history.is_current)
            self._history.end_batch(history)
            if end_slot % interval_slots == 0:
                values = self._history.get_interval(end_slot - interval_slots, interval_slots)
                with np.errstate(invalid="ignore", over="ignore"):  # Infinite thresholds mean "disabled".
                    self._departures.update(values, end_slot)
            slot = end_slot

    def _configure(self) -> None:
        if self._is_configured:
            return
        for component in self._components.values():
            component.resize(len(self.context.series))
            component.reset_series(self._reset_indices)
        for tracker in (self._departures, self._limits, self._batteries):
            tracker.configure()
        self._is_configured, self._reset_indices = True, []

    def _get_quantities(self, node: str) -> dict[int, str]:
        return {
            index: series.quantity
            for index, series in enumerate(self.context.series)
            if series and series.node == node
        }

    def _get_incidents(self) -> OpenIncidents:
        return OpenIncidents(
            events=self._events.incidents,
            faults=list(self._faults.incidents.values()),
            series_faults=self._faults.series_faults,
            limits=list(self._limits.violations.values()),
            batteries=self._batteries.incidents,
        )

    def _add_incidents(self, incidents: OpenIncidents) -> None:
        for event in incidents.events:
            self._events.add_incident(event)
        self._faults.incidents |= {fault.nodes[0]: fault for fault in incidents.faults}
        self._faults.series_faults |= incidents.series_faults
        self._limits.violations |= {violation.check: violation for violation in incidents.limits}
        self._batteries.incidents += incidents.batteries

    def _to_clock_time(self, message: IncidentMessage) -> IncidentMessage:
        return shift_message(message, self.context.time_offset)


def _relocate_incidents(incidents: OpenIncidents, indices: dict[int, int], shift_seconds: float) -> None:
    """Map series indices through `indices`, and add `shift_seconds` to slot times, in place."""
    for incident in (*incidents.events, *incidents.faults, *incidents.limits, *incidents.batteries):
        incident.start += shift_seconds
        incident.last_message = incident.last_message and shift_message(incident.last_message, shift_seconds)
    for excursion in (excursion for event in incidents.events for excursion in event.excursions):
        excursion.index = indices[excursion.index]
        excursion.start += shift_seconds
        excursion.end += shift_seconds
    for fault_incident in incidents.faults:
        fault_incident.indices = [indices[index] for index in fault_incident.indices]
    incidents.series_faults = {
        indices[index]: replace(fault, start=fault.start + shift_seconds, end=fault.end + shift_seconds)
        for index, fault in incidents.series_faults.items()
    }
    for violation in incidents.limits:
        violation.check = replace(violation.check, index=indices[violation.check.index])
        violation.end += shift_seconds
    for battery in incidents.batteries:
        battery.index = indices[battery.index]
