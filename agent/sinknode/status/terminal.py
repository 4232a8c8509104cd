"""The overview and incidents as text for a terminal. Times are local, as on the page, and name their zone."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from sinknode.history.incident_table import IncidentSummary
from sinknode.incidents.text import format_duration, format_names
from sinknode.records import SEVERITIES
from sinknode.status.schemas import HEALTHS, Overview, ServiceStatus
from sinknode.times import format_zoned_time

MAX_LISTED_INCIDENT_COUNT = 20

_INCIDENT_LINE = "{:24}  {:>8}  {:8}  {:6}  {}"
INCIDENT_HEADER = _INCIDENT_LINE.format("start", "duration", "severity", "kind", "text")


def format_status(overview: Overview, service: ServiceStatus, url: str) -> Iterator[str]:
    """Yield the lines of `sinknode status`. The open incidents come last, most severe first."""
    health_counts = Counter(node.health for node in overview.nodes)
    fields = {
        "site": overview.site,
        "page": url,
        "broker": f"{service.broker}, {'connected' if service.connected else 'NOT CONNECTED'}",
        "messages": f"{service.received:,} in, {service.published:,} out, {service.outbox:,} waiting",
        "dropped": format_counts({f"({cause})": count for cause, count in service.drops.items()}),
        "last slot": "none yet" if overview.end is None else f"ended {format_zoned_time(overview.end)}",
        "nodes": format_counts({health: health_counts[health] for health in reversed(HEALTHS)}),
        **{
            health: format_names(node.name for node in overview.nodes if node.health == health)
            for health in ("muted", "waiting")
            if health_counts[health]
        },
        "values": format_counts(overview.values),
        "open": format_counts(dict(reversed(overview.open_by_severity.items()))),
    }
    yield from (f"{label + ':':11}{text}" for label, text in fields.items())
    open_incidents = [incident for incident in overview.incidents if incident.end is None]
    open_incidents.sort(key=lambda incident: -SEVERITIES.index(incident.severity))
    listed = open_incidents[:MAX_LISTED_INCIDENT_COUNT]
    for incident in listed:
        start = format_zoned_time(incident.start)
        yield f"  {incident.severity:9}{incident.kind:7}since {start}  {incident.text}"
    if (unlisted_count := sum(overview.open.values()) - len(listed)) > 0:
        yield f"  and {unlisted_count:,} more"


def format_incident(incident: IncidentSummary) -> str:
    """Return one line under INCIDENT_HEADER."""
    duration = "open" if incident.end is None else format_duration(incident.end - incident.start)
    start = format_zoned_time(incident.start)
    return _INCIDENT_LINE.format(start, duration, incident.severity, incident.kind, incident.text)


def format_counts(counts: Mapping[Any, int]) -> str:
    """Return the nonzero `counts` as "1,200 good, 3 filled", or "none"."""
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count) or "none"
