"""Scores a method on a site as it is, with readings hidden, with faults injected and with events injected."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sinknode.records import IncidentMessage
from sinknode.types import BoolArray
from sinknode_export.evaluation.baselines.kalman import fill_gaps_with_kalman
from sinknode_export.evaluation.baselines.qc_rules import apply_qc_rules, tune_qc_rules
from sinknode_export.evaluation.baselines.zscore import detect_zscore_events, tune_zscore
from sinknode_export.evaluation.metrics import (
    SECONDS_PER_DAY,
    compute_f1,
    compute_mean,
    find_incident_slots,
)
from sinknode_export.evaluation.runner import Method, stack_grids
from sinknode_sim.injection.injector import InjectionResult, inject_anomalies
from sinknode_sim.injection.matching import get_message_slot, match_incidents
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.site import SiteDataset

# These bound the time that an evaluation takes.
MAX_SCORED_SLOTS, MAX_WARMUP_SLOTS, MAX_NODE_COUNT = 3000, 1000, 64
SINGLE_LOSS_FRACTION = 0.1
CELLS_PER_FAULT, SLOTS_PER_EVENT = 1500, 120


@dataclass(frozen=True)
class HealthyScores:
    """`altered` and `suspect` are fractions of the readings."""

    altered: float
    suspect: float
    alerts_per_day: float
    routine_events_per_day: float


@dataclass(frozen=True)
class GapScores:
    """Mean absolute errors as fractions of hold-last's: the geometric mean over the quantities."""

    single: float
    outage: float
    coverage: float
    """The fraction of hidden readings within the margin."""


@dataclass(frozen=True)
class FaultScores:
    """F1 by reading. A reading is flagged if it is altered or suspect."""

    altered_f1: float
    flagged_f1: float


@dataclass(frozen=True)
class EventScores:
    """Incidents of any severity count."""

    recall: float
    unmatched_per_day: float
    f1: float


@dataclass(frozen=True)
class Scores:
    healthy: HealthyScores
    gaps: GapScores
    faults: FaultScores
    events: EventScores


class Evaluator:
    """Scores the slots of `site` from `first_slot` on. Earlier slots only warm a method up."""

    def __init__(self, site: SiteDataset, first_slot: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        first_slot = max(first_slot, site.slot_count - MAX_SCORED_SLOTS)
        self._warmup_slots = min(first_slot, MAX_WARMUP_SLOTS)
        site = site.slice_slots(first_slot - self._warmup_slots)
        self.site = site = site.select_nodes(sorted(site.rank_nodes_by_reading_count()[:MAX_NODE_COUNT]))
        self._observed = stack_grids(site.grids)
        self._is_scored: BoolArray = np.isfinite(self._observed)
        self._is_scored[: self._warmup_slots] = False
        self._is_outage = self._sample_outages(rng)
        self._is_single_loss = (rng.random(self._is_outage.shape) < SINGLE_LOSS_FRACTION) & ~self._is_outage
        inject = partial(inject_anomalies, site, rng, warmup_slots=self._warmup_slots)
        scored_slots = site.slot_count - self._warmup_slots
        self._faults = inject(fault_count=max(len(site.nodes) * scored_slots // CELLS_PER_FAULT, 5))
        self._is_faulty = stack_grids(self._faults.faulty) & self._is_scored
        self._events = inject(event_count=max(scored_slots // SLOTS_PER_EVENT, 2))

    def score(self, method: Method) -> Scores:
        return Scores(
            self.score_healthy(method),
            self.score_gaps(method),
            self.score_faults(method),
            self.score_events(method),
        )

    def score_baselines(self) -> Scores:
        """Score the Kalman smoother, and the rules and the z-score tuned on the scored injections."""
        thresholds = tune_qc_rules(self._faults.site, self._compute_fault_f1)
        settings = tune_zscore(self._events.site, lambda messages: self._score_messages(messages).f1)
        rules, zscore = (
            partial(apply_qc_rules, thresholds=thresholds),
            partial(detect_zscore_events, settings=settings),
        )
        return Scores(
            self.score_healthy(lambda site: replace(rules(site), messages=zscore(site).messages)),
            self.score_gaps(fill_gaps_with_kalman),
            self.score_faults(rules),
            self.score_events(zscore),
        )

    def score_healthy(self, method: Method) -> HealthyScores:
        output = method(self.site)
        incidents = find_incident_slots(output.messages, self.site, self._warmup_slots)
        day_count = _count_days(self.site, self._warmup_slots)
        return HealthyScores(
            compute_mean(output.altered[self._is_scored]),
            compute_mean(output.suspect[self._is_scored]),
            len(incidents.alerts) / day_count,
            len(incidents.routine_events) / day_count,
        )

    def score_faults(self, method: Method) -> FaultScores:
        output = method(self._faults.site)
        return FaultScores(self._compute_fault_f1(output.altered), self._compute_fault_f1(output.flagged))

    def score_events(self, method: Method) -> EventScores:
        return self._score_messages(method(self._events.site).messages)

    def score_gaps(self, method: Method) -> GapScores:
        is_hidden = self._is_single_loss | self._is_outage
        grids = {name: np.where(is_hidden[:, 0], np.nan, grid) for name, grid in self.site.grids.items()}
        output = method(replace(self.site, grids=grids))
        # Where a method gives no estimate, its consumer keeps the last value.
        value = forward_fill(output.value.reshape(self.site.slot_count, -1)).reshape(self._observed.shape)
        hold_last = stack_grids({name: forward_fill(grid) for name, grid in grids.items()})
        errors = np.nan_to_num(np.abs([value, hold_last] - self._observed))

        def compute_error_ratio(mask: BoolArray) -> float:
            totals = (errors * (mask & self._is_scored)).sum(axis=(1, 3))
            method_totals, hold_last_totals = totals[:, (totals > 0).all(axis=0)]
            return float(np.exp(compute_mean(np.log(method_totals / hold_last_totals))))

        has_margin = is_hidden & self._is_scored & ~np.isnan(output.margin)
        coverage = compute_mean((errors[0] <= output.margin)[has_margin])
        return GapScores(
            compute_error_ratio(self._is_single_loss), compute_error_ratio(self._is_outage), coverage
        )

    def _sample_outages(self, rng: np.random.Generator) -> BoolArray:
        """Return a (slots, 1, nodes) mask of outages of up to 4 hours that cover a tenth of the cells."""
        slot_count, node_count = self.site.slot_count, len(self.site.nodes)
        is_outage = np.zeros((slot_count, 1, node_count), bool)
        max_length = int(np.clip(4 * 3600 / self.site.period, 24, 200))
        for _ in range(max(node_count * (slot_count - self._warmup_slots) // (6 * max_length), 1)):
            start = rng.integers(self._warmup_slots, slot_count)
            is_outage[
                start : start + rng.integers(max_length // 8, max_length), 0, rng.integers(node_count)
            ] = True
        return is_outage

    def _compute_fault_f1(self, flagged: BoolArray) -> float:
        return compute_f1(flagged & self._is_scored, self._is_faulty)

    def _score_messages(self, messages: list[IncidentMessage]) -> EventScores:
        return score_event_messages(messages, self._events, self._warmup_slots)


def score_event_messages(
    messages: list[IncidentMessage], injected: InjectionResult, first_slot: int
) -> EventScores:
    """Match `messages` to the injected events. Unmatched incidents count from `first_slot` on."""
    site = injected.site
    result = match_incidents(injected.injections, messages, site)
    matches = [match for match in result.matches if match.injection.kind == "event"]
    detected_count = sum(match.is_detected for match in matches)
    unmatched_count = sum(
        message.kind == "event" and get_message_slot(message, site) >= first_slot
        for message in result.unmatched_messages
    )
    return EventScores(
        detected_count / max(len(matches), 1),
        unmatched_count / _count_days(site, first_slot),
        2 * detected_count / max(detected_count + unmatched_count + len(matches), 1),
    )


def _count_days(site: SiteDataset, first_slot: int) -> float:
    return (site.slot_count - first_slot) * site.period / SECONDS_PER_DAY
