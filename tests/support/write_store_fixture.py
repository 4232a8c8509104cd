"""Writes the store that every later release must open. Run it before each release of a new format:

PYTHONPATH=tests python -m support.write_store_fixture
"""

import gzip
import json
import math
import tempfile
from contextlib import closing
from pathlib import Path

from sinknode.storage.commands import CommandQueue
from sinknode.storage.database import FORMAT_VERSION, Store
from sinknode.storage.journal import NodeCommand, ReadingsReceived
from support import stored_site as site
from support.stored_state import STORE_DIRECTORY, drain_outbox, hash_messages, open_durable_engine


def populate_store(store):
    """Fill `store`, and return its expected open incidents and queued outputs."""
    durable_engine, commands = open_durable_engine(store, site.CONFIG), CommandQueue(store)
    store.add_subscriptions(["sensors/#", "obsolete/#"])
    for slot in range(site.STORED_SLOT_COUNT):
        if slot == site.MUTE_SLOT:
            drain_outbox(durable_engine.outbox)
            commands.enqueue(NodeCommand("mute", site.MUTED_NODE, math.inf))
            durable_engine.execute_pending_commands()
        durable_engine.apply_entry(ReadingsReceived(site.generate_slot_readings(slot)))
        if slot % 20 == 19:
            durable_engine.commit(slot * site.PERIOD)
    durable_engine.apply_entry(ReadingsReceived([site.UNDATED_READING], [site.UNDATED_DELIVERY_ID], True))
    durable_engine.apply_entry(ReadingsReceived([site.EARLY_READING]))
    durable_engine.commit(site.STORED_SLOT_COUNT * site.PERIOD, with_snapshot=True)
    commands.enqueue(NodeCommand("mute", "n6", 3600.0))
    messages = drain_outbox(durable_engine.outbox)
    durable_engine.close()
    return {
        "open_incidents": [
            {"id": message.id, "kind": message.kind, "nodes": message.nodes}
            for message in durable_engine.state.engine.get_open_incidents()
        ],
        "queued_output_count": len(messages),
        "queued_output_sha256": hash_messages(messages),
    }


def main():
    name = f"format-{FORMAT_VERSION}-populated"
    with tempfile.TemporaryDirectory() as directory:
        with closing(Store(Path(directory))) as store:
            expected = populate_store(store)
            store.db.execute("VACUUM")
        (STORE_DIRECTORY / f"{name}.db.gz").write_bytes(gzip.compress(store.path.read_bytes(), mtime=0))
    (STORE_DIRECTORY / f"{name}.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main()
