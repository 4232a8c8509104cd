import numpy as np
from msgspec.structs import replace

from sinknode.outputs.payloads import encode_clean_payloads
from sinknode.records import Reading
from sinknode_sim.demo.report import DemoReport
from sinknode_sim.demo.scenario import DemoScenario
from sinknode_sim.injection.injected_trace import WARMUP_SLOTS, InjectedTrace
from sinknode_sim.injection.injector import Injection, InjectionResult
from sinknode_sim.site import SiteDataset
from support.outputs import START, make_filled, make_good, make_message, make_replaced, make_slot

FIRST = WARMUP_SLOTS


def make_report():
    """Return the report on one node with a two-slot offset fault and a one-slot event."""
    true_values = np.arange(FIRST + 6.0)[:, None]
    is_faulty = np.isin(true_values, [FIRST, FIRST + 1])
    healthy, reported = (
        SiteDataset(30.0, START, ["a"], {"temperature": grid})
        for grid in (true_values, true_values + 50 * is_faulty)
    )
    injections = [
        Injection("fault", "offset", ["a"], ["temperature"], FIRST, FIRST + 1, 50),
        Injection("event", "bump", ["a"], ["temperature"], FIRST + 5, FIRST + 5, 1),
    ]
    result = InjectionResult(reported, {"temperature": is_faulty}, injections, healthy.grids)
    return DemoReport(DemoScenario("", InjectedTrace([], healthy, result), FIRST))


def make_incident_message(kind, state, severity, incident_id, slot, node="a"):
    return replace(make_message(kind, state, [node], id=incident_id, at=slot), severity=severity)


def test_incident_scores_separate_alerts_from_routine_events():
    report = make_report()
    messages = [
        make_incident_message("event", "open", "warning", "in warm-up", FIRST - 1),
        make_incident_message("fault", "open", "info", "offset", FIRST + 1),
        make_incident_message("fault", "update", "warning", "offset", FIRST + 2),
        make_incident_message("fault", "update", "critical", "offset", FIRST + 3),
        make_incident_message("event", "open", "info", "bump", FIRST + 6),
        make_incident_message("event", "open", "info", "defrost", FIRST + 6, "b"),
        make_incident_message("event", "open", "info", "false alert", FIRST + 6, "c"),
        make_incident_message("event", "update", "warning", "false alert", FIRST + 7, "c"),
        make_incident_message("event", "closed", "info", "defrost", FIRST + 8, "b"),
    ]
    is_new = [report.record_message(message) for message in messages]
    assert is_new == [True, True, True, False, True, True, True, True, False]
    lines = [" ".join(line.split()) for line in report.format_incident_scores()]
    assert lines[0].endswith("fault alert after 1 min offset at a (temperature)")
    assert lines[1].endswith("event routine event after 0.5 min bump at a (temperature)")
    assert lines[2:] == [
        "Injections: 2. Alerted: 1. Only a routine event: 1.",
        "Other or repeated alerts: 1",
        "Other routine events, which alert no one: 1",
    ]


def test_incident_scores_mark_misses_and_wrong_kinds():
    report = make_report()
    report.record_message(make_incident_message("event", "open", "warning", "offset", FIRST + 2))
    lines = list(report.format_incident_scores())
    assert lines[0].endswith("MISTAKEN FOR EVENT")
    assert "MISSED" in lines[1]


def test_value_scores_exclude_warmup_and_unknown_nodes():
    report, replaced, good = make_report(), make_replaced(0, 1), make_good(1)
    cells = [replaced, replaced, good, good, make_filled(FIRST + 3.25), replaced, good]
    for slot, cell in enumerate(cells, FIRST - 1):
        for _, payload in encode_clean_payloads(make_slot(slot, {"a": cell, "unknown": cell})):
            report.record_clean_payload(payload)
    report.record_loss(Reading(START + 30 * (FIRST + 3), "a", {}))
    assert list(report.format_value_scores()) == [
        "Faulty readings taken out: 1 of 2 (50.00%)",
        "Healthy readings altered:  1 of 3 (33.33%)",
        "Lost temperature readings filled: 1, off by 0.25 on average (repeating the last one: 1)",
    ]
