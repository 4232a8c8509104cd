"""Read-only descriptions of the engine's groups and nodes."""

import math
from typing import NamedTuple

from sinknode.engine.router import Router
from sinknode.engine.settings import Settings


class GroupSummary(NamedTuple):
    source: str
    period: float
    on_change: bool
    node_count: int
    series_count: int


class NodeState(NamedTuple):
    name: str
    source: str
    period: float | None
    """None while it is pending."""
    is_pending: bool
    muted_until: float | None


class NodeTiming(NamedTuple):
    max_age_seconds: float
    """How old a reading can be and still describe the present."""
    newest_time: float
    """The time of the node's newest reading; -inf if there is none."""


def summarize_groups(router: Router) -> list[GroupSummary]:
    return [
        GroupSummary(
            group.state.source,
            group.period,
            group.state.on_change,
            len(group.registry.entries),
            group.registry.series_table.allocated_count,
        )
        for group in router.groups
        if group.registry.entries
    ]


def describe_nodes(router: Router, now: float) -> list[NodeState]:
    states = []
    for group in router.groups:
        nodes, source = group.registry.nodes, group.state.source
        periods = nodes["period"].tolist()
        mute_ends = (group.timeline.get_start(0) + (nodes["muted_until_slot"] - 1) * group.period).tolist()
        for name, entry in group.registry.entries.items():
            mute_end = mute_ends[entry.row]
            states.append(
                NodeState(name, source, periods[entry.row], False, mute_end if mute_end > now else None)
            )
    for node in router.pending.nodes.values():
        states.append(
            NodeState(
                node.node, node.source, None, True, node.muted_until if node.muted_until > now else None
            )
        )
    return states


def get_node_timing(router: Router, settings: Settings, source: str, node: str) -> NodeTiming:
    source_settings = settings.get_source(source)
    if (source, node) not in router.nodes:
        pending_node = router.pending.nodes.get((source, node))
        max_age = source_settings.heartbeat if source_settings.on_change else settings.get_period(source) or 0
        return NodeTiming(max_age, pending_node.newest_time if pending_node else -math.inf)
    group, entry = router.nodes[source, node]
    record = group.registry.nodes[entry.row]
    max_age = record["period"]
    if source_settings.on_change:
        max_age = min((record["deadline"] - record["last_report"]) * group.period, source_settings.heartbeat)
    return NodeTiming(float(max_age), entry.newest_time)
