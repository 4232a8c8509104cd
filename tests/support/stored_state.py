"""Helpers for tests of the state directory."""

import gzip
import hashlib
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from sinknode.config import Config
from sinknode.models import Models
from sinknode.outputs.messages import OutputEncoder
from sinknode.storage.commands import CommandQueue
from sinknode.storage.database import DATABASE_NAME, Store
from sinknode.storage.durable_engine import DurableEngine
from sinknode.storage.journal import BacklogDrained, NodeCommand, ReadingsReceived
from sinknode.telemetry import Telemetry
from support.site import generate_readings

STORE_DIRECTORY = Path(__file__).parents[1] / "data" / "stores"
NODE_COUNT, SLOT_COUNT = 3, 150


def open_durable_engine(store, config=None, telemetry=None, **options):
    config = config or Config(clock="data", period=30.0)
    return DurableEngine(
        store,
        config.build_settings(),
        Models.load(),
        OutputEncoder(config.site),
        config.limits.to_store_limits(),
        telemetry or Telemetry(),
        **options,
    )


def extract_store(name, directory):
    """Write the database of the stored fixture `name` into `directory`."""
    (directory / DATABASE_NAME).write_bytes(gzip.decompress((STORE_DIRECTORY / f"{name}.db.gz").read_bytes()))


def execute_sql(database, statement):
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute(statement)


def create_crashed_database(slot_count=SLOT_COUNT):
    """Return the bytes of a database with a snapshot, later journal rows and unsent outputs."""
    readings = list(generate_readings(slot_count, NODE_COUNT))
    with tempfile.TemporaryDirectory() as directory:
        with closing(Store(Path(directory))) as store:
            durable_engine = open_durable_engine(store)
            durable_engine.apply_entry(ReadingsReceived(readings[:-10]))
            durable_engine.commit(1.0, with_snapshot=True)
            durable_engine.apply_entry(ReadingsReceived(readings[-10:], delivery_ids=[1]))
            durable_engine.apply_entry(BacklogDrained(0.0))
            CommandQueue(store).enqueue(NodeCommand("mute", "n1", 0.0))
            durable_engine.execute_pending_commands()
            durable_engine.commit(2.0)
        return Path(directory, DATABASE_NAME).read_bytes()


def drain_outbox(outbox):
    """Return every queued message, as accepted by the broker."""
    messages = []
    while item := outbox.pop_message(0):
        outbox.record_response(*item, is_accepted=True, now=0)
        messages.append(item[1])
    return messages


def hash_messages(messages):
    return hashlib.sha256(
        b"\n".join(topic.encode() + b" " + payload for topic, payload in messages)
    ).hexdigest()
