"""Scores on dying batteries, steam from a kettle and others' injected faults."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from sinknode.types import BoolArray, Float64Array
from sinknode_export.datasets.public import load_labelled_fault_sites, load_site
from sinknode_export.evaluation.baselines.qc_rules import apply_qc_rules, tune_qc_rules
from sinknode_export.evaluation.metrics import compute_f1, compute_mean
from sinknode_export.evaluation.runner import Method, MethodOutput
from sinknode_export.reporting import Cell, ResultTable
from sinknode_sim.injection.matching import get_message_slot
from sinknode_sim.site import SiteDataset

PLAUSIBLE_RANGE_CELSIUS = (5, 50)
FIRST_BATTERY_FAILURE_TIME = datetime(2004, 3, 17, tzinfo=UTC).timestamp()
RULES = "tuned rules"


def score_battery_failures(data_directory: Path, methods: Mapping[str, Method]) -> ResultTable:
    """Score Intel Lab's motes, whose temperatures rise to over 120 °C as their batteries fail."""
    site = load_site(data_directory, "intel-lab/9-motes-whole-life.txt.gz", 30).select_quantities(
        "temperature"
    )
    readings = site.grids["temperature"][:, None]
    is_implausible = _is_implausible(readings)
    is_healthy = np.isfinite(readings) & ~is_implausible
    is_healthy[int((FIRST_BATTERY_FAILURE_TIME - site.start) / site.period) :] = False
    columns = {
        name: {
            "Implausible values published, % of those received": (
                100 * float(_is_implausible(output.value).sum() / is_implausible.sum())
            ),
            "The same, without those marked suspect": (
                100 * float((_is_implausible(output.value) & ~output.suspect).sum() / is_implausible.sum())
            ),
            "Readings altered before the first failure, %": 100 * compute_mean(output.altered[is_healthy]),
            "Readings suspect before the first failure, %": 100 * compute_mean(output.suspect[is_healthy]),
        }
        for name, output in _run_methods_and_rules(site, methods, is_implausible).items()
    }
    return ResultTable.from_columns("Dying batteries", columns)


def score_kettle(data_directory: Path, methods: Mapping[str, Method]) -> ResultTable:
    """Score two real events, which should be announced and whose readings should be kept."""
    site = load_site(data_directory, "labelled/kettle.csv.gz", 5)
    is_event, site = site.grids["label"] > 0, site.select_quantities("humidity", "temperature")
    columns: dict[str, dict[str, Cell]] = {}
    for name, method in methods.items():
        output = method(site)
        announcements = [
            (node, message.severity)
            for message in output.messages
            if message.kind == "event" and message.state != "closed"
            for node in message.nodes
            if is_event[min(get_message_slot(message, site), site.slot_count - 1), site.nodes.index(node)]
        ]
        columns[name] = {
            f"Events announced, of {is_event.any(axis=0).sum()}": len({node for node, _ in announcements}),
            "Of those, as alerts": len({node for node, severity in announcements if severity != "info"}),
            "Their humidity readings altered, %": 100 * compute_mean(output.altered[:, 0][is_event]),
            "Their humidity readings suspect, %": 100 * compute_mean(output.suspect[:, 0][is_event]),
        }
    return ResultTable.from_columns("Steam from a kettle", columns)


def score_benchmark_faults(data_directory: Path, methods: Mapping[str, Method]) -> ResultTable:
    """Score the faults that de Bruijn, Nguyen, Bucur and Tei injected."""
    columns: dict[str, dict[str, Cell]] = {name: {} for name in [*methods, RULES]}
    for site_name, labelled in load_labelled_fault_sites(data_directory).items():
        is_faulty = labelled.grids["label"][:, None] > 0
        outputs = _run_methods_and_rules(labelled.select_quantities("temperature"), methods, is_faulty)
        for name, output in outputs.items():
            columns[name][f"{site_name}, altered"] = compute_f1(output.altered, is_faulty)
            columns[name][f"{site_name}, altered or suspect"] = compute_f1(output.flagged, is_faulty)
    return ResultTable.from_columns("Faults injected by de Bruijn and others: F1 by reading", columns)


def _run_methods_and_rules(
    site: SiteDataset, methods: Mapping[str, Method], is_faulty: BoolArray
) -> dict[str, MethodOutput]:
    thresholds = tune_qc_rules(site, lambda flagged: compute_f1(flagged, is_faulty))
    return {name: method(site) for name, method in methods.items()} | {
        RULES: apply_qc_rules(site, thresholds)
    }


def _is_implausible(values: Float64Array) -> BoolArray:
    return (values < PLAUSIBLE_RANGE_CELSIUS[0]) | (values > PLAUSIBLE_RANGE_CELSIUS[1])
