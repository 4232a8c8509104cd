"""Every input that changes the engine, as stored records. Replaying them reproduces the engine."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Literal

import msgspec

from sinknode.records import Availability, Reading
from sinknode.serialization import pack, unpack
from sinknode.storage.database import STORE_ERRORS, Store


class _Entry(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """The tags and the order of the fields are part of the stored format."""


class ReadingsReceived(_Entry, frozen=True, tag=0):
    readings: list[Reading]
    delivery_ids: list[int] | int | None = None
    """Identify the MQTT deliveries whose repeats the engine cannot detect. Format 1 stored at most one."""
    is_undated_backlog: bool = False
    """The readings have no timestamp and were queued at the broker, so their times are only upper bounds."""


class Tick(_Entry, frozen=True, tag=1):
    now: float


class ClockStep(_Entry, frozen=True, tag=2):
    now: float


class BacklogDrained(_Entry, frozen=True, tag=3):
    now: float
    max_age_seconds: float = 0.0
    """How long the undated readings of this backlog may have been queued."""


class NodeCommand(_Entry, frozen=True, tag=4):
    action: Literal["reset", "forget", "mute"]
    node: str
    seconds: float = 0.0


class Downtime(_Entry, frozen=True, tag=5):
    """The agent was not receiving between these wall times."""

    start: float
    end: float


class NoticeReceived(_Entry, frozen=True, tag=6):
    notice: Availability


JournalEntry = ReadingsReceived | Tick | ClockStep | BacklogDrained | NodeCommand | Downtime | NoticeReceived


class Journal:
    """The `journal` table, which has one row of entries per commit."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def read_last_id(self) -> int:
        return int(self._store.query_value("SELECT coalesce(max(id), 0) FROM journal"))

    def read_uptime(self) -> float:
        """Return the seconds that agents had run on this store at the last commit."""
        return float(self._store.query_value("SELECT uptime FROM journal ORDER BY id DESC LIMIT 1") or 0)

    def read_live_time(self) -> float | None:
        """Return the wall time up to which the last commit had all published readings, if it is known."""
        live_time: float | None = self._store.query_value(
            "SELECT live_time FROM journal ORDER BY id DESC LIMIT 1"
        )
        return live_time

    def append(self, entries: list[JournalEntry], uptime: float, live_time: float | None = None) -> int:
        """Return the id of the new row."""
        query = "INSERT INTO journal (uptime, entries, live_time) VALUES (?, ?, ?)"
        return int(self._store.db.execute(query, (uptime, pack(entries), live_time)).lastrowid or 0)

    def iter_entries(self, *, after_id: int = 0) -> Iterator[JournalEntry]:
        for (blob,) in self._store.db.execute(
            "SELECT entries FROM journal WHERE id > ? ORDER BY id", (after_id,)
        ):
            yield from unpack(blob, list[JournalEntry])

    def iter_readings(
        self, on_error: Callable[[Exception], None], *, min_uptime: float = 0, last_id: int | None = None
    ) -> Iterator[Reading]:
        """Yield the readings whose time is known, in order of arrival. A corrupt row goes to `on_error`."""
        first_id = self._store.query_value("SELECT coalesce(min(id), 1) FROM journal")
        query = "SELECT entries FROM journal WHERE id = ? AND uptime >= ?"
        # One query per row, because a cursor cannot continue past a corrupt page.
        for row_id in range(first_id, 1 + (self.read_last_id() if last_id is None else last_id)):
            try:
                blob = self._store.query_value(query, row_id, min_uptime)
                entries = [] if blob is None else unpack(blob, list[JournalEntry])
            except STORE_ERRORS as error:
                on_error(error)
                continue
            for entry in entries:
                if isinstance(entry, ReadingsReceived) and not entry.is_undated_backlog:
                    yield from entry.readings

    def trim(self, max_seconds: float, max_bytes: float) -> None:
        """Delete the oldest rows beyond either limit. The newest stays, so ids and uptime never decrease."""
        first_retained_id, min_uptime = self.read_last_id(), self.read_uptime() - max_seconds
        query = "SELECT id, uptime, length(entries) FROM journal ORDER BY id DESC"
        with closing(self._store.db.execute(query)) as rows:
            for row_id, uptime, size in rows:
                max_bytes -= size
                if uptime < min_uptime or max_bytes < 0:
                    break
                first_retained_id = row_id
        self._store.db.execute("DELETE FROM journal WHERE id < ?", (first_retained_id,))
