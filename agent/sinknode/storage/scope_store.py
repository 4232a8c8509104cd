"""Stores the scope registry, so that a restart never gives a series name to another sensor."""

import sqlite3
from contextlib import suppress
from itertools import islice

import msgspec

from sinknode.records import Output, SeriesKey
from sinknode.sources.scope_registry import MAX_SERIES_COUNT, Scope, ScopeRegistry

_decode_entry = msgspec.json.Decoder(tuple[SeriesKey, Scope]).decode


class ScopeStore:
    """A row's id is the registry's `added_count` at the time of its entry."""

    def __init__(self) -> None:
        self.registry = ScopeRegistry()

    def load_entries(self, db: sqlite3.Connection) -> None:
        for row_id, entry in db.execute("SELECT id, entry FROM scope_owners ORDER BY id"):
            self.registry.added_count = row_id
            with suppress(msgspec.DecodeError):
                self.registry.owners.update([_decode_entry(entry)])

    def write_outputs(self, db: sqlite3.Connection, outputs: list[Output]) -> None:
        """Write the new entries, in the transaction that journals their first readings."""
        added_count = self.registry.added_count
        if not added_count:
            return
        [saved_count] = db.execute("SELECT coalesce(max(id), 0) FROM scope_owners").fetchone()
        if saved_count < added_count:
            entries = islice(reversed(self.registry.owners.items()), added_count - saved_count)
            rows = [(added_count - age, msgspec.json.encode(entry)) for age, entry in enumerate(entries)]
            db.executemany("INSERT INTO scope_owners VALUES (?, ?)", rows)
            db.execute("DELETE FROM scope_owners WHERE id <= ?", [added_count - MAX_SERIES_COUNT])
