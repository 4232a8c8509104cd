"""The life cycle that all incidents share: id, severity, suppression and messages."""

import math
from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

import msgspec

from sinknode.incidents.context import SeriesInfo, TrackerContext
from sinknode.incidents.text import round_to_scale, sort_names
from sinknode.records import (
    SEVERITIES,
    IncidentKind,
    IncidentMessage,
    IncidentState,
    Severity,
    make_incident_id,
)
from sinknode.times import to_datetime

SlotMessages = list[tuple[int, IncidentMessage]]
"""Messages, each with the slot whose processing produced it."""


class Measurement(NamedTuple):
    """The numbers of a message. NaN stands for unknown."""

    value: float
    baseline: float
    magnitude: float
    unit: str | None


class Incident(msgspec.Struct, kw_only=True):
    """Times are slot times."""

    kind: IncidentKind
    start: float
    nodes: list[str] = []
    quantities: list[str] = []
    severity: Severity = "info"
    last_message: IncidentMessage | None = None

    def add_names(self, series: SeriesInfo) -> None:
        if series.node not in self.nodes:
            self.nodes.append(series.node)
        if series.quantity not in self.quantities:
            self.quantities.append(series.quantity)

    @property
    def is_closed(self) -> bool:
        return self.last_message is not None and self.last_message.state == "closed"

    @property
    def has_unpublished_names(self) -> bool:
        message = self.last_message
        name_count = len(self.nodes) + len(self.quantities)
        return message is None or len(message.nodes) + len(message.quantities) < name_count

    def is_less_severe_than(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) < SEVERITIES.index(severity)

    def raise_severity(
        self,
        severity: Severity,
        indices: Iterable[int],
        magnitude: float,
        now: float,
        context: TrackerContext,
    ) -> bool:
        """Raise the severity unless the series at `indices` are suppressed. Return whether it changed."""
        if not self.is_less_severe_than(severity):
            return False
        names = ((series.node, series.quantity) for series in map(context.get_series, indices))
        if context.rules.is_suppressed(self.kind, names, magnitude, now + context.time_offset):
            return False
        self.severity = severity
        return True

    def build_message(
        self, now: float, text: str, measurement: Measurement, *, is_closing: bool = False, id_salt: str = ""
    ) -> IncidentMessage:
        """Return the next message, and store it as `last_message`.

        `id_salt` distinguishes incidents of one kind that can open on the same series in the same slot.
        """
        nodes, quantities = sort_names(self.nodes), sorted(self.quantities)
        state: IncidentState
        if self.last_message is None:
            state = "open"
            incident_id = make_incident_id(self.kind, now, nodes, [*quantities, *filter(None, [id_salt])])
        else:
            state, incident_id = "closed" if is_closing else "update", self.last_message.id
        value, baseline, magnitude, unit = measurement
        self.last_message = IncidentMessage(
            id=incident_id,
            kind=self.kind,
            state=state,
            severity=self.severity,
            time=to_datetime(now),
            start=to_datetime(self.start),
            nodes=nodes,
            quantities=quantities,
            magnitude=round_to_scale(magnitude, magnitude) if math.isfinite(magnitude) else 0.0,
            text=text,
            value=value if math.isfinite(value) else None,
            baseline=round_to_scale(baseline, magnitude) if math.isfinite(baseline) else None,
            unit=unit,
        )
        return self.last_message

    def build_cancellation(self, now: float) -> IncidentMessage:
        """Return the closing message for an incident whose series were all reset or removed."""
        assert self.last_message is not None
        text = f"no longer tracked, as its series was reset or its rule removed ({self.last_message.text})"
        self.last_message = msgspec.structs.replace(
            self.last_message, state="closed", time=to_datetime(now), text=text, value=None
        )
        return self.last_message


def shift_message(message: IncidentMessage, seconds: float) -> IncidentMessage:
    """Return `message` with `seconds` added to its `time` and `start`."""
    if not seconds:
        return message
    shift = timedelta(seconds=seconds)
    return msgspec.structs.replace(message, time=message.time + shift, start=message.start + shift)
