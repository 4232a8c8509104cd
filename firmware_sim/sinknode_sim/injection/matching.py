"""Matches announced incidents to injected faults and events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sinknode.records import IncidentMessage
from sinknode_sim.injection.injector import Injection
from sinknode_sim.site import SiteDataset

GRACE_SLOTS = 2
"""Slots after an injection's last one in which a message still matches it: the agent's look-ahead."""


@dataclass(frozen=True)
class InjectionMatch:
    injection: Injection
    message: IncidentMessage | None = None
    """The first matching message of the injection's kind, or else of another kind."""
    delay_slots: int | None = None
    """From the injection's start to that message; at least 1."""

    @property
    def is_detected(self) -> bool:
        return self.message is not None and self.message.kind == self.injection.kind


@dataclass(frozen=True)
class MatchResult:
    matches: list[InjectionMatch]
    unmatched_messages: list[IncidentMessage]
    """Opening messages that match no injection, or one that was already matched."""


def match_incidents(
    injections: Sequence[Injection], messages: Iterable[IncidentMessage], site: SiteDataset
) -> MatchResult:
    """Assign each opened incident to at most one injection. A redelivered message counts once."""
    opened = {message.id: message for message in messages if message.state == "open"}
    unmatched = [message for message in opened.values() if message.kind != "silent"]
    unmatched.sort(key=lambda message: message.time)
    matches = [InjectionMatch(injection) for injection in injections]
    # Equal kinds first, so that a fault during an event cannot take the event's message.
    for is_same_kind in (True, False):
        for index, injection in enumerate(injections):
            candidates = (
                message
                for message in unmatched
                if (message.kind == injection.kind) == is_same_kind and _is_match(message, injection, site)
            )
            if matches[index].message is None and (first := next(candidates, None)):
                unmatched.remove(first)
                delay_slots = get_message_slot(first, site) + 1 - injection.first_slot
                matches[index] = InjectionMatch(injection, first, delay_slots)
    return MatchResult(matches, unmatched)


def _is_match(message: IncidentMessage, injection: Injection, site: SiteDataset) -> bool:
    """Whether `message` was sent during `injection`, shares a quantity, and mostly names its nodes."""
    return (
        injection.first_slot <= get_message_slot(message, site) <= injection.last_slot + GRACE_SLOTS
        and not set(message.quantities).isdisjoint(injection.quantities)
        and 2 * len(set(message.nodes).intersection(injection.nodes)) > len(message.nodes)
    )


def get_message_slot(message: IncidentMessage, site: SiteDataset) -> int:
    """Return the index of the slot whose closing caused `message`."""
    return round((message.time.timestamp() - site.start) / site.period) - 1
