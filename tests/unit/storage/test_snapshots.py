from contextlib import closing

import pytest

from sinknode.storage import snapshots
from sinknode.storage.database import DATABASE_NAME, Store
from support.engine import create_engine, make_readings


@pytest.mark.parametrize("max_buffered_bytes", [100, 1 << 30])
def test_snapshot_is_stored_whole_and_leaves_no_file(tmp_path, monkeypatch, max_buffered_bytes):
    monkeypatch.setattr(snapshots, "_MAX_BUFFERED_BYTES", max_buffered_bytes)
    engine = create_engine()
    engine.receive_all(make_readings("ab", range(20)))
    with closing(Store(tmp_path)) as store:
        store.migrate()
        with store.begin_transaction():
            snapshots.write_snapshot(store, 7, b"gateway", engine)
        assert snapshots.read_snapshot(store) == (7, (b"gateway", engine.create_snapshot()))
    assert [path.name for path in tmp_path.iterdir()] == [DATABASE_NAME]
