"""Limit alarms. They follow raw readings, so no classification by the cleaner can hide a violation."""

import msgspec
import numpy as np

from sinknode.incidents.context import SlotEvidence, TrackerContext
from sinknode.incidents.incident import Incident, Measurement, SlotMessages
from sinknode.incidents.text import format_duration, format_number
from sinknode.records import IncidentMessage, Severity
from sinknode.times import HOUR_SECONDS
from sinknode.types import Float64Array

# A violation ends after the rule's duration within the limit, so that a value near it does not flap.
_MIN_CLEAR_SLOTS, _MAX_CLEAR_SECONDS = 3, HOUR_SECONDS / 4


class LimitCheck(msgspec.Struct, frozen=True, array_like=True):
    """One bound of one rule, for one series."""

    index: int
    direction: int
    bound: float
    duration_seconds: float
    severity: Severity


class LimitViolation(Incident, kw_only=True):
    """Becomes an incident with its first message, once it has lasted for the check's duration."""

    check: LimitCheck
    value: float
    peak: float
    end: float
    """The end of the last slot that violated the limit."""


class LimitTracker:
    def __init__(self, context: TrackerContext) -> None:
        self._context = context
        self.violations: dict[LimitCheck, LimitViolation] = {}
        self.cancelled: list[LimitViolation] = []
        """Open incidents that close in the next slot."""

    def configure(self) -> None:
        """Match the rules against the context's series, after either has changed."""
        checks = [
            LimitCheck(index, direction, bound, rule.get_duration_seconds(), rule.severity)
            for rule in self._context.rules.limits
            for index, series in enumerate(self._context.series)
            if series and rule.matches_series(series.node, series.quantity)
            for direction, bound in ((1, rule.above), (-1, rule.below))
            if bound is not None
        ]
        self._checks = list(dict.fromkeys(checks))
        self._columns = {check: column for column, check in enumerate(self._checks)}
        self._indices = np.array([check.index for check in self._checks], np.intp)
        self._directions = np.array([check.direction for check in self._checks])
        self._bounds = np.array([check.bound for check in self._checks])
        self._is_immediate = np.array([not check.duration_seconds for check in self._checks], np.bool_)
        self._cancel_violations([check for check in self.violations if check not in self._columns])

    def remove_series(self, index: int) -> None:
        self._cancel_violations([check for check in self.violations if check.index == index])

    def get_incidents(self) -> list[LimitViolation]:
        return [
            violation for violation in (*self.violations.values(), *self.cancelled) if violation.last_message
        ]

    def update(self, first_slot: int, evidence: SlotEvidence) -> SlotMessages:
        now = self._context.get_decision_time(first_slot, evidence)
        messages = [(first_slot, violation.build_cancellation(now)) for violation in self.cancelled]
        self.cancelled = []
        if not self._checks:
            return messages
        values = self._select_values(evidence)
        is_violated = self._directions * (values - self._bounds) > 0
        # A faulty reading within the limit is no evidence that a violation has ended.
        is_within = ~(is_violated | np.isnan(values) | evidence.is_faulty[:, self._indices])
        columns = {
            *np.flatnonzero(is_violated.any(axis=0)).tolist(),
            *map(self._columns.__getitem__, self.violations),
        }
        for column in sorted(columns):
            for row in np.flatnonzero(is_violated[:, column] | is_within[:, column]).tolist():
                slot = first_slot + row
                now = self._context.get_decision_time(slot, evidence)
                update = self._record_violation if is_violated.item(row, column) else self._record_compliance
                if message := update(self._checks[column], values.item(row, column), slot, now):
                    messages.append((slot, message))
        return messages

    def _select_values(self, evidence: SlotEvidence) -> Float64Array:
        """Return (slots, checks): the slot's reading, or its extreme if that violates an immediate check.

        A check with a duration ignores the extremes, because they may have lasted for only a moment.
        """
        values: Float64Array = evidence.raw[:, self._indices]
        for extremes in evidence.extremes[..., self._indices].swapaxes(0, 1):
            is_violated = self._directions * (extremes - self._bounds) > 0
            is_more_extreme = self._directions * (extremes - values) > 0
            values = np.where(self._is_immediate & is_violated & is_more_extreme, extremes, values)
        return values

    def _cancel_violations(self, checks: list[LimitCheck]) -> None:
        self.cancelled += [
            violation for violation in map(self.violations.pop, checks) if violation.last_message
        ]

    def _record_violation(
        self, check: LimitCheck, value: float, slot: int, now: float
    ) -> IncidentMessage | None:
        context, time = self._context, slot * self._context.period
        series = context.get_series(check.index)
        violation = self.violations.get(check)
        if violation is None:
            violation = LimitViolation(
                kind="limit", start=time, check=check, value=value, peak=value, end=time
            )
            violation.add_names(series)
            self.violations[check] = violation
        violation.value, violation.end = value, time + context.period
        if check.direction * (value - violation.peak) > 0:
            violation.peak = value
        if time - violation.start < check.duration_seconds:
            return None
        is_raised = violation.raise_severity(check.severity, [check.index], value - check.bound, now, context)
        if violation.last_message is not None and not is_raised:
            return None
        text = (
            f"{series.node}: {series.quantity} is {format_number(value, series.unit)}, "
            f"{'above' if check.direction > 0 else 'below'} the limit of "
            f"{format_number(check.bound, series.unit)} since {context.format_time(violation.start, now)}"
        )
        measurement = Measurement(value, check.bound, value - check.bound, series.unit)
        salt = f"{check.direction} {check.bound} {check.duration_seconds} {check.severity}"
        return violation.build_message(now, text, measurement, id_salt=salt)

    def _record_compliance(
        self, check: LimitCheck, value: float, slot: int, now: float
    ) -> IncidentMessage | None:
        violation, period = self.violations.get(check), self._context.period
        if violation is None:
            return None
        if violation.last_message is None:
            del self.violations[check]
            return None
        clear_seconds = max(min(check.duration_seconds, _MAX_CLEAR_SECONDS), _MIN_CLEAR_SLOTS * period)
        if (slot + 1) * period - violation.end < clear_seconds:
            return None
        del self.violations[check]
        series = self._context.get_series(check.index)
        current, bound, peak = (
            format_number(level, series.unit) for level in (value, check.bound, violation.peak)
        )
        text = (
            f"{series.node}: {series.quantity} is back at {current}, within the limit of {bound}, "
            f"and the alarm is over after {format_duration(violation.end - violation.start)}; "
            f"its {'peak' if check.direction > 0 else 'low'} was {peak}"
        )
        measurement = Measurement(value, check.bound, violation.peak - check.bound, series.unit)
        return violation.build_message(now, text, measurement, is_closing=True)
