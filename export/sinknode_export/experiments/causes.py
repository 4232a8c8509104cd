"""Scores the predicted causes of the faults that de Bruijn, Nguyen, Bucur and Tei injected and labelled."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sinknode.incidents.cause_features import MAX_FAULT_SLOTS, compute_cause_features
from sinknode.models import Models
from sinknode.types import Float64Array
from sinknode_export.classify.dataset import LabelledDataset
from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_export.reporting import Cell, ResultTable
from sinknode_sim.injection.matching import get_message_slot
from sinknode_sim.site import SiteDataset

CAUSES_BY_LABEL = {1: "spikes", 2: "noise", 4: "stuck", 8: "offset"}
# Labelled readings further apart than this belong to two faults.
MAX_GAP_SLOTS = 100
# A fault with fewer readings opens no incident.
MIN_READING_COUNT = 4
HEADER = [
    "site",
    "cause",
    "faults",
    "correct from the true span",
    "started in an open incident",
    "opened an incident",
    "correct in its first message",
    "in its last",
]


class FaultIncident(NamedTuple):
    node: str
    slots: range
    """From the opening message to the closing one."""
    first_cause: str
    last_cause: str


class LabelledFault(NamedTuple):
    node: str
    slots: range
    cause: str
    features: Float64Array


def extract_examples(site: SiteDataset) -> LabelledDataset:
    """Return the features and the cause of each fault in the site's `label` grid."""
    _, _, causes, features = zip(*_iter_faults(site), strict=True)
    return LabelledDataset(np.array(features), np.array(causes))


def score_causes(sites: Mapping[str, SiteDataset], models: Models) -> ResultTable:
    rows: list[list[Cell]] = []
    for name, site in sites.items():
        examples, faults = extract_examples(site), list(_iter_faults(site))
        from_true_span, _ = models.causes.run(None, {"features": examples.features.astype(np.float32)})
        incidents = _list_fault_incidents(site, models)
        # A node has one fault incident at a time, so a fault that starts during one gets no cause of its own.
        is_merged = [
            any(
                incident.node == fault.node and fault.slots[0] in incident.slots[1:] for incident in incidents
            )
            for fault in faults
        ]
        causes = [_find_causes(fault, incidents) for fault in faults]
        # The label "offset" also covers drift.
        predicted = np.strings.replace(
            np.column_stack([from_true_span, causes]).astype(str), "drift", "offset"
        )
        is_correct = predicted == examples.labels[:, None]
        flags = np.column_stack([is_correct[:, 0], is_merged, predicted[:, 1] != "", is_correct[:, 1:]])
        for cause in [*CAUSES_BY_LABEL.values(), "all"]:
            selected = flags[(examples.labels == cause) | (cause == "all")]
            rows.append([name, cause, len(selected), *selected.sum(axis=0).tolist()])
    return ResultTable("Predicted causes of labelled faults", HEADER, rows)


def _iter_faults(site: SiteDataset) -> Iterator[LabelledFault]:
    series = zip(site.nodes, site.grids["temperature"].T, site.grids["label"].T, strict=True)
    for node, readings, labels in series:
        for label, cause in CAUSES_BY_LABEL.items():
            slots = np.flatnonzero(labels == label)
            for run in np.split(slots, np.flatnonzero(np.diff(slots) > MAX_GAP_SLOTS) + 1):
                if len(run) >= MIN_READING_COUNT:
                    last_slot = run[run < run[0] + MAX_FAULT_SLOTS][-1]
                    features = compute_cause_features(readings[: run[0]], readings[run[0] : last_slot + 1])
                    yield LabelledFault(node, range(run[0], run[-1] + 1), cause, features)


def _list_fault_incidents(site: SiteDataset, models: Models) -> list[FaultIncident]:
    incidents: dict[str, FaultIncident] = {}
    for message in build_pipeline_method(models)(site.select_quantities("temperature")).messages:
        if message.kind == "fault":
            slot, cause = get_message_slot(message, site), message.cause or ""
            opened = FaultIncident(message.nodes[0], range(slot, site.slot_count + 1), cause, cause)
            incident = incidents.get(message.id, opened)
            slots = range(incident.slots.start, slot) if message.state == "closed" else incident.slots
            incidents[message.id] = incident._replace(slots=slots, last_cause=cause or incident.last_cause)
    return list(incidents.values())


def _find_causes(fault: LabelledFault, incidents: list[FaultIncident]) -> tuple[str, str]:
    """Return the first and last cause of the first incident that opened during `fault`, or empty strings."""
    for incident in incidents:
        if incident.node == fault.node and incident.slots.start in fault.slots:
            return incident.first_cause, incident.last_cause
    return "", ""
