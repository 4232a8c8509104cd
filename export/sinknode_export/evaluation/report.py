"""Scores as a table."""

from sinknode_export.evaluation.evaluator import Scores
from sinknode_export.reporting import ResultTable


def label_scores(scores: Scores) -> dict[str, float]:
    return {
        "Original readings altered, %": 100 * scores.healthy.altered,
        "Original readings suspect, %": 100 * scores.healthy.suspect,
        "Alerts per day": scores.healthy.alerts_per_day,
        "Routine events per day": scores.healthy.routine_events_per_day,
        "Injected faults altered, F1": scores.faults.altered_f1,
        "Injected faults altered or suspect, F1": scores.faults.flagged_f1,
        "Single losses, error / hold-last": scores.gaps.single,
        "Outages, error / hold-last": scores.gaps.outage,
        "Truth within the 90% margin": scores.gaps.coverage,
        "Injected events, recall": scores.events.recall,
        "Other events per day among them": scores.events.unmatched_per_day,
        "Injected events, F1": scores.events.f1,
    }


def tabulate_scores(title: str, scores: dict[str, Scores]) -> ResultTable:
    """Return a table with a row per figure and a column per method."""
    return ResultTable.from_columns(title, {name: label_scores(values) for name, values in scores.items()})
