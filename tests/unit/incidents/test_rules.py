"""Limit alarms and suppressions."""

import msgspec
import numpy as np
import pytest

from sinknode.incidents.rules import AlertRules, LimitRule, SuppressionRule
from support.incidents import START_TIME, build_evidence, create_monitor, get_minute, run_monitor

LIMIT = LimitRule(node="Freezer*", quantity="temperature", above=-12, duration="30m")


def make_values(*spans):
    """Each span is (start, stop, value)."""
    values = np.full(400, -20.0)
    for start, stop, value in spans:
        values[start:stop] = value
    return values


def detect_messages(values, limit=LIMIT, node="freezer2", suppressions=(), timezone=None, **overrides):
    rules = AlertRules(limits=(limit,), suppressions=suppressions, timezone=timezone)
    monitor = create_monitor([(node, "temperature", "°C")], rules=rules)
    messages = run_monitor(monitor, build_evidence(values, **overrides))
    return [message for message in messages if message.kind == "limit"]


def test_limit_opens_after_its_duration_and_closes_with_the_peak():
    opened, closed = detect_messages(make_values((100, 200, -11.5), (150, 151, -3)), timezone="Europe/Oslo")
    assert (get_minute(opened.start), get_minute(opened.time), get_minute(closed.time)) == (100, 131, 215)
    assert (opened.severity, opened.value, opened.baseline, opened.magnitude) == ("warning", -11.5, -12, 0.5)
    assert opened.text == "freezer2: temperature is -11.5 °C, above the limit of -12 °C since 02:40"
    assert (closed.id, closed.state, closed.magnitude) == (opened.id, "closed", 9)
    assert closed.text.endswith("the alarm is over after 100 min; its peak was -3 °C")


def test_short_violation_and_other_node_open_nothing():
    assert detect_messages(make_values((100, 125, 0), (126, 150, 0))) == []
    assert detect_messages(make_values((100, 200, 0)), node="fridge") == []


def test_faulty_readings_and_gaps_hide_no_violation():
    values = make_values((100, 200, 5), (110, 111, -127), (115, 125, np.nan))
    assert get_minute(detect_messages(values, is_faulty=np.abs(values + 20) > 1)[0].time) == 131


def test_value_near_the_limit_does_not_flap():
    values = make_values((100, 300, -11.9))
    values[140:300:5] = -12.1
    assert [message.state for message in detect_messages(values)] == ["open", "closed"]


def test_both_bounds_without_a_duration_open_at_once():
    limit = LimitRule(quantity="temp*", below=-25, above=-15, severity="critical")
    messages = detect_messages(make_values((100, 101, -30), (200, 201, -10)), limit)
    openings = [message for message in messages if message.state == "open"]
    assert [(get_minute(message.time), message.magnitude) for message in openings] == [(101, -5), (201, 5)]
    assert {message.severity for message in messages} == {"critical"}


def test_two_limits_that_open_together_have_different_ids():
    rules = AlertRules(limits=tuple(LimitRule(quantity="t", above=bound) for bound in (1, 2)))
    messages = run_monitor(create_monitor([("a", "t")], rules=rules), build_evidence([0, 5]))
    assert len({message.id for message in messages}) == 2


def test_removed_rule_closes_its_incident():
    evidence = build_evidence(make_values((100, 400, 0)))
    monitor = create_monitor([("freezer2", "temperature")], rules=AlertRules(limits=(LIMIT,)))
    [opened] = [message for message in run_monitor(monitor, evidence, 0, 200) if message.kind == "limit"]
    restored = create_monitor([])
    restored.restore(monitor.get_state())
    [closed] = [message for message in run_monitor(restored, evidence, 200) if message.kind == "limit"]
    assert (closed.id, closed.state, closed.severity) == (opened.id, "closed", "warning")


@pytest.mark.parametrize(
    ("conditions", "expected_severity"),
    [
        ({"node": "freezer?"}, "info"),
        ({"node": ("oven", "fridge")}, "warning"),
        ({"quantity": "temperature", "kind": "limit"}, "info"),
        ({"quantity": "temperature", "kind": ("event", "fault")}, "warning"),
        ({"min_magnitude": 12.5}, "info"),
        ({"min_magnitude": 12}, "warning"),
        ({"hours": "22:00-06:00"}, "info"),
        ({"hours": "06:00-24:00"}, "warning"),
    ],
)
def test_suppression_applies_when_all_its_conditions_hold(conditions, expected_severity):
    messages = detect_messages(make_values((100, 200, 0)), suppressions=(SuppressionRule(**conditions),))
    assert [message.severity for message in messages] == [expected_severity] * 2


def test_incident_that_outlasts_its_suppression_becomes_an_alert():
    suppressions = (SuppressionRule(hours="03:00-04:00"),)
    opened, raised, closed = detect_messages(
        make_values((100, 300, 0)), suppressions=suppressions, timezone="CET"
    )
    assert [message.severity for message in (opened, raised, closed)] == ["info", "warning", "warning"]
    assert get_minute(raised.time) == 180


def test_alert_that_closes_during_a_suppression_keeps_its_severity():
    messages = detect_messages(
        make_values((100, 200, 0)), suppressions=(SuppressionRule(hours="03:00-04:00"),)
    )
    assert [message.severity for message in messages] == ["warning", "warning"]


def test_suppression_must_cover_every_series():
    rules = AlertRules(suppressions=(SuppressionRule(node="a[1]"), SuppressionRule(node="b")))
    assert rules.is_suppressed("event", [("a[1]", "t"), ("b", "t")], 1, START_TIME)
    assert not rules.is_suppressed("event", [("b", "t"), ("c", "t")], 1, START_TIME)


def test_format_time_adds_the_date_of_an_earlier_day():
    rules = AlertRules(timezone="America/New_York")
    assert rules.format_time(START_TIME, START_TIME + 3600) == "19:00"
    assert rules.format_time(START_TIME, START_TIME + 86400) == "2027-01-14 19:00"


def test_rules_are_equal_after_encoding_and_decoding():
    rules = AlertRules(timezone="CET", limits=(LIMIT,), suppressions=(SuppressionRule(node=("a", "b")),))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(rules), type=AlertRules) == rules
