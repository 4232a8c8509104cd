"""Downtime, backlogs and redeliveries on a simulated wall clock, without a broker."""

import json
import time
from contextlib import closing

import pytest

from sinknode.config import Config
from sinknode.gateway.consumer import MessageConsumer
from sinknode.mqtt.polled_client import ReceivedMessage
from sinknode.storage.database import Store
from sinknode.storage.scope_store import ScopeStore
from sinknode.telemetry import Telemetry
from sinknode.times import format_iso_time
from support.site import START, generate_readings, to_mqtt
from support.stored_state import drain_outbox, open_durable_engine


class SimulatedAgent:
    """Drives a consumer and a durable engine as the service does."""

    def __init__(self, directory, monkeypatch, config):
        self._directory, self._config = directory, config
        self.now, self.telemetry, self.payloads = START, Telemetry(), {}
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "time", lambda: self.now)
        directory.mkdir()
        self._open_store()
        self.consumer.end_backlog(self.now)

    def _open_store(self):
        self._store = Store(self._directory)
        self.durable_engine = open_durable_engine(self._store, self._config, self.telemetry)
        self.consumer = MessageConsumer(
            self._config, self.durable_engine, self.telemetry, ScopeStore().registry
        )

    def close(self):
        self.durable_engine.close()
        self._store.close()

    def crash(self, downtime_seconds):
        """Restart and connect. The messages that follow are a backlog, until `end_backlog`."""
        self.durable_engine.log_pending_entries()
        self.close()
        self.now += downtime_seconds
        self._open_store()
        self.consumer.start_backlog(self.now, is_queued=True)

    def end_backlog(self):
        self.consumer.end_backlog(self.now)

    def deliver(self, topic, payload, **flags):
        payload = payload if isinstance(payload, str) else json.dumps(payload)
        self.consumer.consume_message(
            topic, ReceivedMessage(topic.encode(), payload.encode(), 1, **flags), self.now
        )
        self.consumer.flush_readings()

    def advance(self, seconds):
        self.now += seconds
        self.consumer.update_clock(self.now)
        self.consumer.close_slots(self.now)
        self.durable_engine.commit(0)
        for topic, payload in drain_outbox(self.durable_engine.outbox):
            self.payloads.setdefault(topic.removeprefix("sinknode/default/"), {})[payload] = None

    def get_payloads(self, topic):
        return [json.loads(payload) for payload in self.payloads.get(topic, ())]

    def get_raw_values(self, topic):
        return [value for payload in self.get_payloads(topic) for value in payload["raw"].values()]

    def send_readings(self, count, topic="sensors/a/t", get_payload=lambda: "0"):
        for _ in range(count):
            self.deliver(topic, get_payload())
            self.advance(10)


@pytest.fixture
def create_agent(tmp_path, monkeypatch, cleanup):
    def start_agent(name="agent", period=10.0, **options):
        config = Config(period=period, **options)
        return cleanup.enter_context(closing(SimulatedAgent(tmp_path / name, monkeypatch, config)))

    return start_agent


def test_dated_backlog_after_a_crash_gives_the_outputs_of_an_uninterrupted_run(create_agent):
    def run_agent(name, offline_times):
        agent, backlog = create_agent(name, period=30.0), []
        for reading in generate_readings(200):
            if offline_times[0] <= reading.time - START < offline_times[1]:
                backlog.append(reading)
                continue
            if backlog:
                agent.crash(reading.time - agent.now)
                while backlog:
                    agent.deliver(*to_mqtt(backlog.pop(0)))
                agent.end_backlog()
            agent.advance(reading.time - agent.now)
            agent.deliver(*to_mqtt(reading))
        return agent.payloads

    expected = run_agent("a", (0, 0))
    assert expected["events"]
    assert run_agent("b", (30 * 40, 30 * 90)) == expected


@pytest.mark.parametrize(("downtime_seconds", "is_current"), [(8, True), (12, False), (3 * 86400, False)])
def test_newest_undated_reading_is_current_only_if_the_downtime_was_within_a_period(
    create_agent, downtime_seconds, is_current
):
    agent = create_agent()
    agent.send_readings(5)
    agent.crash(downtime_seconds)
    for value in "1123":
        agent.deliver("sensors/a/t", value)
    agent.end_backlog()
    agent.advance(60)
    assert agent.get_raw_values("late/a") == [1, 1, 2] + [3] * (not is_current)
    assert (3 in agent.get_raw_values("clean/a")) == is_current
    assert len({payload["time"] for payload in agent.get_payloads("late/a")}) == 4 - is_current


def test_newest_queued_reading_of_an_on_change_source_is_current_unless_its_node_went_offline(create_agent):
    agent = create_agent(period=None, sources=["zigbee2mqtt"])
    for node in "ab":
        agent.send_readings(20, f"zigbee2mqtt/{node}", lambda: {"temperature": agent.now - START})
    agent.crash(900)
    for node in "ab":
        agent.deliver(f"zigbee2mqtt/{node}", {"temperature": -18})
    agent.deliver("zigbee2mqtt/b/availability", {"state": "offline"})
    agent.end_backlog()
    agent.advance(300)
    assert (agent.get_raw_values("clean/a")[-1], agent.get_raw_values("late/b")) == (-18, [-18])
    assert [message["nodes"] for message in agent.get_payloads("alerts") if message["kind"] == "silent"] == [
        ["b"]
    ]


def test_offline_notice_survives_a_crash(create_agent):
    agent = create_agent(period=None, sources=["zigbee2mqtt"])
    agent.send_readings(20, "zigbee2mqtt/a", lambda: {"temperature": agent.now - START})
    agent.deliver("zigbee2mqtt/a/availability", {"state": "offline"})
    agent.advance(1)
    agent.crash(1)
    agent.end_backlog()
    agent.advance(300)
    assert [message.kind for message in agent.durable_engine.state.engine.get_open_incidents()] == ["silent"]


def test_downtime_is_not_silence_but_a_dead_node_is_still_reported(create_agent):
    agent = create_agent()
    for _ in range(30):
        agent.deliver("sensors/dead/t", "0")
        agent.send_readings(1)
    agent.crash(3600)
    agent.end_backlog()
    agent.send_readings(30)
    assert [(message["state"], message["nodes"]) for message in agent.get_payloads("events")] == [
        ("open", ["dead"])
    ]


def test_slow_clock_keeps_its_offset_across_downtime(create_agent):
    agent = create_agent()

    def get_payload(time_now=None):
        true_time = time_now or agent.now
        return {"time": true_time - 200, "t": true_time - START}

    agent.advance(5)
    agent.send_readings(30, "sensors/a", get_payload)
    crash_time = agent.now
    agent.crash(300)
    for offset in range(0, 300, 10):
        agent.deliver("sensors/a", get_payload(crash_time + offset))
    agent.end_backlog()
    agent.send_readings(10, "sensors/a", get_payload)
    values = {payload["time"]: payload["raw"].get("t") for payload in agent.get_payloads("clean/a")}
    assert [values[format_iso_time(START + offset)] for offset in range(200, 650, 10)] == list(
        range(205, 655, 10)
    )


@pytest.mark.parametrize("clock_offset", [0, -200, 100])
def test_retained_copy_of_a_received_reading_is_not_output_again(create_agent, clock_offset):
    agent = create_agent()
    agent.send_readings(20, "sensors/a", lambda: {"time": agent.now + clock_offset, "t": 0})
    last_message = {"time": agent.now + clock_offset, "t": 7}
    agent.deliver("sensors/a", last_message)
    # Enough other readings to displace it from the engine's duplicate filter.
    for part in range(10):
        agent.deliver(
            "sensors/b", [{"time": agent.now - (part + index / 1000) / 10, "t": 1} for index in range(999)]
        )
    agent.advance(120)
    agent.crash(5)
    agent.deliver("sensors/a", last_message, is_retained=True)
    agent.end_backlog()
    agent.advance(60)
    assert (agent.get_raw_values("clean/a") + agent.get_raw_values("late/a")).count(7) == 1


def test_new_retained_readings_of_one_node_do_not_hide_each_other(create_agent):
    agent = create_agent()
    agent.send_readings(5, "sensors/a", lambda: {"time": agent.now, "t": 0, "h": 0})
    agent.crash(30)
    agent.deliver("sensors/a/x", {"time": agent.now - 1, "t": 1}, is_retained=True)
    agent.deliver("sensors/a/y", {"time": agent.now - 2, "h": 2}, is_retained=True)
    agent.end_backlog()
    agent.advance(60)
    assert sorted(filter(None, agent.get_raw_values("clean/a"))) == [1, 2]


@pytest.mark.parametrize("is_committed", [False, True])
def test_undated_redelivery_counts_once_and_keeps_its_arrival_time(create_agent, is_committed):
    agent = create_agent()
    agent.send_readings(5)
    agent.deliver("sensors/a/t", "1", packet_id=7)
    if is_committed:
        agent.durable_engine.commit(0, with_snapshot=True)
    agent.crash(100)
    agent.deliver("sensors/a/t", "1", packet_id=7, is_redelivery=True)
    agent.deliver("sensors/a/t", "1", packet_id=8, is_redelivery=True)
    agent.end_backlog()
    agent.advance(60)
    [payload] = [payload for payload in agent.get_payloads("clean/a") if payload["raw"] == {"t": 1}]
    assert (payload["time"], agent.get_raw_values("late/a")) == (format_iso_time(START + 50), [1])


def test_keys_differ_when_a_clock_step_repeats_slot_times(create_agent):
    agent = create_agent()
    agent.send_readings(8)
    agent.now -= 80
    agent.advance(0)
    agent.send_readings(8)
    payloads = agent.get_payloads("clean/a")
    assert (
        len({payload["time"] for payload in payloads}) < len({payload["key"] for payload in payloads}) == 14
    )


def test_failing_tick_is_counted_and_not_retried_at_once(create_agent, monkeypatch):
    agent = create_agent()
    agent.send_readings(3)
    monkeypatch.setattr(agent.durable_engine.state.engine, "tick", lambda now: 1 / 0)
    assert agent.consumer.close_slots(START + 3600) > 0
    assert agent.telemetry.drops == {"internal error": 1}


def test_node_that_reports_only_during_downtimes_is_not_silent(create_agent):
    agent = create_agent()
    agent.send_readings(30)
    for _ in range(15):
        agent.crash(30)
        agent.deliver("sensors/a/t", "1")
        agent.end_backlog()
        agent.advance(15)
    assert len(agent.get_payloads("late/a")) == 15
    assert not agent.get_payloads("events")
