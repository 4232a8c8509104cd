"""Turns faulty and suspect readings into faults: one incident for each node with a broken sensor."""

import math

import msgspec
import numpy as np

from sinknode.incidents.battery import is_supply_quantity
from sinknode.incidents.cause import CauseEstimator
from sinknode.incidents.context import SeriesInfo, SlotEvidence, TrackerContext
from sinknode.incidents.history import RAW_HISTORY_SLOTS, BatchHistory
from sinknode.incidents.incident import Incident, Measurement, SlotMessages
from sinknode.incidents.text import format_duration, format_names, format_number
from sinknode.models import Models
from sinknode.records import IncidentMessage
from sinknode.times import DAY_SECONDS, HOUR_SECONDS

_SCORE_DECAY = 0.95  # per reading
_OPEN_SCORE = 3.6  # 4 consecutive gross errors, or more among good readings
_DISCARD_SCORE = 0.5
# A suspect reading, or an error of fewer typical steps than this, adds less: 18 in a row open a fault.
_GROSS_ERROR_STEPS, _MINOR_ERROR_SCORE = 10, 0.3
_MIN_ERROR_FRACTION = 0.02  # of the peak error; good readings just after a gross fault may be flagged too
_MIN_REFERENCE_SLOTS = 16

# A fault becomes an alert at either amount of faulty readings, or at both amounts of suspect ones.
_WARNING_READING_COUNT, _WARNING_SECONDS = 20, 2 * HOUR_SECONDS
_SUSPECT_WARNING_READING_COUNT, _SUSPECT_WARNING_SECONDS = 48, 6 * HOUR_SECONDS

# A fault closes after this many good readings, and a time that grows with its span, so that an
# intermittent fault stays one incident. A node whose fault recurs within a day gets the longest time.
_CLOSE_READING_COUNT = 40
_CLOSE_SPAN_FACTOR, _MAX_CLOSE_SECONDS = 4, DAY_SECONDS / 2
_RECURRENCE_SECONDS = DAY_SECONDS


class SeriesFault(msgspec.Struct, kw_only=True):
    """The evidence against one series, from its first flagged reading on. Times are slot times."""

    start: float
    end: float
    """The end of the last slot with a flagged reading."""
    baseline: float
    """The value that was expected of the first flagged reading."""
    value: float = math.nan
    peak: float = math.nan
    score: float = 0.0
    faulty_count: int = 0
    suspect_count: int = 0
    good_count: int = 0
    """Consecutive good readings."""

    @property
    def peak_error(self) -> float:
        return abs(self.peak - self.baseline)


class FaultIncident(Incident, kw_only=True):
    indices: list[int]
    """The first is the leading series, which `cause_estimator` follows."""
    cause_estimator: CauseEstimator
    is_recurrent: bool = False


class FaultTracker:
    def __init__(self, context: TrackerContext, models: Models) -> None:
        self._context, self._models = context, models
        self.incidents: dict[str, FaultIncident] = {}
        """By node."""
        self.series_faults: dict[int, SeriesFault] = {}
        self.closing_times: dict[str, float] = {}
        """By node, for the faults that closed within _RECURRENCE_SECONDS."""

    def remove_series(self, index: int) -> None:
        """An incident that is left without series closes in the next slot."""
        self.series_faults.pop(index, None)
        node = self._context.get_series(index).node
        self.closing_times.pop(node, None)
        if (incident := self.incidents.get(node)) and index in incident.indices:
            incident.indices.remove(index)

    def update(self, first_slot: int, evidence: SlotEvidence, history: BatchHistory) -> SlotMessages:
        is_flagged = (evidence.is_faulty | evidence.is_suspect) & ~evidence.is_held
        messages: SlotMessages = []
        if not (self.series_faults or self.incidents or is_flagged.any()):
            return messages
        is_reading = ~np.isnan(history.raw)
        for row, has_flags in enumerate(is_flagged.any(axis=1).tolist()):
            slot = first_slot + row
            for index, fault in list(self.series_faults.items()):
                if is_reading.item(row, index) and not is_flagged.item(row, index):
                    self._record_good_reading(index, fault, evidence.raw.item(row, index))
            for incident in self.incidents.values():
                if incident.indices:
                    self._update_cause(incident, row, is_flagged, evidence, history)
            for index in np.flatnonzero(is_flagged[row]).tolist() if has_flags else ():
                if self._record_flagged_reading(slot, row, index, evidence).score > _OPEN_SCORE:
                    self._join_incident(slot, row, index, history)
            for node, incident in list(self.incidents.items()):
                now = self._context.get_decision_time(slot, evidence)
                if message := self._build_next_message(incident, slot, now):
                    messages.append((slot, message))
                if incident.is_closed:
                    del self.incidents[node]
        return messages

    def _record_good_reading(self, index: int, fault: SeriesFault, value: float) -> None:
        fault.value = value
        fault.score *= _SCORE_DECAY
        fault.good_count += 1
        if fault.score < _DISCARD_SCORE:
            incident = self.incidents.get(self._context.get_series(index).node)
            if incident is None or index not in incident.indices:
                del self.series_faults[index]

    def _record_flagged_reading(self, slot: int, row: int, index: int, evidence: SlotEvidence) -> SeriesFault:
        time = slot * self._context.period
        value, expected = evidence.raw.item(row, index), evidence.expected.item(row, index)
        fault = self.series_faults.get(index)
        if fault is None:
            fault = self.series_faults[index] = SeriesFault(
                start=time, end=time, baseline=expected, peak=value
            )
        fault.value, fault.end, fault.good_count = value, time + self._context.period, 0
        if abs(value - fault.baseline) > fault.peak_error:
            fault.peak = value
        is_faulty = evidence.is_faulty.item(row, index)
        is_minor = abs(value - expected) <= _GROSS_ERROR_STEPS * evidence.step_scale.item(row, index)
        fault.score = fault.score * _SCORE_DECAY + (1 if is_faulty and not is_minor else _MINOR_ERROR_SCORE)
        fault.faulty_count += is_faulty
        fault.suspect_count += not is_faulty
        return fault

    def _update_cause(
        self,
        incident: FaultIncident,
        row: int,
        is_flagged: np.ndarray,
        evidence: SlotEvidence,
        history: BatchHistory,
    ) -> None:
        index = incident.indices[0]
        fault, reading = self.series_faults[index], history.raw.item(row, index)
        is_negligible = (
            abs(reading - evidence.expected.item(row, index)) < _MIN_ERROR_FRACTION * fault.peak_error
        )
        incident.cause_estimator.update(
            reading, is_flagged.item(row, index) and not is_negligible, self._models.causes
        )

    def _join_incident(self, slot: int, row: int, index: int, history: BatchHistory) -> None:
        series, fault = self._context.get_series(index), self.series_faults[index]
        incident = self.incidents.get(series.node)
        if incident is None:
            readings = history.get_raw_values(row, index).tolist()
            age_slots = slot + 1 - round(fault.start / self._context.period)
            age_slots = min(max(age_slots, 1), RAW_HISTORY_SLOTS - _MIN_REFERENCE_SLOTS)
            estimator = CauseEstimator(readings[:-age_slots], readings[-age_slots:], age_slots)
            estimator.classify(self._models.causes)
            is_recurrent = fault.start - self.closing_times.pop(series.node, -math.inf) <= _RECURRENCE_SECONDS
            incident = self.incidents[series.node] = FaultIncident(
                kind="fault",
                start=fault.start,
                indices=[],
                cause_estimator=estimator,
                is_recurrent=is_recurrent,
            )
        if index not in incident.indices:
            incident.indices.append(index)
            incident.add_names(series)

    def _build_next_message(self, incident: FaultIncident, slot: int, now: float) -> IncidentMessage | None:
        if not incident.indices:
            return incident.build_cancellation(now)
        faults = [self.series_faults[index] for index in incident.indices]
        if all(fault.good_count >= _CLOSE_READING_COUNT for fault in faults):
            end = max(fault.end for fault in faults)
            span = math.inf if incident.is_recurrent else end - incident.start
            if (slot + 1) * self._context.period - end >= min(_CLOSE_SPAN_FACTOR * span, _MAX_CLOSE_SECONDS):
                return self._close_incident(incident, now, end)
        last_message = incident.last_message
        is_due = (
            last_message is None
            or incident.has_unpublished_names
            or last_message.cause != incident.cause_estimator.cause
        )
        if incident.severity == "info":
            lasting = {
                index: fault
                for index, fault in zip(incident.indices, faults, strict=True)
                if self._is_lasting(fault)
                and not is_supply_quantity(self._context.get_series(index).quantity)
            }
            if lasting:
                magnitude = max(fault.peak_error for fault in lasting.values())
                is_due |= incident.raise_severity("warning", lasting, magnitude, now, self._context)
        return self._build_open_message(incident, now) if is_due else None

    def _is_lasting(self, fault: SeriesFault) -> bool:
        if fault.good_count:
            return False
        span, flagged_count = fault.end - fault.start, fault.faulty_count + fault.suspect_count
        return (
            fault.faulty_count >= _WARNING_READING_COUNT
            or fault.faulty_count * self._context.period >= _WARNING_SECONDS
            or (flagged_count >= _SUSPECT_WARNING_READING_COUNT and span >= _SUSPECT_WARNING_SECONDS)
        )

    def _get_leading(self, incident: FaultIncident) -> tuple[SeriesFault, SeriesInfo]:
        index = incident.indices[0]
        return self.series_faults[index], self._context.get_series(index)

    def _build_open_message(self, incident: FaultIncident, now: float) -> IncidentMessage:
        fault, series = self._get_leading(incident)
        error = fault.value - fault.baseline
        verdict = "is faulty" if fault.faulty_count else "may be faulty"
        text = (
            f"{series.node}: the {series.quantity} sensor {verdict} ({incident.cause_estimator.cause}) "
            f"since {self._context.format_time(fault.start, now)}; "
            f"it reads {format_number(fault.value, series.unit)}"
        )
        if math.isfinite(error):
            text += f", and was at {format_number(fault.baseline, series.unit, fault.baseline / 10)} before"
        return self._build_message(incident, now, text, error, None)

    def _close_incident(self, incident: FaultIncident, now: float, end: float) -> IncidentMessage:
        fault, series = self._get_leading(incident)
        features = incident.cause_estimator.classify(self._models.causes)
        text = (
            f"{series.node}: the fault of the {series.quantity} sensor ({incident.cause_estimator.cause}) "
            f"is over after {format_duration(end - incident.start)}; "
            f"it reads {format_number(fault.value, series.unit)}, "
            f"and its worst reading was {format_number(fault.peak, series.unit)}"
        )
        message = self._build_message(incident, now, text, fault.peak - fault.baseline, features)
        for index in incident.indices:
            del self.series_faults[index]
        self.closing_times = {
            node: time for node, time in self.closing_times.items() if now - time <= _RECURRENCE_SECONDS
        } | {series.node: now}
        return message

    def _build_message(
        self,
        incident: FaultIncident,
        now: float,
        text: str,
        magnitude: float,
        features: dict[str, float] | None,
    ) -> IncidentMessage:
        """Only the closing message has `features`, which users label to adapt the classifier."""
        fault, series = self._get_leading(incident)
        if other_quantities := set(incident.quantities) - {series.quantity}:
            text += f"; also in {format_names(other_quantities)}"
        measurement = Measurement(fault.value, fault.baseline, magnitude, series.unit)
        message = incident.build_message(now, text, measurement, is_closing=features is not None)
        estimator = incident.cause_estimator
        incident.last_message = msgspec.structs.replace(
            message, cause=estimator.cause, confidence=estimator.confidence, features=features
        )
        return incident.last_message
