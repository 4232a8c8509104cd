"""The overview and the service status in the Prometheus text format."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sinknode.status.schemas import HEALTHS, Overview, ServiceStatus

_Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_COUNTER, _GAUGE = CounterMetricFamily, GaugeMetricFamily


def render_metrics(overview: Overview, service: ServiceStatus) -> bytes:
    registry = CollectorRegistry()
    registry.register(_StaticCollector([*_build_site_metrics(overview), *_build_service_metrics(service)]))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _StaticCollector(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def _build_site_metrics(overview: Overview) -> Iterator[Metric]:
    health_counts = Counter(dict.fromkeys(HEALTHS, 0))
    health_counts.update(node.health for node in overview.nodes)
    yield _build_metric(_COUNTER, "values", "Clean values output.", "quality", overview.values)
    yield _build_metric(_COUNTER, "incidents", "Incidents opened.", "kind", overview.opened)
    yield _build_metric(_GAUGE, "incidents_open", "Incidents open now.", "kind", overview.open)
    opened_alerts, open_alerts = (
        {severity: count for severity, count in counts.items() if severity != "info"}
        for counts in (overview.opened_by_severity, overview.open_by_severity)
    )
    yield _build_metric(_COUNTER, "alerts", "Incidents that reached a severity.", "severity", opened_alerts)
    yield _build_metric(_GAUGE, "alerts_open", "Alerts open now.", "severity", open_alerts)
    yield _build_metric(_GAUGE, "nodes", "Nodes known.", "health", health_counts)

    # Healthy nodes have no sample, which keeps the cardinality of a large site low.
    problem = _GAUGE("sinknode_node_problem", "1 for each faulty or silent node.", labels=["node", "health"])
    alert = _GAUGE("sinknode_node_alert", "1 for each node with an open alert.", labels=["node", "severity"])
    for node in overview.nodes:
        if node.health in ("fault", "silent"):
            problem.add_metric([node.name, node.health], 1)
        if node.severity and node.severity != "info":
            alert.add_metric([node.name, node.severity], 1)
    yield from (problem, alert)
    if overview.end is not None:
        yield _GAUGE("sinknode_last_slot_timestamp_seconds", "End of the newest final slot.", overview.end)


def _build_service_metrics(service: ServiceStatus) -> Iterator[Metric]:
    yield _GAUGE("sinknode_broker_connected", "1 while connected to the broker.", service.connected)
    yield _COUNTER("sinknode_messages_received", "MQTT messages received.", service.received)
    yield _COUNTER("sinknode_readings_received", "Readings decoded from MQTT messages.", service.readings)
    yield _COUNTER("sinknode_messages_published", "MQTT messages acknowledged.", service.published)
    yield _GAUGE("sinknode_outbox_messages", "Messages waiting for the broker.", service.outbox)
    yield _COUNTER("sinknode_written_bytes", "Bytes written to the state directory.", service.written_bytes)
    yield _build_metric(_COUNTER, "dropped", "Input or output dropped.", "cause", service.drops)


def _build_metric(family: _Family, name: str, text: str, label: str, counts: Mapping[Any, int]) -> Metric:
    """Return a metric with one sample for each value of `label` in `counts`."""
    metric = family(f"sinknode_{name}", text, labels=[label])
    for label_value, count in counts.items():
        metric.add_metric([label_value], count)
    return metric
