"""Scores on local warmings and coolings of a known size, injected into Intel Lab's temperatures."""

from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path

import numpy as np

from sinknode_export.datasets.public import load_held_out_site
from sinknode_export.evaluation.baselines.zscore import detect_zscore_events, tune_zscore
from sinknode_export.evaluation.evaluator import MAX_WARMUP_SLOTS, SLOTS_PER_EVENT, score_event_messages
from sinknode_export.evaluation.runner import Method
from sinknode_export.reporting import Cell, ResultTable
from sinknode_sim.injection.injector import InjectionResult, Injector
from sinknode_sim.site import SiteDataset

PEAK_RANGES_CELSIUS = ((1.5, 4.0), (0.5, 1.5))
DURATION_RANGE_SLOTS = (20, 60)


def score_local_events(data_directory: Path, methods: Mapping[str, Method], seed: int) -> ResultTable:
    site, first_slot = load_held_out_site(data_directory, "lab")
    warmup_slots = min(first_slot, MAX_WARMUP_SLOTS)
    site = site.select_quantities("temperature").slice_slots(first_slot - warmup_slots)
    rng, rows = np.random.default_rng(seed), []
    for peak_range in PEAK_RANGES_CELSIUS:
        rows += _score_peak_range(
            _inject_events(site, warmup_slots, peak_range, rng), warmup_slots, methods, peak_range
        )
    header = ["peak, °C", "events", "method", "recall", "other events per day", "F1"]
    return ResultTable("Local events injected into Intel Lab's temperatures", header, rows)


def _score_peak_range(
    injected: InjectionResult, first_slot: int, methods: Mapping[str, Method], peak_range: tuple[float, float]
) -> list[list[Cell]]:
    site = injected.site
    settings = tune_zscore(site, lambda messages: score_event_messages(messages, injected, first_slot).f1)
    outputs = {name: method(site) for name, method in methods.items()}
    outputs["tuned z-score"] = detect_zscore_events(site, settings)
    return [
        [
            "{:g} to {:g}".format(*peak_range),
            len(injected.injections),
            name,
            *astuple(score_event_messages(output.messages, injected, first_slot)),
        ]
        for name, output in outputs.items()
    ]


def _inject_events(
    site: SiteDataset, warmup_slots: int, peak_range: tuple[float, float], rng: np.random.Generator
) -> InjectionResult:
    injector = Injector(site, rng, warmup_slots)
    for _ in range(max((site.slot_count - warmup_slots) // SLOTS_PER_EVENT, 1)):
        strength = rng.uniform(*peak_range) / injector.scales["temperature"].local_variation
        injector.add_event("bump", int(rng.integers(*DURATION_RANGE_SLOTS)), strength, is_single_node=False)
    return injector.build_result()
