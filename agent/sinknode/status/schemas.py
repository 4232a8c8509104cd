"""The JSON types of the status API and the report. Times are seconds since the Unix epoch.

The field names are the public JSON keys.
"""

from typing import Literal, get_args

import msgspec

from sinknode.history.incident_table import IncidentSummary
from sinknode.records import IncidentKind, Severity

Health = Literal["silent", "fault", "limit", "event", "muted", "waiting", "unchecked", "ok"]
HEALTHS: tuple[Health, ...] = get_args(Health)
"""In order of precedence: a node has the first that applies to it."""


class ServiceStatus(msgspec.Struct, frozen=True, kw_only=True):
    """The gateway's connection state, and its counters since it started."""

    connected: bool
    broker: str
    received: int
    """MQTT messages."""
    readings: int = 0
    published: int
    outbox: int
    drops: dict[str, int]
    written_bytes: int = 0


class NodeRow(msgspec.Struct, array_like=True, gc=False):
    """`lost`, `faulty` and `suspect` are counts out of `slots`, which is summed over the node's series."""

    name: str
    health: Health
    slots: int = 0
    lost: int = 0
    faulty: int = 0
    faults: int = 0
    location: tuple[float, float] | None = None
    suspect: int = 0
    severity: Severity | None = None
    """The highest severity of the node's open incidents."""
    period: float | None = None
    muted_until: float | None = None


class HistoryRange(msgspec.Struct, frozen=True):
    start: float
    """The time of the earliest value that a chart can show."""
    view_start: float
    view_end: float
    """From `view_start` to `view_end` is the range of "All", which excludes outlying timestamps."""


class Overview(msgspec.Struct, frozen=True, kw_only=True):
    site: str
    start: float | None
    """The time from which the counts in `nodes` run."""
    end: float | None
    values: dict[str, int]
    """Clean values since the agent started, by quality."""
    opened: dict[IncidentKind, int]
    open: dict[IncidentKind, int]
    opened_by_severity: dict[Severity, int]
    """An incident is counted again when its severity rises."""
    open_by_severity: dict[Severity, int]
    nodes: list[NodeRow]
    incidents: list[IncidentSummary] = []
    """Up to `incident_limit` of each severity, open before closed. Long node lists are truncated."""
    incident_limit: int = 0
    history: HistoryRange | None = None
    vitals: ServiceStatus | None = None


class Limit(msgspec.Struct, frozen=True):
    direction: Literal["above", "below"]
    value: float
    duration: float


class SeriesHistory(msgspec.Struct, frozen=True, kw_only=True):
    """The points of one series. `raw` has the faulty readings and `margin` the estimates, by index."""

    quantity: str
    unit: str
    period: float
    time: list[float]
    value: list[float]
    quality: list[int]
    raw: dict[int, float]
    margin: dict[int, float]
    gaps: list[int]
    """The indices of the points that follow an interval without slots."""
    limits: list[Limit]


class NodeDetail(msgspec.Struct, frozen=True):
    curves: list[SeriesHistory]
    incidents: list[IncidentSummary]
    spacing: float
    """The bucket length of downsampled points, or 0 if every point is present."""
    full_resolution: list[tuple[float, float]] = []
    """The time ranges in which every point is present although `spacing` is not 0."""


def truncate_node_lists(incidents: list[IncidentSummary], max_node_count: int) -> list[IncidentSummary]:
    """Return `incidents` with at most `max_node_count` names each. `node_count` keeps the full count."""
    return [msgspec.structs.replace(item, nodes=item.nodes[:max_node_count]) for item in incidents]
