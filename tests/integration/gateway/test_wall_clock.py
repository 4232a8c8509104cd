"""Backlogs and clocks, under the wall clock."""

import time
from datetime import datetime

import pytest

from support.polling import wait_until
from support.site import START, generate_readings, publish_readings
from support.wall_clock_crash_test import run_wall_clock_crash_test

HOUR_SECONDS = 3600.0


def wait_for_status(listener, status):
    wait_until(lambda: listener.get_payloads("sinknode/default/status")[-1:] == [status])


def get_raw_values(listener):
    return {
        (datetime.fromisoformat(payload["time"]).timestamp(), payload["node"]): payload["raw"]
        for payload in listener.get_json_payloads("sinknode/default/clean/#")
    }


@pytest.mark.parametrize("window", [1, 20])
def test_dated_backlog_goes_into_its_own_slots(
    start_mosquitto, connect_client, start_proxy, run_service, set_clock, window
):
    broker = start_mosquitto(f"max_inflight_messages {window}")
    listener, proxy = connect_client(broker, "sinknode/#"), start_proxy(broker)
    readings = list(generate_readings(24, nodes=3, period=HOUR_SECONDS))
    set_clock(START)
    with run_service(proxy, period=HOUR_SECONDS, lag=0, protocol="3.1.1"):
        wait_for_status(listener, b"online")
        proxy.block()
        wait_for_status(listener, b"offline")
        publish_readings(listener, readings)
        set_clock(START + 24.1 * HOUR_SECONDS)
        proxy.unblock()
        expected = {
            (reading.time - reading.time % HOUR_SECONDS, reading.node): reading.values for reading in readings
        }
        wait_until(lambda: expected.keys() <= get_raw_values(listener).keys())
    assert {key: raw for key, raw in get_raw_values(listener).items() if raw} == expected
    assert not listener.get_payloads("sinknode/default/late/#")


def test_clock_steps_cause_no_fills_incidents_or_pause(broker, connect_client, run_service, set_clock):
    listener = connect_client(broker, "sinknode/#")

    def publish_until_output_near(wall_time):
        def publish_and_check():
            listener.publish("sensors/a/t", "1")
            return any(
                abs(slot_time - wall_time) < 600 and raw
                for (slot_time, _), raw in get_raw_values(listener).items()
            )

        wait_until(publish_and_check, interval=0.2)

    wall_times = [START, START + 5 * HOUR_SECONDS, START - 5 * HOUR_SECONDS, START - 9 * HOUR_SECONDS]
    set_clock(START)
    with run_service(broker, period=1.0, lag=0):
        for wall_time in wall_times[:3]:
            set_clock(wall_time)
            publish_until_output_near(wall_time)
    # A gateway without a real-time clock restarts at an earlier wall time.
    set_clock(wall_times[3])
    with run_service(broker, period=1.0, lag=0):
        publish_until_output_near(wall_times[3])
    assert all(
        any(-2 < slot_time - wall_time < 100 for wall_time in wall_times)
        for slot_time, _ in get_raw_values(listener)
    )
    assert not listener.get_payloads("sinknode/default/events")


def test_wrong_device_clock_affects_no_other_node(broker, connect_client, run_service):
    listener = connect_client(broker, "sinknode/#")

    def publish_and_check():
        listener.publish("sensors/future", {"time": "2099-01-01T00:00:00Z", "t": 1})
        listener.publish("sensors/unset", {"time": "1970-01-01T00:00:09Z", "t": 2})
        listener.publish("sensors/right", {"time": time.time(), "t": 3})
        return len({node for _, node in get_raw_values(listener)}) == 3

    start_time = time.time()
    with run_service(broker, period=1.0):
        wait_until(publish_and_check, interval=0.3)
    assert all(start_time - 2 < slot_time < time.time() for slot_time, _ in get_raw_values(listener))


def test_undated_backlog_of_days_is_late_and_each_reading_is_distinct(
    start_mosquitto, connect_client, run_service, set_clock
):
    broker = start_mosquitto()
    listener = connect_client(broker, "sinknode/#")
    set_clock(START)
    with run_service(broker, period=1.0):
        wait_until(lambda: listener.publish("sensors/a/t", "0") or get_raw_values(listener), interval=0.3)
    for index in range(100):
        listener.publish("sensors/a/t", str(1 + index % 2), wait=index == 99)
    set_clock(START + 72 * HOUR_SECONDS)
    with run_service(broker, period=1.0):
        wait_until(
            lambda: (
                listener.publish("sensors/a/t", "0")
                or max(get_raw_values(listener))[0] > START + 72 * HOUR_SECONDS
            ),
            interval=0.3,
        )
    assert {raw["t"] for raw in get_raw_values(listener).values() if raw} == {0}
    late = {
        payload["key"]: payload for payload in listener.get_json_payloads("+/+/late/a") if payload["raw"]["t"]
    }
    assert [payload["raw"]["t"] for payload in late.values()] == [1, 2] * 50
    assert len({payload["time"] for payload in late.values()}) == 100
    assert not listener.get_payloads("sinknode/default/events")


@pytest.mark.usefixtures("start_mosquitto")
def test_undated_readings_survive_kills_a_pause_and_a_broker_restart(tmp_path):
    report = run_wall_clock_crash_test(
        tmp_path, ["kill", "pause", "restart", "kill", "stop"], node_count=3, seed=1
    )
    assert report[2:] == (set(), set(), set(), [])
    assert 0 < report.late_count < report.sent_count
