"""Converts a source's availability messages and last wills to notices for the engine."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from sinknode.bounded_dict import BoundedDict
from sinknode.records import Reading
from sinknode.sources.config import SourceConfig
from sinknode.sources.topic_pattern import TopicPattern

# A device that sleeps between reports disconnects within this time of connecting, after few reports.
MAX_AWAKE_SECONDS = 300.0
MAX_AWAKE_REPORT_COUNT = 2
_MAX_ENTRY_COUNT = 10_000
_MAX_STATE_BYTES = 16
_IS_ONLINE = {"online": True, "true": True, "up": True, "offline": False, "false": False, "down": False}


class _StatePayload(msgspec.Struct):
    state: str = ""
    status: str = ""


class Publisher(NamedTuple):
    """The sender of an availability topic: one node, a bridge to some nodes, or neither for all nodes."""

    name: str
    """The node as the topic names it, or the bridge's topic prefix."""
    is_bridge: bool
    is_will: bool


@dataclass(slots=True)
class _Connection:
    start_time: float
    follows_short_connection: bool
    report_counts: Counter[str] = field(default_factory=Counter)
    is_short: bool = False


def parse_availability(payload: bytes) -> bool | None:
    """Return whether `payload` says online, or None if it says neither online nor offline."""
    try:
        message = msgspec.json.decode(payload, type=_StatePayload)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        text = payload[:_MAX_STATE_BYTES].decode(errors="replace")
        return _IS_ONLINE.get(text.strip().strip('"').lower())
    return _IS_ONLINE.get((message.state or message.status).lower())


class AvailabilityTracker:
    """Tracks one source's bridges and connections, to determine which nodes a message concerns."""

    def __init__(self, source: SourceConfig) -> None:
        self._will_patterns = [TopicPattern(pattern) for pattern in source.will_topics]
        self.patterns = [TopicPattern(pattern) for pattern in source.availability_topics]
        self.patterns += self._will_patterns
        self._bridges_by_node: BoundedDict[str, set[str]] = BoundedDict(_MAX_ENTRY_COUNT)
        self._offline_bridges: set[str] = set()
        self._connections: BoundedDict[str, _Connection] = BoundedDict(_MAX_ENTRY_COUNT)

    def find_publisher(self, topic: str) -> Publisher | None:
        for pattern in self.patterns:
            if match := pattern.match(topic):
                name = match.node if pattern.has_node else pattern.match_prefix(topic)
                return Publisher(name, bool(name) and not pattern.has_node, pattern in self._will_patterns)
        return None

    def find_bridge(self, data_topic: str) -> str:
        """Return the prefix that `data_topic` shares with a bridge's availability topic, or ""."""
        prefixes = (pattern.match_prefix(data_topic) for pattern in self.patterns if not pattern.has_node)
        return next(filter(None, prefixes), "")

    def record_reading(self, reading: Reading, topic_node: str, bridge: str, now: float) -> None:
        if bridge:
            self._offline_bridges.discard(bridge)
            bridges = self._bridges_by_node[reading.node] = self._bridges_by_node.get(reading.node, set())
            bridges.add(bridge)
        connection = self._connections.get(bridge or topic_node)
        if connection and now - connection.start_time <= MAX_AWAKE_SECONDS:
            connection.report_counts.update(reading.values.keys())

    def is_sleeping(self, name: str, is_online: bool, retained: bool, now: float) -> bool:
        """Record a message on a will topic, and return whether it may only mean that the device sleeps."""
        if retained:
            return not is_online
        connection = self._connections.get(name)
        if is_online:
            self._connections[name] = _Connection(now, bool(connection and connection.is_short))
        if is_online or connection is None:
            return False
        connection.is_short = now - connection.start_time <= MAX_AWAKE_SECONDS
        report_count = max(connection.report_counts.values(), default=0)
        return connection.is_short and (
            connection.follows_short_connection or report_count <= MAX_AWAKE_REPORT_COUNT
        )

    def update_bridge(self, bridge: str, is_online: bool) -> list[str] | None:
        """Return the bridge's nodes, less those still online through another, or None if it has none."""
        nodes = [node for node, bridges in self._bridges_by_node.items() if bridge in bridges]
        if not nodes:
            return None
        if is_online:
            self._offline_bridges.discard(bridge)
            return nodes
        self._offline_bridges.add(bridge)
        return [node for node in nodes if self._bridges_by_node[node] <= self._offline_bridges]
