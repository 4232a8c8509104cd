"""Battery and supply series. Their moves are never alerts, but a battery that is running out is."""

import math
import re
from functools import lru_cache

import numpy as np

from sinknode.incidents.arrays import ArraySpec, Int32Array, SeriesArrays
from sinknode.incidents.context import SeriesInfo, SlotEvidence, TrackerContext
from sinknode.incidents.incident import Incident, Measurement, SlotMessages
from sinknode.incidents.text import format_number
from sinknode.records import IncidentMessage
from sinknode.times import HOUR_SECONDS
from sinknode.types import Float64Array

_SUPPLY_WORDS = re.compile(r"batt\w*|bat|v_?batt?|vcc|vdd|vsupply|volts?|voltage")
_BATTERY_NAME = re.compile(
    r"(v?batt?|battery)( ?(level|percent|percentage|pct|soc|charge|voltage|volts?|m?v))?"
    r"|(supply )?voltage|vcc|vdd"
)
_VOLTAGE_WORDS = {"volt", "volts", "voltage", "vbat", "vbatt", "vcc", "vdd", "v", "mv"}
_PERCENT_WORDS = {"percent", "percentage", "pct", "soc"}

_WINDOW_SECONDS = 3 * HOUR_SECONDS  # a battery is low when every reading of such a window is
_MIN_WINDOW_READING_COUNT = 2
_LOW_PERCENT, _REPLACED_PERCENT = 10, 30
_LOW_VOLTAGE_FRACTION, _REPLACED_VOLTAGE_FRACTION = 0.85, 0.93  # of the highest level held for a window
_MAX_BATTERY_VOLTS, _MIN_BATTERY_MILLIVOLTS = 30, 900  # levels between these are mains or a percentage


def _split_words(quantity: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", quantity).lower())


@lru_cache(maxsize=1024)
def is_supply_quantity(quantity: str) -> bool:
    """Return whether the name is that of a battery level or a supply voltage."""
    words = _split_words(quantity)
    return any(map(_SUPPLY_WORDS.fullmatch, words)) and not any(word.startswith("temp") for word in words)


@lru_cache(maxsize=1024)
def _is_battery_level(quantity: str) -> bool:
    """Match the end of the name, so that a prefix such as "sensor." does not matter."""
    words = _split_words(quantity.rpartition(".")[2])
    if words[-1:] == ["voltage"] and words[:-1] not in ([], ["supply"]):
        words = words[-2:-1]  # Excludes a measured voltage, such as "pv_voltage".
    return any(_BATTERY_NAME.fullmatch(" ".join(words[-count:])) for count in (1, 2))


class BatteryIncident(Incident, kw_only=True):
    index: int
    """-1 once the series is reset or removed."""
    baseline: float
    lowest: float
    replaced_level: float


class BatteryTracker(SeriesArrays):
    window_low: Float64Array
    window_high: Float64Array
    reading_count: Int32Array
    full_level: Float64Array
    """The highest level held for a whole window."""

    def __init__(self, context: TrackerContext, interval_slots: int) -> None:
        super().__init__(
            dict.fromkeys(("window_low", "window_high", "full_level"), ArraySpec(np.nan, (), np.float64))
            | {"reading_count": ArraySpec(0, (), np.int32)}
        )
        self._context = context
        self._window_slots = interval_slots * math.ceil(_WINDOW_SECONDS / context.period / interval_slots)
        self.incidents: list[BatteryIncident] = []

    def configure(self) -> None:
        is_battery = [bool(series and _is_battery_level(series.quantity)) for series in self._context.series]
        self._indices = np.flatnonzero(is_battery)

    def remove_series(self, index: int) -> None:
        for incident in self.incidents:
            if incident.index == index:
                incident.index = -1

    def update(self, first_slot: int, evidence: SlotEvidence) -> SlotMessages:
        """The slots must be within one learning interval."""
        now = self._context.get_decision_time(first_slot, evidence)
        messages = [
            (first_slot, incident.build_cancellation(now))
            for incident in self.incidents
            if incident.index < 0
        ]
        if len(indices := self._indices):
            values = np.where(evidence.is_faulty[:, indices], np.nan, evidence.raw[:, indices])
            self.window_low[indices] = np.fmin(self.window_low[indices], np.fmin.reduce(values))
            self.window_high[indices] = np.fmax(self.window_high[indices], np.fmax.reduce(values))
            self.reading_count[indices] += (~np.isnan(values)).sum(axis=0)
            last_slot = first_slot + len(values) - 1
            if (last_slot + 1) % self._window_slots == 0:
                messages += [(last_slot, message) for message in self._end_window(last_slot, evidence)]
        self.incidents = [incident for incident in self.incidents if not incident.is_closed]
        return messages

    def _end_window(self, last_slot: int, evidence: SlotEvidence) -> list[IncidentMessage]:
        """A window with too few readings continues into the next one."""
        now = self._context.get_decision_time(last_slot, evidence)
        indices = np.flatnonzero(self.reading_count >= _MIN_WINDOW_READING_COUNT)
        self.full_level[indices] = np.fmax(self.full_level[indices], self.window_low[indices])
        incidents = {incident.index: incident for incident in self.incidents}
        messages = []
        for index in indices.tolist():
            incident = incidents.get(index) or self._create_incident_if_low(index, last_slot)
            if incident and (message := self._build_next_message(incident, now)):
                messages.append(message)
        self.window_low[indices] = self.window_high[indices] = np.nan
        self.reading_count[indices] = 0
        return messages

    def _create_incident_if_low(self, index: int, last_slot: int) -> BatteryIncident | None:
        series, full_level = self._context.get_series(index), self.full_level.item(index)
        levels = _get_alarm_levels(series, full_level)
        if levels is None or self.window_high[index] > levels[0]:
            return None
        incident = BatteryIncident(
            kind="event",
            start=(last_slot + 1 - self._window_slots) * self._context.period,
            index=index,
            baseline=full_level,
            lowest=self.window_low.item(index),
            replaced_level=levels[1],
        )
        incident.add_names(series)
        self.incidents.append(incident)
        return incident

    def _build_next_message(self, incident: BatteryIncident, now: float) -> IncidentMessage | None:
        series, value = self._context.get_series(incident.index), self.window_low.item(incident.index)
        incident.lowest = min(incident.lowest, value)
        level = f"{series.quantity} is {format_number(value, series.unit)}"
        is_closing = value >= incident.replaced_level
        magnitude = (incident.lowest if is_closing else value) - incident.baseline
        if is_closing:
            lowest = format_number(incident.lowest, series.unit)
            text = f"{series.node}: the low battery is over, as {level}; its low was {lowest}"
        elif (
            incident.raise_severity("warning", [incident.index], magnitude, now, self._context)
            or not incident.last_message
        ):
            text = f"{series.node}: the battery is running out; {level}"
            if magnitude < 0:
                text += f", down from {format_number(incident.baseline, series.unit)}"
        else:
            return None
        measurement = Measurement(value, incident.baseline, magnitude, series.unit)
        return incident.build_message(now, text, measurement, is_closing=is_closing, id_salt="battery")


def _get_alarm_levels(series: SeriesInfo, full_level: float) -> tuple[float, float] | None:
    """Return the levels that open and close an incident, or None if the series is no battery after all."""
    if full_level <= 0:  # Some mains-powered devices always report 0.
        return None
    words = set(_split_words(series.quantity))
    if series.unit is not None:
        is_percentage = series.unit == "%"
    else:
        is_in_percent_range = _MAX_BATTERY_VOLTS < full_level <= 100
        is_percentage = not words & _VOLTAGE_WORDS and (is_in_percent_range or bool(words & _PERCENT_WORDS))
    if is_percentage:
        return _LOW_PERCENT, _REPLACED_PERCENT
    is_named_battery = any("bat" in word for word in words)
    if _MAX_BATTERY_VOLTS < full_level < _MIN_BATTERY_MILLIVOLTS and not is_named_battery:
        return None
    return _LOW_VOLTAGE_FRACTION * full_level, _REPLACED_VOLTAGE_FRACTION * full_level
