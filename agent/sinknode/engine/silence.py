"""`silent` incidents: nodes that have stopped reporting, or that their source has declared offline."""

import math
from collections.abc import Callable

import msgspec
import numpy as np
from msgspec.structs import replace

from sinknode.engine.registry import SeriesRegistry
from sinknode.engine.silence_timer import SilenceTimer, SilenceTrack
from sinknode.engine.slots import SlotTimeline
from sinknode.incidents.incident import shift_message
from sinknode.incidents.rules import AlertRules
from sinknode.incidents.text import format_duration, format_names
from sinknode.records import IncidentMessage, IncidentState, make_incident_id
from sinknode.times import to_datetime
from sinknode.types import BoolArray, Float64Array, IndexArray

_MERGE_WINDOW_SLOTS = 5  # between the last readings of nodes that stopped for one reason
_UPDATE_INTERVAL_SLOTS = 10
_ROUTINE_OUTAGE_FACTOR, _MAX_ROUTINE_OUTAGE_SECONDS = 1.5, 3600.0
_SUPPRESSION_CHECK_SECONDS = 600.0
_MAX_BOOT_BURST_SLOTS, _BOOT_BURST_ALERT_DELAY_SECONDS = 30, 900.0
_MIN_ROTATED_SERIES_COUNT, _ROTATED_LIFETIME_FACTOR = 32, 2


class SilenceIncident(msgspec.Struct):
    last_message: IncidentMessage
    nodes: set[str]
    """Every node that has been part of it."""
    silent_nodes: set[str]
    alert_delay: float
    """Seconds of silence after which it is a warning."""
    message_slot: int
    abandoned_nodes: set[str] = set()
    """Those that were muted or removed while they were silent."""


class SilenceState(msgspec.Struct):
    timer: SilenceTimer = msgspec.field(default_factory=SilenceTimer)
    incidents: dict[int, SilenceIncident] = {}
    """By the number in the node table's column `incident`."""
    opened_count: int = 0
    superseded_count: int = 0
    """The number of series that newer ones have superseded."""
    superseded_lifetime_slots: float = 0.0
    """How long the latest of them were active."""


class SilenceDetector:
    def __init__(
        self,
        state: SilenceState,
        registry: SeriesRegistry,
        timeline: SlotTimeline,
        rules: AlertRules,
        *,
        is_period_inferred: bool,
    ) -> None:
        self._is_period_inferred = is_period_inferred
        self._state, self._registry, self._timeline, self._rules = state, registry, timeline, rules
        # A node with periodic and on-change quantities is in two groups. The periodic part's incident covers
        # both parts, so an offline notice opens none for the on-change part. The router sets these lookups.
        self.has_periodic_part: Callable[[str], bool] = lambda node: False
        self.get_on_change_quantities: Callable[[str], list[str]] = lambda node: []

    def process_slots(self, first_slot: int, track: SilenceTrack) -> list[tuple[int, IncidentMessage]]:
        """Return the messages for the slots of `track`, each with the slot at whose end it is sent."""
        incident_numbers, incidents = self._registry.nodes["incident"], self._state.incidents
        if not incidents and not track.is_silent.any():
            return []
        messages = []
        is_in_incident = incident_numbers >= 0
        is_covered = track.is_offline.copy()
        is_covered[:, self._exclude_covered_nodes(np.flatnonzero(is_covered.any(axis=0)))] = False
        is_silent, is_monitored = track.is_silent & ~is_covered, track.is_monitored & ~is_covered
        for index, slot in enumerate(range(first_slot, first_slot + len(track.is_silent))):
            has_changed = np.where(is_in_incident, track.has_returned[index], is_silent[index])
            if has_changed.any():
                for row in np.flatnonzero(has_changed & is_in_incident).tolist():
                    is_muted = self._registry.nodes["muted_until_slot"][row] > slot
                    self.release_node(row, slot, is_abandoned=is_muted)
                if (is_new := has_changed & ~is_in_incident).any():
                    opened = self._add_overdue_nodes(
                        slot, is_new, is_monitored[index], track.idle_slots[index]
                    )
                    messages += [(slot, message) for message in opened]
                is_in_incident = incident_numbers >= 0
            if incidents:
                updates = self._update_incidents(slot, self._timeline.get_start(slot + 1))
                messages += [(slot, message) for message in updates]
        return messages

    def add_offline_nodes(self, rows: IndexArray, ended_slot: int, time: float) -> list[IncidentMessage]:
        """Return the messages for nodes that were declared offline at `time`, which is a warning at once."""
        incident_numbers = self._registry.nodes["incident"]
        rows = self._exclude_covered_nodes(rows)
        new_rows = rows[incident_numbers[rows] < 0]
        messages = self._add_nodes(new_rows, np.full(len(new_rows), time), ended_slot, time, is_offline=True)
        for number in np.unique(incident_numbers[rows]).tolist():
            self._state.incidents[number].alert_delay = 0
        return messages + self._update_incidents(ended_slot, time)

    def release_node(self, row: int, slot: int, *, is_abandoned: bool) -> None:
        """Take a node out of its incident, if it has one. The message follows at the end of a slot."""
        record = self._registry.nodes[row]
        if record["incident"] < 0:
            return
        incident = self._state.incidents[int(record["incident"])]
        [node] = self._registry.get_node_names(np.array([row]))
        record["incident"] = -1
        incident.silent_nodes.remove(node)
        if is_abandoned:
            incident.abandoned_nodes.add(node)
        else:
            duration = self._timeline.get_start(slot) - incident.last_message.start.timestamp()
            record["recent_outages"] = record["recent_outages"][-1], duration

    def record_superseded_series(self, rows: IndexArray) -> None:
        """Learn the lifetime of rotating device ids from the series at `rows`, before they are removed."""
        if len(rows):
            series = self._registry.series[rows]
            lifetimes: Float64Array = series["last_slot"] - series["first_slot"]
            self._state.superseded_count += len(rows)
            self._state.superseded_lifetime_slots = float(np.median(lifetimes))

    def get_open_messages(self) -> list[IncidentMessage]:
        return [incident.last_message for incident in self._state.incidents.values()]

    def get_next_slot(self, ended_slot: int) -> float:
        """Return the earliest slot that can cause a message if no node reports."""
        nodes = self._registry.nodes
        # An offline node lacks an incident once its periodic part has been retired.
        is_unreported = (nodes["offline_flags"] > 0) & (nodes["incident"] < 0)
        is_unreported &= nodes["muted_until_slot"] <= ended_slot
        if len(self._exclude_covered_nodes(np.flatnonzero(is_unreported))):
            return ended_slot + 1
        slots = [self._state.timer.get_next_slot(nodes, ended_slot)]
        stride = math.ceil(_SUPPRESSION_CHECK_SECONDS / self._timeline.period)
        for incident in self._state.incidents.values():
            if incident.last_message.severity == "info" and incident.alert_delay < math.inf:
                slot = self._timeline.get_slot(incident.last_message.start.timestamp() + incident.alert_delay)
                slots.append(slot if slot > ended_slot else (ended_slot // stride + 1) * stride)
        return min(slots)

    def shift_times(self, seconds: float) -> None:
        """Re-date the open incidents after a clock step of `seconds`."""
        for incident in self._state.incidents.values():
            incident.last_message = shift_message(incident.last_message, seconds)

    def _exclude_covered_nodes(self, rows: IndexArray) -> IndexArray:
        """Return `rows` without the nodes whose offline notices are reported by their periodic part."""
        nodes = self._registry.get_node_names(rows)
        return rows[~np.fromiter(map(self.has_periodic_part, nodes), np.bool_, len(rows))]

    def _get_quantities(self, node: str) -> list[str]:
        return [*self._registry.entries[node].series, *self.get_on_change_quantities(node)]

    def _add_overdue_nodes(
        self, slot: int, is_overdue: BoolArray, is_monitored: BoolArray, idle_slots: np.ndarray
    ) -> list[IncidentMessage]:
        # When most nodes have stopped, the network is down, and those with longer timeouts are part of it.
        is_candidate = is_monitored & (self._registry.nodes["incident"] < 0)
        has_stopped = is_candidate & (idle_slots >= max(idle_slots[is_overdue].min() / 2, 1))
        if np.count_nonzero(has_stopped) > np.count_nonzero(is_candidate) / 2:
            is_overdue = is_overdue | has_stopped
        rows = np.flatnonzero(is_overdue)
        starts = [self._timeline.get_start(slot + 1 - int(idle_count)) for idle_count in idle_slots[rows]]
        return self._add_nodes(rows, np.array(starts), slot, self._timeline.get_start(slot + 1))

    def _add_nodes(
        self, rows: IndexArray, starts: np.ndarray, slot: int, now: float, *, is_offline: bool = False
    ) -> list[IncidentMessage]:
        """Add each node to an open incident that started at about its start, or else to one new incident."""
        state, merge_seconds = self._state, _MERGE_WINDOW_SLOTS * self._timeline.period
        for number, incident in state.incidents.items():
            is_joining = np.abs(starts - incident.last_message.start.timestamp()) <= merge_seconds
            if incident.silent_nodes and is_joining.any():
                self._join_incident(number, rows[is_joining])
                rows, starts = rows[~is_joining], starts[~is_joining]
        if not len(rows):
            return []
        nodes, start = sorted(self._registry.get_node_names(rows)), float(np.sort(starts)[len(starts) // 2])
        quantities = sorted({quantity for node in nodes for quantity in self._get_quantities(node)})
        incident_id = make_incident_id("silent", now - self._timeline.get_start(0), nodes, quantities)
        template = IncidentMessage(
            id=incident_id,
            kind="silent",
            state="open",
            time=to_datetime(now),
            start=to_datetime(start),
            nodes=nodes,
            quantities=quantities,
            magnitude=0,
            text="",
            severity="info",
        )
        number, state.opened_count = state.opened_count, state.opened_count + 1
        incident = SilenceIncident(template, set(), set(), 0 if is_offline else math.inf, slot)
        state.incidents[number] = incident
        self._join_incident(number, rows)
        since = self._rules.format_time(start, now)
        names = format_names(nodes)
        text = f"{names} went offline at {since}" if is_offline else f"no readings from {names} since {since}"
        return [self._build_message(incident, "open", slot, now, text)]

    def _join_incident(self, number: int, rows: IndexArray) -> None:
        incident, table = self._state.incidents[number], self._registry.nodes
        table["incident"][rows] = number
        nodes = self._registry.get_node_names(rows)
        incident.nodes.update(nodes)
        incident.silent_nodes.update(nodes)
        incident.alert_delay = min(incident.alert_delay, *map(self._get_alert_delay, table[rows]))

    def _get_alert_delay(self, record: np.void) -> float:
        """Return the seconds for which the silence of the node with `record` is no alert."""
        state, lifetime_slots = self._state, float(record["last_report"] - record["first_report"])
        has_rotating_ids = state.superseded_count >= _MIN_ROTATED_SERIES_COUNT
        if has_rotating_ids and lifetime_slots <= _ROTATED_LIFETIME_FACTOR * state.superseded_lifetime_slots:
            return math.inf
        # A period inferred from so few readings may be that of a burst at boot.
        if self._is_period_inferred and record["report_count"] <= _MAX_BOOT_BURST_SLOTS:
            return _BOOT_BURST_ALERT_DELAY_SECONDS
        # A silence is routine for as long as the node was silent in both of its last two outages.
        routine_seconds = _ROUTINE_OUTAGE_FACTOR * float(record["recent_outages"].min())
        return min(routine_seconds, _MAX_ROUTINE_OUTAGE_SECONDS)

    def _update_incidents(self, slot: int, now: float) -> list[IncidentMessage]:
        """Close the incidents that are over, and update those whose severity or nodes have changed."""
        messages = []
        for number, incident in list(self._state.incidents.items()):
            previous = incident.last_message
            if not incident.silent_nodes:
                del self._state.incidents[number]
                messages.append(
                    self._build_message(incident, "closed", slot, now, _format_closing_text(incident, now))
                )
            elif (previous.severity == "info" and self._is_alert(incident, now)) or (
                len(incident.silent_nodes) != len(previous.nodes)
                and slot - incident.message_slot >= _UPDATE_INTERVAL_SLOTS
            ):
                since = self._rules.format_time(previous.start.timestamp(), now)
                text = f"still no readings from {format_names(incident.silent_nodes)} since {since}"
                messages.append(self._build_message(incident, "update", slot, now, text))
        return messages

    def _is_alert(self, incident: SilenceIncident, now: float) -> bool:
        duration = now - incident.last_message.start.timestamp()
        series = ((node, name) for node in incident.silent_nodes for name in self._get_quantities(node))
        is_overdue = not incident.alert_delay or duration >= incident.alert_delay
        return is_overdue and not self._rules.is_suppressed("silent", series, duration, now)

    def _build_message(
        self, incident: SilenceIncident, state: IncidentState, slot: int, now: float, text: str
    ) -> IncidentMessage:
        previous = incident.last_message
        # While a backlog is processed, an offline notice can be newer than the slot that has just ended.
        time = max(to_datetime(now), previous.time)
        is_raised = previous.severity == "info" and state != "closed" and self._is_alert(incident, now)
        incident.message_slot = slot
        incident.last_message = replace(
            previous,
            state=state,
            time=time,
            nodes=sorted(incident.silent_nodes or incident.nodes),
            magnitude=(time - previous.start).total_seconds(),
            text=text,
            severity="warning" if is_raised else previous.severity,
        )
        return incident.last_message


def _format_closing_text(incident: SilenceIncident, now: float) -> str:
    returned_nodes = incident.nodes - incident.abandoned_nodes
    if not returned_nodes:
        return f"no longer waiting for {format_names(incident.nodes)}"
    duration = format_duration(max(now - incident.last_message.start.timestamp(), 0))
    return f"silence of {format_names(returned_nodes)} ended after {duration}"
