"""The `snapshot` table, which holds the newest snapshot."""

import shutil
import tempfile
from typing import NamedTuple

from sinknode.engine.core import Engine
from sinknode.storage.database import Store

_MAX_BUFFERED_BYTES = 4 << 20


class StoredSnapshot(NamedTuple):
    gateway_state: bytes
    engine_state: bytes


def read_snapshot(store: Store) -> tuple[int, StoredSnapshot | None]:
    """Return the id of the last journal row that the snapshot includes, and the snapshot."""
    row = store.db.execute("SELECT journal_id, additions, engine FROM snapshot").fetchone()
    return (row[0], StoredSnapshot(*row[1:])) if row else (0, None)


def write_snapshot(store: Store, journal_id: int, gateway_state: bytes, engine: Engine) -> None:
    """The state passes through a file: at a large site, each copy in memory takes tens of megabytes."""
    with tempfile.SpooledTemporaryFile(_MAX_BUFFERED_BYTES, dir=str(store.directory)) as file:
        engine.write_snapshot(file)
        row = (journal_id, gateway_state, file.tell())
        store.db.execute("REPLACE INTO snapshot VALUES (1, ?, ?, zeroblob(?))", row)
        file.seek(0)
        with store.db.blobopen("snapshot", "engine", 1) as blob:
            shutil.copyfileobj(file, blob)
