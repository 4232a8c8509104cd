"""One series' part in an event: where it started, how far it went and whether it is over."""

import math

import msgspec

from sinknode.incidents.breach import Breach
from sinknode.incidents.context import TrackerContext
from sinknode.incidents.onsets import Onset
from sinknode.times import HOUR_SECONDS

SIMULTANEOUS_SLOTS = 5
"""Starts that are this close together count as the same."""

_CALM_SLOTS = 15  # without growth or an event probability, after which an excursion is inactive
_MIN_CRITICAL_SECONDS = HOUR_SECONDS  # of a breach
_ONSET_DELAY_SLOTS = 8  # the longest that the detector's onset lags the move that it refers to
_ACTIVE_PROBABILITY = 0.4
_GROWTH_FACTOR = 1.15  # a peak that grows by this much within _CALM_SLOTS is still developing
_RETURN_FRACTION = 0.2  # of the peak departure: a series within it is back
_MAX_ABSORBING_SLOTS = 90  # an older excursion, such as a sunny morning, hides no new onset
_MAX_RETURN_FACTOR = 1.5  # times the peak departure: a larger opposite move is a new event
# A breach ends after this long in the normal range, in total, since it last exceeded a threshold.
_RECOVERY_SECONDS, _MIN_RECOVERY_SLOTS = HOUR_SECONDS / 2, 3
# An excursion that has not returned counts as a new level after this long without activity.
_SETTLING_SECONDS, _BREACH_SETTLING_SECONDS, _MIN_SETTLING_SLOTS = 2 * HOUR_SECONDS, 20 * HOUR_SECONDS, 30


class Excursion(msgspec.Struct, kw_only=True):
    index: int
    start: float
    end: float = 0.0
    """The end of the last slot in which the series was not back. Both are slot times."""
    direction: int
    baseline: float
    value: float
    peak: float
    scale: float
    """The usual variation, which makes the departures of different quantities comparable."""
    normal_low: float
    normal_high: float
    standby_tolerance: float | None = None
    """For a switching series that has switched on: it is back only this near its baseline."""
    breach: Breach | None = None
    breach_seconds: float = 0.0
    growth_mark: float = 0.0
    """The peak departure when it last grew by _GROWTH_FACTOR."""
    calm_slots: int = 0
    resumed_slots: int = _ONSET_DELAY_SLOTS
    """Slots since the last run of more than _CALM_SLOTS inactive slots ended."""
    back_slots: int = 0
    is_over: bool = False

    @property
    def side(self) -> int:
        return int(self.direction < 0)

    @property
    def is_stop(self) -> bool:
        return self.breach is not None and self.breach.longest_phase_seconds is not None

    @property
    def is_developing(self) -> bool:
        """Whether a new onset at this node has the same cause."""
        is_active = self.calm_slots <= _CALM_SLOTS and self.resumed_slots >= _ONSET_DELAY_SLOTS
        return not self.is_over and (self.breach is not None or is_active)

    @property
    def is_back(self) -> bool:
        if self.breach is None:
            tolerance = _RETURN_FRACTION * abs(self.peak - self.baseline)
            if self.standby_tolerance is not None:
                tolerance = min(tolerance, self.standby_tolerance)
            return self.direction * (self.value - self.baseline) <= tolerance
        if self.is_stop:
            return self.direction * (self.value - self.baseline) <= 0
        return self.value <= self.normal_high if self.direction > 0 else self.value >= self.normal_low

    @property
    def is_critical(self) -> bool:
        breach = self.breach
        return (
            breach is not None
            and self.breach_seconds >= _MIN_CRITICAL_SECONDS
            and self.direction * (self.value - breach.critical_level) > 0
        )

    def extend_backward(self, previous: Excursion, context: TrackerContext) -> None:
        """Continue `previous`, the excursion of an onset that has now become this breach."""
        self.peak = max(self.peak, previous.peak, key=lambda level: self.direction * level)
        if previous.start <= self.start + SIMULTANEOUS_SLOTS * context.period and not self.is_stop:
            self.start, self.baseline = previous.start, previous.baseline

    def absorb_onset(self, onset: Onset, context: TrackerContext) -> bool:
        """Return whether `onset` is part of this excursion or of its return, and not a new event."""
        if self.breach is None and self.end - self.start >= _MAX_ABSORBING_SLOTS * context.period:
            return False
        return_size = self.direction * (onset.baseline - onset.value)
        is_return = 0 < return_size <= _MAX_RETURN_FACTOR * abs(self.peak - self.baseline)
        is_absorbed = is_return or self.is_developing
        if is_absorbed and self.breach is None:
            self.calm_slots, self.resumed_slots = 0, _ONSET_DELAY_SLOTS
        return is_absorbed

    def update(
        self, time: float, value: float, event_probability: float, is_beyond: bool, context: TrackerContext
    ) -> None:
        """Advance to the slot that ends at `time`. `value` is NaN without a current reading."""
        if math.isnan(value):
            if self.breach is not None:
                return  # An alert does not end for lack of readings.
        else:
            self.value = value
            if self.direction * (value - self.peak) > 0:
                self.peak = value
            if not self.is_back:
                self.end = time
        if self.breach is None:
            self._update_without_breach(event_probability, context)
            return
        self.breach_seconds += context.period
        self.calm_slots = 0 if is_beyond else self.calm_slots + 1
        self.back_slots = 0 if is_beyond else self.back_slots + self.is_back
        if self.is_stop:
            has_recovered = self.back_slots >= _MIN_RECOVERY_SLOTS
        else:
            has_recovered = self.back_slots >= context.to_slot_count(_RECOVERY_SECONDS, _MIN_RECOVERY_SLOTS)
        self.is_over = (has_recovered and self.is_back) or self._has_settled(context)

    def _update_without_breach(self, event_probability: float, context: TrackerContext) -> None:
        peak_departure = abs(self.peak - self.baseline)
        is_growing = peak_departure > _GROWTH_FACTOR * self.growth_mark
        if is_growing:
            self.growth_mark = peak_departure
        self.resumed_slots = 0 if self.calm_slots > _CALM_SLOTS else self.resumed_slots + 1
        self.calm_slots = 0 if is_growing or event_probability > _ACTIVE_PROBABILITY else self.calm_slots + 1
        if self.calm_slots > _CALM_SLOTS:
            is_normal = self.standby_tolerance is None and self.normal_low <= self.value <= self.normal_high
            self.is_over = self.is_back or is_normal or self._has_settled(context)

    def _has_settled(self, context: TrackerContext) -> bool:
        seconds = _SETTLING_SECONDS if self.breach is None else _BREACH_SETTLING_SECONDS
        return self.calm_slots >= context.to_slot_count(seconds, _MIN_SETTLING_SLOTS)
