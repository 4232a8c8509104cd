"""The store's tables of pending notifications and of the alerts that are open."""

import sqlite3
from typing import NamedTuple

import msgspec

from sinknode.records import IncidentMessage

MAX_QUEUE_LENGTH = 1000


class QueueRow(NamedTuple):
    id: int
    payload: bytes
    message: IncidentMessage


def _decode_message(payload: bytes) -> IncidentMessage | None:
    """Return None for a corrupt row, which must not stop the delivery of the others."""
    try:
        return msgspec.json.decode(payload, type=IncidentMessage)
    except msgspec.DecodeError, UnicodeError:
        return None


def replace_open_alert(db: sqlite3.Connection, message: IncidentMessage) -> IncidentMessage | None:
    """Store `message` as its alert's latest, unless it closes it. Return the message that it replaces."""
    rows = db.execute("DELETE FROM open_alerts WHERE id = ? RETURNING message", [message.id]).fetchall()
    if message.state != "closed":
        db.execute("INSERT INTO open_alerts VALUES (?, ?)", [message.id, msgspec.json.encode(message)])
    return _decode_message(rows[0][0]) if rows else None


def append_messages(db: sqlite3.Connection, destination: str, messages: list[IncidentMessage]) -> int:
    """Return how many of the oldest rows were dropped to stay within MAX_QUEUE_LENGTH."""
    db.executemany(
        "INSERT INTO notifications (destination, message) VALUES (?, ?)",
        [(destination, msgspec.json.encode(message)) for message in messages],
    )
    return db.execute(
        "DELETE FROM notifications WHERE id IN "
        "(SELECT id FROM notifications WHERE destination = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
        [destination, MAX_QUEUE_LENGTH],
    ).rowcount


def read_rows(db: sqlite3.Connection, destination: str) -> list[QueueRow]:
    query = "SELECT id, message FROM notifications WHERE destination = ? ORDER BY id"
    return [
        QueueRow(row_id, payload, message)
        for row_id, payload in db.execute(query, [destination])
        if (message := _decode_message(payload))
    ]


def delete_rows(db: sqlite3.Connection, rows: list[QueueRow]) -> None:
    """Delete in one transaction. The payload is compared too, since a replaced store reuses ids."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        db.executemany("DELETE FROM notifications WHERE id = ? AND message = ?", [row[:2] for row in rows])


def delete_other_destinations(db: sqlite3.Connection, destinations: list[str]) -> int:
    return db.execute(
        "DELETE FROM notifications WHERE destination NOT IN (SELECT value FROM json_each(?))",
        [msgspec.json.encode(destinations).decode()],
    ).rowcount
