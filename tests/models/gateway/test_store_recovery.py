"""Stores that are old, corrupt or of a later format."""

import itertools
from contextlib import closing

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.errors import InputError
from sinknode.records import CleanSlot, Quality, Reading
from sinknode.storage.database import DATABASE_NAME, FORMAT_VERSION, Store
from sinknode.storage.journal import Journal, ReadingsReceived
from sinknode.storage.recovery_log import RECOVERY_LOG_NAME
from sinknode.telemetry import Telemetry
from support.site import START, generate_readings
from support.stored_state import (
    NODE_COUNT,
    SLOT_COUNT,
    create_crashed_database,
    execute_sql,
    extract_store,
    open_durable_engine,
)

UNCOMMITTED_READING = Reading(START + 601, "n0", {"temperature": 20.5})


@pytest.fixture(scope="module")
def database_bytes():
    return create_crashed_database()


@pytest.fixture
def database_path(tmp_path, database_bytes):
    database = tmp_path / DATABASE_NAME
    database.write_bytes(database_bytes)
    return database


def test_crashed_format_1_store_is_migrated(tmp_path):
    extract_store("format-1", tmp_path)
    with closing(Store(tmp_path)) as store:
        durable_engine = open_durable_engine(store)
        assert not list(tmp_path.glob("damaged-*"))
        assert store.read_format_version() == FORMAT_VERSION
        assert ["n0"] in [
            output.nodes
            for output in durable_engine.state.engine.get_open_incidents()
            if output.kind == "silent"
        ]
        assert durable_engine.outbox.message_count > 300
        stored_count = len(list(generate_readings(SLOT_COUNT, NODE_COUNT)))
        durable_engine.apply_entry(
            ReadingsReceived(list(generate_readings(SLOT_COUNT + 5, NODE_COUNT))[stored_count:])
        )
        qualities = {
            quality
            for output in durable_engine.commit(0)
            if isinstance(output, CleanSlot)
            for quality in output.quality
        }
    assert Quality.GOOD in qualities
    assert Quality.UNCHECKED not in qualities


@pytest.mark.parametrize(
    "corrupt_database",
    [
        lambda database: database.write_bytes(b"not a database" * 100),
        lambda database: database.write_bytes(database.read_bytes()[:5000]),
        lambda database: execute_sql(database, "UPDATE snapshot SET engine = substr(engine, 1, 500)"),
        lambda database: execute_sql(database, "UPDATE journal SET entries = zeroblob(50)"),
        lambda database: execute_sql(database, "DROP TABLE outbox"),
    ],
)
def test_corrupt_store_is_quarantined_unchanged(database_path, corrupt_database):
    corrupt_database(database_path)
    corrupt_bytes = database_path.read_bytes()
    with closing(Store(database_path.parent)) as store:
        durable_engine = open_durable_engine(store)
        durable_engine.apply_entry(ReadingsReceived(list(generate_readings(10))))
        assert durable_engine.commit(0)
    [quarantined] = database_path.parent.glob(f"damaged-*/{DATABASE_NAME}")
    assert quarantined.read_bytes() == corrupt_bytes


def test_later_format_is_rejected_and_not_quarantined(database_path):
    execute_sql(database_path, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with closing(Store(database_path.parent)) as store, pytest.raises(InputError, match="later sinknode"):
        open_durable_engine(store)
    assert not list(database_path.parent.glob("damaged-*"))


@pytest.fixture
def crashed_directory(tmp_path):
    """The state directory after SIGKILL, with 20 commits of one slot each, all of them still in the WAL."""
    (running := tmp_path / "running").mkdir()
    with closing(Store(running)) as store, closing(open_durable_engine(store)) as durable_engine:
        for readings in itertools.batched(generate_readings(20), 5, strict=False):
            durable_engine.apply_entry(ReadingsReceived(list(readings)))
            durable_engine.commit(0)
        durable_engine.apply_entry(ReadingsReceived([UNCOMMITTED_READING]))
        durable_engine.log_pending_entries()
        return running.copy(tmp_path / "crashed")


def recover_readings(directory):
    telemetry = Telemetry()
    with closing(Store(directory)) as store, closing(open_durable_engine(store, None, telemetry)) as engine:
        engine.commit(0)
        return list(Journal(store).iter_readings(pytest.fail)), telemetry.drops


def test_uncommitted_entries_survive_a_crash_once(crashed_directory):
    stale_log = (crashed_directory / RECOVERY_LOG_NAME).read_bytes()
    expected = [*generate_readings(20), UNCOMMITTED_READING], {}
    assert recover_readings(crashed_directory) == expected
    # A crash between a commit and the reset of the log.
    (crashed_directory / RECOVERY_LOG_NAME).write_bytes(stale_log)
    assert recover_readings(crashed_directory) == expected


@pytest.mark.parametrize(
    "corrupt_log", [lambda data: data[:-3], lambda data: bytes(len(data)), lambda data: b"\xff" * 99]
)
def test_torn_recovery_log_is_not_a_fault(crashed_directory, corrupt_log):
    path = crashed_directory / RECOVERY_LOG_NAME
    path.write_bytes(corrupt_log(path.read_bytes()))
    assert recover_readings(crashed_directory) == (list(generate_readings(20)), {})


@pytest.mark.parametrize("fault", ["truncated", "deleted", "deleted with its WAL"])
def test_empty_or_missing_database_is_reported(crashed_directory, caplog, fault):
    database = crashed_directory / DATABASE_NAME
    database.write_bytes(b"")
    for path in {"truncated": [], "deleted": [database]}.get(fault, list(crashed_directory.glob("*.db*"))):
        path.unlink()
    assert recover_readings(crashed_directory) == ([UNCOMMITTED_READING], {"damaged store": 1})
    assert "sinknode.db was truncated, deleted or replaced" in caplog.text
    assert bool(list(crashed_directory.glob("damaged-*/*-wal"))) == ("WAL" not in fault)
    assert recover_readings(crashed_directory)[1] == {}


@pytest.mark.parametrize("position", [0.0, 0.01, 0.7])
def test_corrupt_wal_is_reported_and_its_intact_commits_are_used(crashed_directory, caplog, position):
    wal = crashed_directory / f"{DATABASE_NAME}-wal"
    data = bytearray(wal.read_bytes())
    data[int(position * len(data))] ^= 0xFF
    wal.write_bytes(data)
    readings, drops = recover_readings(crashed_directory)
    assert drops == {"damaged store": 1}
    assert "commits are missing" in caplog.text
    assert readings == [*list(generate_readings(20))[: len(readings) - 1], UNCOMMITTED_READING]
    assert (len(readings) > 1) == (position > 0.5)
    [copy] = crashed_directory.glob("damaged-*/*-wal")
    assert copy.read_bytes() == data
    assert recover_readings(crashed_directory)[1] == {}


def test_dump_skips_a_corrupt_journal_row_with_a_warning(crashed_directory):
    execute_sql(crashed_directory / DATABASE_NAME, "UPDATE journal SET entries = zeroblob(9) WHERE id = 3")
    result = CliRunner().invoke(main, ["dump", "--state-dir", str(crashed_directory)])
    assert "skipped 1 unreadable journal rows" in result.stderr
    assert len(result.stdout.splitlines()) == 1 + 2 * (len(list(generate_readings(20))) - 5)


def test_dump_rejects_a_truncated_database_and_leaves_it_empty(crashed_directory):
    (crashed_directory / DATABASE_NAME).write_bytes(b"")
    result = CliRunner().invoke(main, ["dump", "--state-dir", str(crashed_directory)])
    assert (result.exit_code, (crashed_directory / DATABASE_NAME).read_bytes()) == (1, b"")
    assert "truncated" in result.output
