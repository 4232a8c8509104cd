"""The messages of events. Each text is complete without the messages before it."""

from collections.abc import Callable

from sinknode.incidents.context import TrackerContext
from sinknode.incidents.event_grouping import EventIncident
from sinknode.incidents.excursion import Excursion
from sinknode.incidents.incident import Measurement
from sinknode.incidents.text import format_duration, format_names, format_number, format_range
from sinknode.records import IncidentMessage, Severity
from sinknode.types import Float64Array

_UPDATE_INTERVAL_SLOTS = 4
_MOVING_FRACTION = 0.03  # of the departure: the recent change that counts as still moving
_RECENT_DIVISOR, _MIN_RECENT_SLOTS = 3, 2  # that change is measured over this part of the excursion


def build_next_message(
    incident: EventIncident,
    now: float,
    get_kept_values: Callable[[int], Float64Array],
    context: TrackerContext,
) -> IncidentMessage | None:
    """Advance `incident` by one slot, and return its message if one is due."""
    incident.age_slots += 1
    incident.slots_since_join += 1
    incident.slots_since_message += 1
    if not incident.excursions:
        return incident.build_cancellation(now)
    active = [excursion for excursion in incident.excursions if not excursion.is_over]
    is_closing = not active
    if is_closing:
        leading, magnitude = _select_leading_excursion(incident.excursions, context, is_closing=True)
        text = _describe_ended_excursion(leading, context)
    elif _raise_severity(incident, active, now, context) or _is_update_due(incident):
        leading, magnitude = _select_leading_excursion(active, context, is_closing=False)
        text = _describe_open_excursion(leading, get_kept_values(leading.index), now, context)
    else:
        return None
    series = context.get_series(leading.index)
    if other_quantities := set(incident.quantities) - {series.quantity}:
        text += f"; also in {format_names(other_quantities)}"
    if other_nodes := set(incident.nodes) - {series.node}:
        text += f"; also at {format_names(other_nodes)}"
    incident.start = min(incident.start, leading.start)
    incident.slots_since_message, incident.has_unpublished_breach = 0, False
    measurement = Measurement(leading.value, leading.baseline, magnitude, series.unit)
    return incident.build_message(now, text, measurement, is_closing=is_closing)


def _raise_severity(
    incident: EventIncident, active: list[Excursion], now: float, context: TrackerContext
) -> bool:
    breached = [excursion for excursion in active if excursion.breach is not None]
    if not breached:
        return False
    severity: Severity = "critical" if any(excursion.is_critical for excursion in breached) else "warning"
    magnitude = max(abs(excursion.value - excursion.baseline) for excursion in breached)
    return incident.raise_severity(
        severity, (excursion.index for excursion in breached), magnitude, now, context
    )


def _is_update_due(incident: EventIncident) -> bool:
    return incident.last_message is None or (
        incident.slots_since_message >= _UPDATE_INTERVAL_SLOTS
        and (incident.has_unpublished_names or incident.has_unpublished_breach)
    )


def _select_leading_excursion(
    excursions: list[Excursion], context: TrackerContext, *, is_closing: bool
) -> tuple[Excursion, float]:
    """Select the quantity that moved most for its scale, then its largest move. Breaches come first."""

    def get_move(excursion: Excursion) -> float:
        return (excursion.peak if is_closing else excursion.value) - excursion.baseline

    def get_quantity(excursion: Excursion) -> str:
        return context.get_series(excursion.index).quantity

    candidates = [excursion for excursion in excursions if excursion.breach is not None] or excursions
    quantity = get_quantity(max(candidates, key=lambda excursion: abs(get_move(excursion)) / excursion.scale))
    candidates = [excursion for excursion in candidates if get_quantity(excursion) == quantity]
    leading = max(candidates, key=lambda excursion: abs(get_move(excursion)))
    return leading, get_move(leading)


def _describe_open_excursion(
    excursion: Excursion, kept_values: Float64Array, now: float, context: TrackerContext
) -> str:
    series, departure = context.get_series(excursion.index), excursion.value - excursion.baseline
    value = format_number(excursion.value, series.unit, departure / 10)
    since = context.format_time(excursion.start, now)
    subject = f"{series.node}: {series.quantity}"
    if excursion.breach is None:
        size = format_number(abs(departure), series.unit, departure)
        return f"{subject} {'rose' if departure >= 0 else 'fell'} {size} to {value} since {since}"
    normal_range = format_range(excursion.normal_low, excursion.normal_high)
    trend = "high" if excursion.direction > 0 else "low"
    if (phase_seconds := excursion.breach.longest_phase_seconds) is not None:
        return (
            f"{subject} has stopped cycling and is {value}, {trend} since {since}; "
            f"normally {normal_range}, changing within {format_duration(phase_seconds)}"
        )
    elapsed_slots = (now - excursion.start) / context.period
    recent_slots = min(max(round(elapsed_slots / _RECENT_DIVISOR), _MIN_RECENT_SLOTS), len(kept_values))
    recent_change = excursion.direction * (excursion.value - kept_values[-recent_slots])
    if recent_change > _MOVING_FRACTION * abs(departure):
        trend = "rising" if excursion.direction > 0 else "falling"
    return f"{subject} is {value}, normally {normal_range}, {trend} since {since}"


def _describe_ended_excursion(excursion: Excursion, context: TrackerContext) -> str:
    series, departure = context.get_series(excursion.index), excursion.peak - excursion.baseline
    peak = format_number(excursion.peak, series.unit, departure / 10)
    subject = f"{series.node}: {series.quantity}"
    value = format_number(excursion.value, series.unit, min(abs(departure), abs(excursion.value)) / 10)
    duration_text = f"and the event is over after {format_duration(excursion.end - excursion.start)}"
    if not excursion.is_back:
        outcome = f"has settled at {value}, and the event is over"
    elif excursion.is_stop:
        return f"{subject} is cycling again at {value}, {duration_text}; it had stopped at {peak}"
    else:
        outcome = f"is back at {value}, {duration_text}"
    size = format_number(abs(departure), series.unit, departure)
    change = f"rose {size} to a peak" if departure >= 0 else f"fell {size} to a low"
    return f"{subject} {outcome}; it {change} of {peak}"
