"""The `incidents` table: one row per incident, updated by each of its messages."""

import math
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from sinknode.history.corruption import warn_about_corruption
from sinknode.records import SEVERITIES, IncidentKind, IncidentMessage, Severity
from sinknode.times import DAY_SECONDS

RETENTION_SECONDS = 366 * DAY_SECONDS
MAX_CLOSED_INCIDENT_COUNT = 100_000


class IncidentSummary(msgspec.Struct, frozen=True, kw_only=True):
    """An incident as of its latest message. Times are seconds since the Unix epoch."""

    id: str
    kind: IncidentKind
    severity: Severity
    start: float
    end: float | None
    """None while the incident is open."""
    updated: float
    """The time of the latest message."""
    nodes: list[str]
    """The nodes of all its messages, not only those that are still affected."""
    node_count: int
    quantities: list[str]
    text: str
    cause: str | None
    magnitude: float | None
    value: float | None
    baseline: float | None
    unit: str | None


class IncidentFilter(msgspec.Struct, frozen=True, kw_only=True):
    """Matches the incidents that overlap the range from `start` to `end` and meet every other condition."""

    start: float = -math.inf
    end: float = math.inf
    severities: Sequence[Severity] = SEVERITIES
    kind: IncidentKind | None = None
    node: str | None = None


def save_messages(db: sqlite3.Connection, messages: Iterable[IncidentMessage], uptime: float) -> None:
    """Insert or update the incident of each message. `uptime` is its age reference for `prune_incidents`."""
    for message in messages:
        rows = db.execute("SELECT id, CAST(record AS BLOB) FROM incidents WHERE id = ?", (message.id,))
        previous = next(_decode_rows(rows.fetchall()), None)
        incident = _summarize_message(message, previous)
        if incident != previous:
            _save_incident(db, incident, uptime)


def reconcile_open_incidents(db: sqlite3.Connection, messages: list[IncidentMessage], uptime: float) -> None:
    """Make the incidents of `messages` the only open ones. Any other is closed at its latest message."""
    open_ids = {message.id for message in messages}
    for incident in list(iter_incidents(db, IncidentFilter(start=math.inf))):
        if incident.id not in open_ids:
            _save_incident(db, msgspec.structs.replace(incident, end=incident.updated), uptime)
    save_messages(db, messages, uptime)


def iter_incidents(
    db: sqlite3.Connection, incident_filter: IncidentFilter, limit: int = -1
) -> Iterator[IncidentSummary]:
    """Yield the matching incidents by start time. `limit` keeps the open ones and the last to close."""
    query = """
        SELECT id, CAST(record AS BLOB) FROM (
            SELECT id, record, start_time FROM incidents
            WHERE severity IN (SELECT value FROM json_each(:severities))
                AND end_time >= :start AND start_time <= :end
                AND (:kind IS NULL OR kind = :kind)
                AND (:node IS NULL OR json_valid(record) AND EXISTS (
                    SELECT 1 FROM json_each(record, '$.nodes') WHERE value IN (:node, :NFC, :NFD)
                ))
            ORDER BY end_time DESC LIMIT :limit
        ) ORDER BY start_time
    """
    severities = msgspec.json.encode(incident_filter.severities).decode()
    parameters = msgspec.structs.asdict(incident_filter) | {"severities": severities, "limit": limit}
    parameters |= {form: unicodedata.normalize(form, incident_filter.node or "") for form in ("NFC", "NFD")}
    return _decode_rows(db.execute(query, parameters))


def read_incidents_by_severity(
    db: sqlite3.Connection, incident_filter: IncidentFilter, limit: int
) -> list[IncidentSummary]:
    """Return up to `limit` matching incidents of each severity: open before closed, then newest first."""
    filters = [msgspec.structs.replace(incident_filter, severities=[name]) for name in SEVERITIES]
    incidents = [
        incident for severity_filter in filters for incident in iter_incidents(db, severity_filter, limit)
    ]
    return sorted(incidents, key=lambda incident: (incident.end is not None, -incident.start))


def prune_incidents(db: sqlite3.Connection, uptime: float) -> None:
    """Delete closed incidents past RETENTION_SECONDS or MAX_CLOSED_INCIDENT_COUNT, `info` before alerts."""
    query = """
        DELETE FROM incidents WHERE end_time < :open AND uptime < :min_uptime OR rowid IN (
            SELECT rowid FROM incidents WHERE end_time < :open
            ORDER BY severity = 'info', end_time DESC LIMIT -1 OFFSET :max_count
        )
    """
    min_uptime = uptime - RETENTION_SECONDS
    db.execute(query, {"open": math.inf, "min_uptime": min_uptime, "max_count": MAX_CLOSED_INCIDENT_COUNT})


def _summarize_message(message: IncidentMessage, previous: IncidentSummary | None) -> IncidentSummary:
    nodes = list(dict.fromkeys([*(previous.nodes if previous else ()), *message.nodes]))
    return IncidentSummary(
        id=message.id,
        kind=message.kind,
        severity=message.severity,
        start=message.start.timestamp(),
        end=message.time.timestamp() if message.state == "closed" else None,
        updated=message.time.timestamp(),
        nodes=nodes,
        node_count=len(nodes),
        quantities=sorted({*(previous.quantities if previous else ()), *message.quantities}),
        text=message.text,
        cause=message.cause or (previous.cause if previous else None),
        magnitude=message.magnitude,
        value=message.value,
        baseline=message.baseline,
        unit=message.unit,
    )


def _save_incident(db: sqlite3.Connection, incident: IncidentSummary, uptime: float) -> None:
    end_time = math.inf if incident.end is None else incident.end
    record = msgspec.json.encode(incident).decode()
    row = incident.id, uptime, incident.kind, incident.severity, incident.start, end_time, record
    db.execute("REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _decode_rows(rows: Iterable[tuple[str, bytes]]) -> Iterator[IncidentSummary]:
    for incident_id, record in rows:
        try:
            yield msgspec.json.decode(record, type=IncidentSummary)
        except ValueError:
            warn_about_corruption(f"incident {incident_id}")
