"""Crashes and disk faults."""

import resource
import sys
import time
from contextlib import closing

import pytest

from sinknode.config import LimitsConfig
from sinknode.gateway import service as service_module
from sinknode.storage.database import DATABASE_NAME, Store, open_store
from sinknode.storage.journal import Journal
from sinknode.storage.recovery_log import RECOVERY_LOG_NAME
from support.agent import DATA_CLOCK_OPTIONS
from support.crash_test import run_crash_test
from support.polling import wait_until
from support.site import (
    compute_expected_outputs,
    generate_readings,
    get_received_outputs,
    has_received_last_outputs,
    publish_readings,
)
from support.soak import run_soak_test
from support.stored_state import create_crashed_database, execute_sql

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit or /proc")


@pytest.mark.usefixtures("start_mosquitto")
@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_kills_and_broker_restarts_lose_and_change_nothing(tmp_path, protocol):
    expected, received, _ = run_crash_test(
        tmp_path,
        reading_count=2500,
        node_count=12,
        kill_count=5,
        restart_count=1,
        protocol=protocol,
        seed=len(protocol),
    )
    assert expected["sinknode/default/events"]
    assert received == expected


@requires_linux
def test_full_disk_leaves_readings_queued_at_the_broker(start_mosquitto, connect_client, start_agent):
    broker, readings = start_mosquitto(), list(generate_readings(60))
    listener = connect_client(broker, "sinknode/#")
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    # The file size limit is large enough for the log, but not for the store.
    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (2048, resource.RLIM_INFINITY))
    publish_readings(listener, readings)
    agent.wait_for_log("cannot write to the store")
    wait_until(lambda: listener.get_payloads("sinknode/default/status")[-1:] == [b"offline"])
    assert not get_received_outputs(listener)

    resource.prlimit(agent.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    expected = compute_expected_outputs(readings)
    wait_until(lambda: has_received_last_outputs(listener, expected))
    assert get_received_outputs(listener) == expected
    assert not list(agent.state_dir.glob("damaged-*"))


def test_second_agent_on_same_state_directory_exits(broker, start_agent):
    first = start_agent(broker)
    second = start_agent(broker, "--state-dir", first.state_dir, wait=False)
    assert second.process.wait(60) == 1
    assert "another agent is already running" in second.read_log()
    assert first.process.poll() is None


@pytest.mark.parametrize(
    "corrupt_database",
    [
        lambda database: execute_sql(database, "DROP TABLE commands"),
        lambda database: database.write_bytes(b""),
    ],
)
def test_corruption_at_run_time_keeps_the_engine_state(
    start_mosquitto, connect_client, start_agent, corrupt_database
):
    broker, readings = start_mosquitto(), list(generate_readings(60))
    listener = connect_client(broker, "sinknode/#")
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
    publish_readings(listener, readings[:100])
    expected = compute_expected_outputs(readings[:100])
    wait_until(lambda: has_received_last_outputs(listener, expected))
    corrupt_database(agent.state_dir / DATABASE_NAME)
    agent.wait_for_log("subscribed to", count=2)
    agent.kill()
    agent.start()
    publish_readings(listener, readings[100:])
    expected = compute_expected_outputs(readings)
    wait_until(lambda: has_received_last_outputs(listener, expected))
    assert get_received_outputs(listener) == expected
    assert len(list(agent.state_dir.glob(f"damaged-*/{DATABASE_NAME}"))) == 1


@requires_linux
def test_store_size_is_bounded(tmp_path):
    readings = generate_readings(30 * 12, nodes=3, period=7200.0)
    days = run_soak_test(
        tmp_path, readings, 30, idle_step_seconds=7200.0, limits=LimitsConfig(history_days=2)
    )
    assert days[-1].output_count > 20
    with closing(Store(tmp_path)) as store:
        times = [
            reading.time
            for entry in Journal(store).iter_entries()
            for reading in getattr(entry, "readings", ())
        ]
        assert 1.5 < (max(times) - min(times)) / 86400 < 2.5
        assert store.query_value("SELECT count(*) FROM outbox") == 0
    assert days[-1].disk_mb < 1.2 * days[19].disk_mb


def test_read_only_database_stops_the_start(start_mosquitto, start_agent):
    broker = start_mosquitto()
    agent = start_agent(broker)
    agent.stop()
    # A write version above 2 makes SQLite open the file read-only, even for root.
    with (agent.state_dir / DATABASE_NAME).open("r+b") as file:
        file.seek(18)
        file.write(b"\x03")
    assert agent.start(wait=False).process.wait(60) == 1
    assert "readonly database" in agent.read_log()
    assert broker.read_log().count("as sinknode-default") == 1


def test_store_that_becomes_read_only_is_logged_and_not_retried_on_the_broker(
    start_mosquitto, connect_client, run_service, caplog, monkeypatch
):
    monkeypatch.setattr(service_module, "STORE_RETRY_SECONDS", 0.05)
    broker = start_mosquitto()
    listener = connect_client(broker, "sinknode/default/status")
    with run_service(broker) as service:
        wait_until(lambda: listener.received)
        service._store.db.execute("PRAGMA query_only = ON")
        broker.restart()
        wait_until(lambda: "cannot write to the store (attempt to write a readonly database)" in caplog.text)
        time.sleep(0.5)
        assert broker.read_log().count("as sinknode-default") <= 1
        service._store.db.execute("PRAGMA query_only = OFF")
        wait_until(lambda: listener.get_payloads("#")[-2:] == [b"offline", b"online"])


def test_qos_0_readings_survive_sigkill_before_their_commit(start_mosquitto, connect_client, start_agent):
    broker = start_mosquitto()
    agent = start_agent(broker)
    connect_client(broker, qos=0).publish("sensors/freezer", {"time": time.time(), "temperature": -18.5})
    wait_until(lambda: b"freezer" in (agent.state_dir / RECOVERY_LOG_NAME).read_bytes())
    agent.kill()
    assert agent.start().stop() == 0
    with open_store(agent.state_dir) as store:
        assert [reading.values for reading in Journal(store).iter_readings(pytest.fail)] == [
            {"temperature": -18.5}
        ]


@pytest.fixture(scope="module")
def database_bytes():
    return create_crashed_database(slot_count=10)


@pytest.mark.parametrize("table", ["notifications", "scope_owners"])
def test_corrupt_table_of_an_output_writer_starts_the_service_with_an_empty_outbox(
    start_mosquitto, run_service, tmp_path, database_bytes, table
):
    broker, database = start_mosquitto(), tmp_path / "state" / DATABASE_NAME
    database.parent.mkdir()
    database.write_bytes(database_bytes)
    execute_sql(database, f"DROP TABLE {table}")
    with run_service(broker, clock="data", period=30.0) as service:
        status = service._get_status()
    assert (status.drops, status.outbox) == ({"damaged store": 1}, 0)
