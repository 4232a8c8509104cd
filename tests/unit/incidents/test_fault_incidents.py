import numpy as np
import pytest

from sinknode.incidents.cause_features import FEATURE_NAMES
from support.incidents import build_evidence, create_monitor, get_minute, run_monitor, select_alerts

SLOTS = np.arange(5000)


def detect_messages(is_flagged, flag="is_faulty", reading=-127.0):
    """`is_flagged` is (slots,) or (slots, 2), for two quantities of one node."""
    noise = np.random.default_rng(0).normal(0, 0.05, is_flagged.shape)
    values = np.where(is_flagged, reading, (20 + noise).round(2))
    evidence = build_evidence(values, **{flag: is_flagged})
    series = [("probe", "temperature", "°C"), ("probe", "humidity")][: evidence.raw.shape[1]]
    return [message for message in run_monitor(create_monitor(series), evidence) if message.kind == "fault"]


def select_slots(start, length):
    return (start <= SLOTS) & (start + length > SLOTS)


def test_isolated_spikes_open_no_fault():
    assert detect_messages(SLOTS % 50 == 49) == []


def test_short_burst_is_info_and_has_the_measured_values():
    opened, closed = detect_messages(select_slots(200, 6))
    assert (opened.severity, closed.severity) == ("info", "info")
    assert (get_minute(opened.start), get_minute(opened.time), get_minute(closed.time)) == (200, 204, 246)
    assert (opened.value, opened.baseline, opened.magnitude, opened.unit) == (-127, 20, -147, "°C")
    assert opened.text.startswith("probe: the temperature sensor is faulty (stuck) since 03:20 UTC")
    assert "is over after 6 min" in closed.text
    assert closed.magnitude == -147
    assert 0.5 < closed.confidence <= 1
    assert opened.features is None
    assert tuple(closed.features) == FEATURE_NAMES


def test_lasting_fault_is_raised_to_a_warning():
    messages = detect_messages(select_slots(200, 60))
    states = [(message.state, message.severity) for message in messages]
    assert states == [("open", "info"), ("update", "warning"), ("closed", "warning")]


def test_intermittent_fault_is_one_incident():
    starts = (200, 330, 600, 1100, 1700)
    messages = detect_messages(np.any([select_slots(start, 40) for start in starts], axis=0))
    assert len({message.id for message in messages}) == 1
    assert messages[-1].state == "closed"


def test_recurring_bursts_are_at_most_two_incidents():
    messages = detect_messages((SLOTS % 300 > 293) & (SLOTS < 3000))
    assert len({message.id for message in messages}) == 2
    assert len(select_alerts(messages)) == 1


def test_two_quantities_of_a_node_are_one_fault():
    messages = detect_messages(np.column_stack([select_slots(200, 60), select_slots(230, 60)]))
    assert len({message.id for message in messages}) == 1
    assert messages[-1].quantities == ["humidity", "temperature"]


@pytest.mark.parametrize(("length", "severities"), [(10, set()), (60, {"info"}), (400, {"info", "warning"})])
def test_lasting_suspect_readings_yield_a_message(length, severities):
    messages = detect_messages(select_slots(200, length), "is_suspect", 20.0)
    assert {message.severity for message in messages} == severities
    assert all("may be faulty" in message.text for message in messages[:-1])


def test_fault_from_the_first_reading_has_no_baseline():
    is_faulty = select_slots(0, 30)
    evidence = build_evidence(np.where(is_faulty, 1e300, 20), is_faulty=is_faulty, expected=np.nan * SLOTS)
    opened, *_ = run_monitor(create_monitor([("probe", "temperature")]), evidence)
    assert (opened.value, opened.baseline, opened.magnitude) == (1e300, None, 0)
