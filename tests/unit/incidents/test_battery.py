import numpy as np
import pytest

from support.incidents import build_evidence, create_monitor, run_monitor

DAY_SLOTS = 144


def detect_messages(levels, quantity, unit=None):
    """Each level lasts a day."""
    values = np.repeat(levels, DAY_SLOTS)
    return run_monitor(create_monitor([("door", quantity, unit)], 600), build_evidence(values))


@pytest.mark.parametrize(
    ("quantity", "unit", "levels"),
    [
        ("battery", None, [100, 60, 30, 9, 12, 7, 100]),
        ("battery", "%", [12, 9, 12, 7, 100]),
        ("BatteryLevel", None, [90, 9, 7, 100]),
        ("battery", None, [12.8, 12.4, 10.5, 10.1, 12.8]),
        ("device.battery_voltage", "V", [3.0, 2.9, 2.5, 2.4, 3.0]),
        ("voltage", None, [3000, 2900, 2500, 2400, 3000]),
        ("BatV", None, [3.6, 3.5, 3.0, 2.9, 3.6]),
    ],
)
def test_battery_that_runs_out_is_one_alert_until_it_is_replaced(quantity, unit, levels):
    opened, closed = detect_messages(levels, quantity, unit)
    assert (opened.severity, closed.state) == ("warning", "closed")
    assert opened.text.startswith("door: the battery is running out")
    assert opened.value == next(level for level in levels if level == 9 or 2.5 / 3 >= level / levels[0] > 0.8)
    assert closed.magnitude == pytest.approx(min(levels) - levels[0])


@pytest.mark.parametrize(
    ("quantity", "levels"),
    [
        ("battery", [100] * 6 + [99, 98, 60, 100]),
        ("battery_voltage", [3.0, 3.01] * 3 + [2.8, 3.2]),
        ("voltage", [230, 231] * 3 + [180, 230]),
        ("pv_voltage", [18, 18.1] * 3 + [2, 18]),
        ("battery_current", [2, 2.1] * 3 + [0.1, 2]),
    ],
)
def test_other_changes_of_a_supply_are_no_alert(quantity, levels):
    assert detect_messages(levels, quantity) == []


def test_short_dip_is_no_alert():
    values = np.full(3 * DAY_SLOTS, 80)
    values[200:210] = 0
    assert run_monitor(create_monitor([("door", "battery")], 600), build_evidence(values)) == []


def test_battery_that_always_reads_zero_is_no_alert():
    assert detect_messages([0, 0], "battery", "%") == []


def test_fault_of_a_supply_series_stays_info():
    evidence = build_evidence(np.full(100, 3.0), is_faulty=np.ones(100, bool))
    messages = run_monitor(create_monitor([("door", "voltage")], 600), evidence)
    assert {(message.kind, message.severity) for message in messages} == {("fault", "info")}
