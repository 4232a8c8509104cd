"""Scores of flagged readings and of incident messages."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sinknode.records import IncidentMessage
from sinknode.types import BoolArray
from sinknode_sim.injection.matching import get_message_slot
from sinknode_sim.site import SiteDataset

SECONDS_PER_DAY = 86_400

CellSpan = tuple[slice, int, int]
"""An index into a (slots, quantities, nodes) array: a run of one series' slots."""


class CompositeScore(NamedTuple):
    """Recall counts labelled spans with any flagged reading, and precision counts readings."""

    f1: float
    recall: float
    precision: float


class IncidentSlots(NamedTuple):
    """The slot index at which each incident was announced."""

    alerts: list[int]
    routine_events: list[int]


def compute_f1(flagged: BoolArray, faulty: BoolArray) -> float:
    return 2 * int((flagged & faulty).sum()) / max(int(flagged.sum() + faulty.sum()), 1)


def compute_composite_score(flagged: BoolArray, spans: Sequence[CellSpan]) -> CompositeScore:
    """Score `flagged` against labelled `spans`, so that one long fault cannot outweigh many short ones."""
    faulty = np.zeros_like(flagged)
    for span in spans:
        faulty[span] = True
    recall = float(np.mean([flagged[span].any() for span in spans]))
    precision = int((flagged & faulty).sum()) / max(int(flagged.sum()), 1)
    return CompositeScore(2 * recall * precision / ((recall + precision) or 1), recall, precision)


def compute_mean(values: np.ndarray) -> float:
    """Return the mean of `values`, or NaN if there are none."""
    return float(values.mean()) if values.size else float("nan")


def find_incident_slots(
    messages: Iterable[IncidentMessage], site: SiteDataset, first_slot: int = 0
) -> IncidentSlots:
    """Return when, from `first_slot` on, incidents became alerts, and when those that never did opened."""
    opened: dict[str, int] = {}
    alerted: dict[str, int] = {}
    for message in messages:
        opened.setdefault(message.id, get_message_slot(message, site))
        if message.severity != "info":
            alerted.setdefault(message.id, get_message_slot(message, site))
    return IncidentSlots(
        [slot for slot in alerted.values() if slot >= first_slot],
        [slot for key, slot in opened.items() if key not in alerted and slot >= first_slot],
    )
