import math

import pytest

from sinknode_export.evaluation.evaluator import EventScores, FaultScores, GapScores, HealthyScores, Scores
from sinknode_export.training.fine_tuning import is_improvement


def make_scores(*, altered=0.01, single=0.8, outage=0.8, fault_f1=0.5, event_f1=0.5):
    return Scores(
        HealthyScores(altered=altered, suspect=0, alerts_per_day=0, routine_events_per_day=0),
        GapScores(single=single, outage=outage, coverage=0.9),
        FaultScores(altered_f1=0.5, flagged_f1=fault_f1),
        EventScores(recall=0.5, unmatched_per_day=0, f1=event_f1),
    )


@pytest.mark.parametrize(
    "change", [{"fault_f1": 0.6}, {"event_f1": 0.6}, {"single": 0.7}, {"outage": 0.7}, {"altered": 0.0099}]
)
def test_is_improvement_counts_each_score_in_its_direction(change):
    assert is_improvement(make_scores(), make_scores(**change))
    assert not is_improvement(make_scores(**change), make_scores())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param({}, False, id="equal scores"),
        pytest.param({"fault_f1": 0.44, "single": 0.7}, False, id="gap error weighs under 0.6"),
        pytest.param({"fault_f1": 0.46, "outage": 0.7}, True, id="gap error weighs over 0.4"),
        pytest.param({"event_f1": 0.489, "altered": 0.009}, False, id="altered weighs under 11"),
        pytest.param({"event_f1": 0.491, "altered": 0.009}, True, id="altered weighs over 9"),
        pytest.param({"fault_f1": 1, "altered": 0.01019}, True, id="altered within tolerance"),
        pytest.param({"fault_f1": 1, "altered": 0.01021}, False, id="altered beyond tolerance"),
        pytest.param({"fault_f1": 0.6, "event_f1": math.nan}, True, id="NaN gain is skipped"),
        pytest.param({"fault_f1": 0.6, "altered": math.nan}, False, id="altered is NaN"),
    ],
)
def test_is_improvement_weighs_gains_and_limits_altered_readings(change, expected):
    assert is_improvement(make_scores(), make_scores(**change)) is expected
