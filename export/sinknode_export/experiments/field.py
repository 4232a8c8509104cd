"""Scores on real deployments that no bundled model was trained on: healthy ones, and labelled ones."""

from pathlib import Path

import numpy as np

from sinknode.records import IncidentMessage
from sinknode.types import BoolArray
from sinknode_export.datasets.field import load_field_labels, load_field_site
from sinknode_export.evaluation.baselines.qc_rules import QcThresholds, apply_qc_rules, tune_qc_rules
from sinknode_export.evaluation.baselines.zscore import detect_zscore_events, tune_zscore
from sinknode_export.evaluation.metrics import (
    SECONDS_PER_DAY,
    CompositeScore,
    compute_composite_score,
    find_incident_slots,
)
from sinknode_export.evaluation.runner import Method, stack_grids
from sinknode_export.reporting import Cell, ProgressCallback, ResultTable

HEALTHY_SITES = ("cold_store", "plugs_cold", "robod_rooms", "smart_flat")
LABELLED_FAULT_SITES = ("logan_river", "pioneer_river", "sandy_creek")
FAILURE_SITE = "nab_machine"
# The technicians did not review these series, or only in part, and they have visible unlabelled faults.
UNREVIEWED_SERIES = {
    ("BlackSmithFork", "conductance"),
    ("BlackSmithFork", "turbidity"),
    ("Mendon", "oxygen"),
    ("TonyGrove", "turbidity"),
}


class LabelledFaults:
    """A site, and the faults that its technicians labelled in the series that they reviewed."""

    def __init__(self, data_directory: Path, name: str) -> None:
        self.site = site = load_field_site(data_directory, name)
        is_reviewed = [
            [(node, quantity) not in UNREVIEWED_SERIES for node in site.nodes] for quantity in site.grids
        ]
        self._is_scored = np.isfinite(stack_grids(site.grids)) & is_reviewed
        spans = [
            (span.slots, list(site.grids).index(span.quantity), site.nodes.index(span.node))
            for span in load_field_labels(data_directory, name, site)
        ]
        self.spans = [span for span in spans if self._is_scored[span].any()]

    def score(self, flagged: BoolArray) -> CompositeScore:
        return compute_composite_score(flagged & self._is_scored, self.spans)

    def tune_rules(self) -> QcThresholds:
        return tune_qc_rules(self.site, lambda flagged: self.score(flagged).f1)


def score_healthy_sites(data_directory: Path, method: Method, on_progress: ProgressCallback) -> ResultTable:
    """Return what `method` changes and announces on healthy sites, beside rules tuned for faults."""
    thresholds, columns = LabelledFaults(data_directory, LABELLED_FAULT_SITES[0]).tune_rules(), {}
    for name in HEALTHY_SITES:
        on_progress(f"Processing {name}")
        site = load_field_site(data_directory, name)
        output, reading_count = method(site), int(np.isfinite(stack_grids(site.grids)).sum())
        incidents = find_incident_slots(output.messages, site)
        day_count = site.slot_count * site.period / SECONDS_PER_DAY
        node_weeks = len(site.nodes) * day_count / 7
        columns[name] = {
            "Nodes": len(site.nodes),
            "Days": day_count,
            "Values": reading_count,
            "Altered, %": 100 * int(output.altered.sum()) / reading_count,
            "Suspect, %": 100 * int(output.suspect.sum()) / reading_count,
            "Alerts": len(incidents.alerts),
            "Alerts per node and week": len(incidents.alerts) / node_weeks,
            "Routine events per node and week": len(incidents.routine_events) / node_weeks,
            f"Removed by the rules tuned on {LABELLED_FAULT_SITES[0]}, %": (
                100 * int(apply_qc_rules(site, thresholds).altered.sum()) / reading_count
            ),
        }
    return ResultTable.from_columns("Healthy sites, whole traces", columns)


def score_labelled_faults(data_directory: Path, method: Method, on_progress: ProgressCallback) -> ResultTable:
    rows: list[list[Cell]] = []
    for name in LABELLED_FAULT_SITES:
        on_progress(f"Processing {name}")
        faults = LabelledFaults(data_directory, name)
        output, thresholds = method(faults.site), faults.tune_rules()
        flags = {
            "sinknode, altered": output.altered,
            "sinknode, altered or suspect": output.flagged,
            "rules, range {:g}, spike {:g}, flat line {:g}".format(*thresholds): (
                apply_qc_rules(faults.site, thresholds).altered
            ),
        }
        rows += [[name, len(faults.spans), label, *faults.score(flagged)] for label, flagged in flags.items()]
    header = ["site", "faults", "method", "composite F1", "recall of faults", "precision by reading"]
    return ResultTable("Faults labelled by technicians", header, rows)


def score_failures(data_directory: Path, method: Method) -> ResultTable:
    """Return how many labelled failure windows get an alert, and how many other alerts there are."""
    site = load_field_site(data_directory, FAILURE_SITE)
    windows = [span.slots for span in load_field_labels(data_directory, FAILURE_SITE, site)]

    def count_alerts(messages: list[IncidentMessage]) -> tuple[int, int]:
        """Return the counts of alerted windows and of other alerts, repeats within a window included."""
        slots = find_incident_slots(messages, site).alerts
        alerted_count = sum(any(window.start <= slot < window.stop for slot in slots) for window in windows)
        return alerted_count, len(slots) - alerted_count

    def compute_f1(messages: list[IncidentMessage]) -> float:
        alerted_count, other_count = count_alerts(messages)
        return 2 * alerted_count / (alerted_count + other_count + len(windows))

    settings, columns = tune_zscore(site, compute_f1), {}
    outputs = {
        "sinknode": method(site),
        "z-score, window {}, threshold {:g}".format(*settings): detect_zscore_events(site, settings),
    }
    for name, output in outputs.items():
        alerted_count, other_count = count_alerts(output.messages)
        columns[name] = {
            f"Failures alerted, of {len(windows)}": alerted_count,
            "Other or repeated alerts": other_count,
            "Routine events": len(find_incident_slots(output.messages, site).routine_events),
            "Readings altered, %": 100
            * float(output.altered.sum() / np.isfinite(stack_grids(site.grids)).sum()),
        }
    return ResultTable.from_columns(f"Real failures: {FAILURE_SITE}", columns)
