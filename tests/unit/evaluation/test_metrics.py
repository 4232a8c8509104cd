from dataclasses import replace

import numpy as np
import pytest

from sinknode.records import IncidentMessage
from sinknode.times import to_datetime
from sinknode_export.evaluation.evaluator import Evaluator
from sinknode_export.evaluation.metrics import compute_composite_score, find_incident_slots
from sinknode_export.evaluation.runner import MethodOutput
from support.synthetic_lab import generate_lab_site


@pytest.fixture(scope="module")
def site():
    return generate_lab_site(np.random.default_rng(0), 600, 4)


def test_composite_score_counts_spans_for_recall_and_readings_for_precision():
    flagged = np.zeros((100, 1, 2), bool)
    flagged[[10, 11, 12], 0, 0] = flagged[70, 0, 1] = True
    score = compute_composite_score(flagged, [(slice(0, 50), 0, 0), (slice(70, 71), 0, 0)])
    assert score == pytest.approx((0.6, 0.5, 0.75))
    assert compute_composite_score(flagged & False, [(slice(0, 50), 0, 0)]) == (0, 0, 0)


def test_find_incident_slots_counts_each_incident_once_at_its_first_alert(site):
    def make_message(incident_id, slot, state, severity):
        time = to_datetime(site.get_slot_time(slot + 1))
        return IncidentMessage(incident_id, "event", state, time, time, [], [], 0, "", severity)

    messages = [
        make_message("early", 1, "open", "warning"),
        make_message("raised", 10, "open", "info"),
        make_message("routine", 12, "open", "info"),
        make_message("raised", 15, "update", "warning"),
        make_message("early", 16, "closed", "warning"),
        make_message("raised", 20, "closed", "critical"),
        make_message("routine", 21, "closed", "info"),
    ]
    assert find_incident_slots(messages, site, first_slot=5) == ([15], [12])


def test_evaluator_scores_identity_method_as_hold_last_with_no_detections(site):
    scores = Evaluator(site, 200, seed=0).score(MethodOutput.from_site)
    assert (scores.gaps.single, scores.gaps.outage) == (1, 1)
    assert (scores.healthy.altered, scores.faults.flagged_f1, scores.events.recall) == (0, 0, 0)


def test_evaluator_reports_suspect_readings_apart_from_altered_ones(site):
    def mark_all_suspect(site):
        output = MethodOutput.from_site(site)
        return replace(output, suspect=~output.suspect)

    scores = Evaluator(site, 200, seed=0).score(mark_all_suspect)
    assert (scores.healthy.altered, scores.healthy.suspect) == (0, 1)
    assert scores.faults.altered_f1 == 0 < scores.faults.flagged_f1
