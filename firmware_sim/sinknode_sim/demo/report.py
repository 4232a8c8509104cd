"""Scores the agent's outputs against the simulator's injections and losses."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
import numpy as np

from sinknode.records import IncidentMessage, Reading
from sinknode_sim.demo.scenario import DemoScenario
from sinknode_sim.injection.matching import InjectionMatch, match_incidents
from sinknode_sim.injection.signal_scales import forward_fill


class CleanPayload(msgspec.Struct):
    time: datetime
    node: str
    values: dict[str, float | None]
    quality: dict[str, str]


class DemoReport:
    def __init__(self, scenario: DemoScenario) -> None:
        self._injected = scenario.trace.injected
        self._site = site = scenario.trace.healthy
        self._warmup_slots, self._warmup_end = scenario.warmup_slots, scenario.warmup_end
        self._opening_messages: dict[str, IncidentMessage] = {}
        self._alert_messages: dict[str, IncidentMessage] = {}
        """By incident id, the message that made it an alert."""
        self._is_lost = np.zeros((site.slot_count, len(site.nodes)), bool)
        self._values = {quantity: np.full(grid.shape, np.nan) for quantity, grid in site.grids.items()}
        self._qualities = {quantity: np.full(grid.shape, "", "U9") for quantity, grid in site.grids.items()}

    def record_clean_payload(self, payload: bytes | bytearray) -> None:
        clean = msgspec.json.decode(payload, type=CleanPayload)
        if cell := self._site.find_cell(clean.time.timestamp(), clean.node):
            for quantity in clean.values.keys() & self._values.keys():
                self._values[quantity][cell] = clean.values[quantity]
                self._qualities[quantity][cell] = clean.quality[quantity]

    def record_loss(self, reading: Reading) -> None:
        if cell := self._site.find_cell(reading.time, reading.node):
            self._is_lost[cell] = True

    def record_message(self, message: IncidentMessage) -> bool:
        """Return whether `message` opens its incident, or is the first that makes it an alert."""
        is_new = message.id not in self._opening_messages
        self._opening_messages.setdefault(message.id, message)
        if message.severity == "info" or message.id in self._alert_messages:
            return is_new
        self._alert_messages[message.id] = msgspec.structs.replace(message, state="open")
        return True

    def format_warmup_summary(self) -> str:
        alert_count = len(self._alert_messages)
        return f"Alerts: {alert_count}. Routine events: {len(self._opening_messages) - alert_count}."

    def format_incident_scores(self) -> Iterator[str]:
        """Yield a line for each injection, then the totals of alerts and of routine events."""
        alerts, openings = (
            [message for message in messages.values() if message.time.timestamp() > self._warmup_end]
            for messages in (self._alert_messages, self._opening_messages)
        )
        alert_result = match_incidents(self._injected.injections, alerts, self._site)
        matches = [match for match in alert_result.matches if match.message]
        matched_ids = {match.message.id for match in matches if match.message}
        routine_result = match_incidents(
            [match.injection for match in alert_result.matches if not match.message],
            [message for message in openings if message.severity == "info" and message.id not in matched_ids],
            self._site,
        )
        alert_count = len(matches)
        routine_count = sum(match.message is not None for match in routine_result.matches)
        matches += routine_result.matches
        yield from map(self._format_match, sorted(matches, key=lambda match: match.injection.first_slot))
        other_routine_count = sum(
            message.id not in self._alert_messages for message in routine_result.unmatched_messages
        )
        yield f"Injections: {len(matches)}. Alerted: {alert_count}. Only a routine event: {routine_count}."
        yield f"Other or repeated alerts: {len(alert_result.unmatched_messages)}"
        yield f"Other routine events, which alert no one: {other_routine_count}"

    def format_value_scores(self) -> Iterator[str]:
        """Yield the rates of removal and the errors of filling, over the slots after the warm-up."""
        quality = np.stack(list(self._qualities.values()))[:, self._warmup_slots :]
        is_faulty = np.stack([self._injected.faulty[name] for name in self._qualities])[
            :, self._warmup_slots :
        ]
        is_altered = np.isin(quality, ["replaced", "rejected"])
        is_received = ~np.isin(quality, ["", "filled", "missing"])
        yield f"Faulty readings taken out: {_format_fraction(is_altered[is_received & is_faulty])}"
        yield f"Healthy readings altered:  {_format_fraction(is_altered[is_received & ~is_faulty])}"
        yield from filter(None, map(self._format_fill_error, self._values))

    def _format_fill_error(self, quantity: str) -> str | None:
        true_values = self._injected.true_values[quantity]
        # The hold-last baseline skips the faulty readings, which favours it.
        baseline = forward_fill(
            np.where(self._is_lost | self._injected.faulty[quantity], np.nan, true_values)
        )
        is_scored = (
            self._is_lost & (self._qualities[quantity] == "filled") & ~np.isnan(true_values + baseline)
        )
        is_scored[: self._warmup_slots] = False
        if not is_scored.any():
            return None
        error, baseline_error = (
            np.abs(estimate - true_values)[is_scored].mean()
            for estimate in (self._values[quantity], baseline)
        )
        return (
            f"Lost {quantity} readings filled: {is_scored.sum():,}, off by {error:.2g} on average "
            f"(repeating the last one: {baseline_error:.2g})"
        )

    def _format_match(self, match: InjectionMatch) -> str:
        injection = match.injection
        result = "MISSED"
        if match.message and match.delay_slots:
            label = "routine event" if match.message.severity == "info" else "alert"
            result = f"{label} after {match.delay_slots * self._site.period / 60:.3g} min"
        nodes = injection.nodes[0] if len(injection.nodes) == 1 else f"{len(injection.nodes)} nodes"
        description = f"{injection.cause} at {nodes} ({', '.join(injection.quantities)})"
        if match.message and not match.is_detected:
            description += f", MISTAKEN FOR {match.message.kind.upper()}"
        start = format_local_time(self._site.get_slot_time(injection.first_slot))
        return f"{start}  {injection.kind:7}{result:29}{description}"


def format_local_time(time: float) -> str:
    """Return the weekday and time in the local zone, which the status page uses too."""
    return f"{datetime.fromtimestamp(time).astimezone():%a %H:%M}"


def _format_fraction(flags: np.ndarray) -> str:
    return f"{flags.sum():,} of {flags.size:,}" + (f" ({flags.mean():.2%})" if flags.size else "")
