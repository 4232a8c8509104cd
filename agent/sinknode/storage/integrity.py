"""Detects lost data that SQLite does not report, and reports every fault of the store."""

import logging

from sinknode.errors import CorruptDataError
from sinknode.storage.database import Store
from sinknode.storage.journal import Journal
from sinknode.telemetry import Telemetry

log = logging.getLogger("sinknode")

DAMAGED_STORE = "damaged store"


def verify_store(store: Store, committed_id: int, telemetry: Telemetry) -> None:
    """Check, before the first write, that the store still has journal row `committed_id`.

    SQLite takes an empty file for a new database, and ignores a WAL from its first corrupt frame on. What
    remains is then an earlier state, which is used if it is consistent. Otherwise raises CorruptDataError.
    """
    if committed_id or not store.is_new:
        store.verify_file()
    last_id = Journal(store).read_last_id() if store.read_format_version() else 0
    if last_id >= committed_id:
        return
    loss = f"its last {committed_id - last_id:,} commits are missing"
    if store.query_value("PRAGMA quick_check(1)") != "ok":
        raise CorruptDataError(loss)
    log.error(
        "the store is damaged (%s); copied it to %s and continuing from the last intact commit",
        loss,
        store.copy_to_quarantine(),
    )
    telemetry.record_drop(DAMAGED_STORE, "the readings, incidents and outputs of the missing commits")


def quarantine_store(store: Store, error: Exception, telemetry: Telemetry) -> None:
    destination = store.quarantine()
    log.error("the store is damaged (%s); moved it to %s and created an empty one", error, destination)
    telemetry.record_drop(DAMAGED_STORE, "its history, and any outputs not yet sent")
