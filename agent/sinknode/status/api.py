"""The routes of the status server: the page, its JSON API and the Prometheus metrics."""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl

import msgspec
import numpy as np

from sinknode.history.downsampling import Downsampler
from sinknode.history.incident_table import MAX_CLOSED_INCIDENT_COUNT, IncidentFilter
from sinknode.history.points import split_by_series
from sinknode.history.store import History
from sinknode.records import DEFAULT_SOURCE
from sinknode.status.monitor import Monitor
from sinknode.status.page import render_page
from sinknode.status.schemas import HistoryRange, NodeDetail, Overview, ServiceStatus, truncate_node_lists
from sinknode.status.series_history import build_series_histories

DEFAULT_INCIDENT_LIMIT = 300
MAX_NODES_PER_INCIDENT = 12
DEFAULT_RANGE_SLOTS = 480
MAX_POINTS_PER_SERIES = 6000
MAX_POINTS_PER_NODE = 100_000
# For a node that is pending, or that the engine has forgotten.
FALLBACK_PERIOD_SECONDS, FALLBACK_QUANTITY_COUNT = 60, 4

_Time = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]


class Response(NamedTuple):
    content_type: str
    body: bytes


class _OverviewQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=0)] = DEFAULT_INCIDENT_LIMIT


class _NodeQuery(msgspec.Struct):
    name: str = ""
    start: _Time | None = msgspec.field(default=None, name="from")
    end: _Time | None = msgspec.field(default=None, name="to")


class StatusApi:
    def __init__(
        self, monitor: Monitor, history: History, get_service_status: Callable[[], ServiceStatus]
    ) -> None:
        self._monitor = monitor
        self._history = history
        self._get_service_status = get_service_status

    def build_response(self, target: str) -> Response | None:
        """Return the response to `GET target`, or None for an unknown path or node.

        Raise msgspec.ValidationError for an invalid query parameter.
        """
        path, _, query_string = target.partition("?")
        parameters = dict(parse_qsl(query_string))
        match path:
            case "/":
                return Response("text/html; charset=utf-8", render_page())
            case "/api/overview":
                limit = msgspec.convert(parameters, _OverviewQuery, strict=False).limit
                return Response("application/json", msgspec.json.encode(self.build_overview(limit)))
            case "/api/node":
                query = msgspec.convert(parameters, _NodeQuery, strict=False)
                if detail := self.build_node_detail(query.name, query.start, query.end):
                    return Response("application/json", msgspec.json.encode(detail))
            case "/metrics":
                # Imported on first use, which saves memory in an agent that is never scraped.
                from sinknode.status.metrics import render_metrics

                body = render_metrics(self._monitor.build_overview(), self._get_service_status())
                return Response("text/plain; version=0.0.4; charset=utf-8", body)
        return None

    def build_overview(self, incident_limit: int = DEFAULT_INCIDENT_LIMIT) -> Overview:
        overview = self._monitor.build_overview()
        incident_limit = min(incident_limit, MAX_CLOSED_INCIDENT_COUNT)
        incidents = self._history.read_incidents(IncidentFilter(), incident_limit)
        start, end, history_range = self._history.read_start_time(), overview.end, None
        if start is not None and end is not None:
            history_range = HistoryRange(start, max(start, end - self._history.retention_seconds), end)
        return msgspec.structs.replace(
            overview,
            incidents=truncate_node_lists(incidents, MAX_NODES_PER_INCIDENT),
            incident_limit=incident_limit,
            history=history_range,
            vitals=self._get_service_status(),
        )

    def build_node_detail(
        self, node: str, start: float | None = None, end: float | None = None
    ) -> NodeDetail | None:
        """Return the values and incidents of `node` from `start` to `end`, or None if it is unknown.

        The range defaults to the newest DEFAULT_RANGE_SLOTS slots. A node that the engine has forgotten is
        unknown only if it has no values and no incidents in the range.
        """
        node = self._monitor.resolve_node_name(node)
        state = self._monitor.get_node_state(node)
        quantity_count = len(self._monitor.counters.rows.get(node, ()))
        if start is None:
            period = (state.period if state else None) or FALLBACK_PERIOD_SECONDS
            start = (end or self._monitor.get_end_time() or 0) - DEFAULT_RANGE_SLOTS * period
        end = math.inf if end is None else end

        max_point_count = MAX_POINTS_PER_SERIES * (quantity_count or FALLBACK_QUANTITY_COUNT)
        downsampler = Downsampler(min(max_point_count, MAX_POINTS_PER_NODE))
        series_indices: dict[str, int] = {}
        for _, quantities, points in self._history.iter_node_points(node, start, end):
            indices = [series_indices.setdefault(quantity, len(series_indices)) for quantity in quantities]
            points["series"] = np.array(indices, np.intp)[points["series"]]
            downsampler.add_points(points)
        series_points = split_by_series(downsampler.get_points(), len(series_indices))
        histories = build_series_histories(
            self._monitor.settings,
            state.source if state else DEFAULT_SOURCE,
            node,
            {quantity: series_points[index] for quantity, index in series_indices.items()},
            downsampler.spacing,
        )
        incident_filter = IncidentFilter(start=start, end=end, node=node)
        incidents = self._history.read_incidents(incident_filter, DEFAULT_INCIDENT_LIMIT)
        if not (state or quantity_count or histories or incidents):
            return None
        return NodeDetail(
            histories, truncate_node_lists(incidents, MAX_NODES_PER_INCIDENT), downsampler.spacing
        )
