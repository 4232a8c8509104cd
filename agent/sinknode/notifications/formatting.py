"""Formats incident messages as notifications, in plain text."""

from datetime import tzinfo
from typing import Literal, NamedTuple

from sinknode.outputs.alerts import get_severity_rank
from sinknode.records import IncidentMessage, Severity

MAX_DIGEST_LINE_COUNT = 12
_MAX_DIGEST_LINE_LENGTH = 250
_TIME_FORMAT = "%Y-%m-%d %H:%M %Z"

Status = Severity | Literal["closed"]


class Notification(NamedTuple):
    title: str
    body: str
    status: Status


def format_notification(site: str, zone: tzinfo, messages: list[IncidentMessage]) -> Notification:
    """Return a notification of one message, or a digest of several, which are in order of time."""
    prefix = "sinknode" if site == "default" else f"sinknode {site}"
    latest = sorted(
        {message.id: message for message in messages}.values(),
        key=lambda message: (message.state == "closed", -get_severity_rank(message)),
    )
    first, status = latest[0], _get_status(latest[0])
    if len(latest) == 1:
        subject = first.nodes[0] if len(first.nodes) == 1 else f"{len(first.nodes):,} nodes"
        return Notification(
            f"{prefix}: {status}, {subject}", f"{first.text}\n{_format_time(first, zone)}", status
        )
    lines = [
        f"{_get_status(message)}, {_format_time(message, zone)}: {message.text}"[:_MAX_DIGEST_LINE_LENGTH]
        for message in latest[:MAX_DIGEST_LINE_COUNT]
    ]
    if len(latest) > len(lines):
        lines.append(f"and {len(latest) - len(lines):,} more; `sinknode incidents` lists them")
    open_count = sum(message.state != "closed" for message in latest)
    return Notification(f"{prefix}: {len(latest):,} alerts, {open_count:,} open", "\n".join(lines), status)


def _get_status(message: IncidentMessage) -> Status:
    return "closed" if message.state == "closed" else message.severity


def _format_time(message: IncidentMessage, zone: tzinfo) -> str:
    return message.time.astimezone(zone).strftime(_TIME_FORMAT)
