"""Turns the engine's outputs into Home Assistant devices, by MQTT discovery.

Names reach Home Assistant only as JSON strings. Topics hold ids made from them, and templates are constants.
"""

import hashlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import msgspec

from sinknode.bounded_dict import BoundedDict
from sinknode.engine.settings import Settings
from sinknode.outputs.alerts import get_severity_rank, is_notifiable
from sinknode.outputs.entity_classes import describe_series, is_binary_value
from sinknode.outputs.topics import MqttMessage
from sinknode.records import INCIDENT_KINDS, QUALITY_NAMES, CleanSlot, IncidentMessage, Output

INCIDENT_EVENT_TYPES = [kind + suffix for suffix in ("", "_closed") for kind in INCIDENT_KINDS]
ALERT_EVENT_TYPES = ["warning", "critical", "closed"]
_PROBLEM_KINDS = ("fault", "silent")


@dataclass
class _Series:
    state: MqttMessage
    options: dict[str, str]
    """The platform, classes and unit."""
    has_value: bool


@dataclass
class _Node:
    id: str
    series: dict[str, _Series] = field(default_factory=dict)
    incidents: dict[str, IncidentMessage] = field(default_factory=dict)
    """The latest message of each open incident, by id."""


class HomeAssistantDiscovery:
    """Configs and states are retained, and sent when they change. The agent's will marks them stale."""

    def __init__(self, base: str, settings: Settings, prefix: str = "homeassistant") -> None:
        self._discovery_prefix, self._settings = prefix, settings
        self._site = base.rpartition("/")[2]
        self._site_id = _make_identifier(base)
        self._topic_prefix = f"{base}/homeassistant"
        self._agent_availability = {"topic": f"{base}/status"}
        self._origin = {"name": "sinknode", "sw_version": version("sinknode")}
        self._nodes: BoundedDict[str, _Node] = BoundedDict(settings.max_series)
        self._open_incidents: dict[str, IncidentMessage] = {}
        self._is_site_announced = False

    def build_messages(self, output: Output) -> list[MqttMessage]:
        messages = [] if self._is_site_announced else [self._build_site_config()]
        self._is_site_announced = True
        if isinstance(output, CleanSlot):
            messages += self._build_slot_messages(output)
        elif isinstance(output, IncidentMessage):
            messages += self._build_incident_messages(output)
        return messages

    def restore_incidents(self, open_incidents: Iterable[IncidentMessage]) -> None:
        """Record the incidents that were open before a restart, without firing the event entities."""
        for message in open_incidents:
            self._track_incident(message)

    def build_birth_messages(self, payload: bytes) -> list[MqttMessage]:
        """Return all configs, then all states, if `payload` says that Home Assistant is online."""
        if payload != b"online":
            return []
        configs, states = [self._build_site_config()], []
        for name, node in self._nodes.items():
            if node.series:
                configs.append(self._build_node_config(name, node))
                states += [self._build_health_state(node), *(series.state for series in node.series.values())]
        return configs + states

    def remove_node(self, name: str) -> list[MqttMessage]:
        """Return the empty messages that delete the node's retained ones."""
        node = self._get_node(name)
        del self._nodes[name]
        topics = [self._get_config_topic(self._get_device_id(node)), self._get_health_topic(node)]
        topics += [series.state.topic for series in node.series.values()]
        return [MqttMessage(topic, b"", True) for topic in topics]

    def _build_slot_messages(self, slot: CleanSlot) -> list[MqttMessage]:
        source = self._settings.get_source(slot.source)
        states, changed_nodes = [], {}
        columns = (column.tolist() for column in (slot.value, slot.quality, slot.raw, slot.margin))
        for name, quantity, value, quality, raw, margin in zip(
            slot.nodes, slot.quantities, *columns, strict=True
        ):
            node = self._get_node(name)
            series = node.series.get(quantity)
            topic = (
                series.state.topic
                if series
                else f"{self._topic_prefix}/{node.id}/{_make_identifier(quantity)}"
            )
            state = _build_series_state(topic, value, quality, raw, margin)
            if series and series.state == state:
                continue
            states.append(state)
            if (
                series
                and series.has_value
                and (series.options["platform"] == "sensor" or is_binary_value(value))
            ):
                series.state = state
                continue
            node.series[quantity] = _Series(
                state, describe_series(quantity, source, value), not math.isnan(value)
            )
            changed_nodes[name] = node
        configs = [self._build_node_config(name, node) for name, node in changed_nodes.items()]
        return configs + [self._build_health_state(node) for node in changed_nodes.values()] + states

    def _build_incident_messages(self, message: IncidentMessage) -> list[MqttMessage]:
        previous = self._open_incidents.get(message.id)
        nodes = self._track_incident(message)
        is_shown = message.kind in _PROBLEM_KINDS or message.severity != "info"
        messages = [self._build_health_state(node) for node in nodes if is_shown]
        is_closed = message.state == "closed"
        if message.state != "update":
            messages.append(self._build_event("incident", message.kind + "_closed" * is_closed, message))
        if is_notifiable(message, previous):
            messages.append(self._build_event("alert", "closed" if is_closed else message.severity, message))
        return messages

    def _track_incident(self, message: IncidentMessage) -> list[_Node]:
        """Record an incident's latest message, and return the nodes that it concerns or did concern."""
        previous = self._open_incidents.pop(message.id, None)
        nodes = {
            name: self._nodes[name] for name in (previous.nodes if previous else ()) if name in self._nodes
        }
        for node in nodes.values():
            node.incidents.pop(message.id, None)
        if message.state != "closed":
            self._open_incidents[message.id] = message
            for name in message.nodes:
                nodes[name] = self._get_node(name)
                nodes[name].incidents[message.id] = message
        return list(nodes.values())

    def _get_node(self, name: str) -> _Node:
        """Return the node, created if it is new, and mark it as the most recently used."""
        node = self._nodes[name] = self._nodes.get(name) or _Node(_make_identifier(name))
        return node

    def _build_health_state(self, node: _Node) -> MqttMessage:
        incidents = sorted(node.incidents.values(), key=get_severity_rank, reverse=True)
        problems = [message for message in incidents if message.kind in _PROBLEM_KINDS]
        alerts = [message for message in incidents if message.severity != "info"]
        state = {
            "availability": "offline" if any(message.kind == "silent" for message in problems) else "online",
            "problem": "ON" if problems else "OFF",
            "attributes": {
                "reasons": [message.text for message in problems],
                "severity": problems[0].severity if problems else None,
            },
            "alert": alerts[0].severity if alerts else "ok",
            "alert_attributes": {"reasons": [message.text for message in alerts]},
        }
        return _build_retained(self._get_health_topic(node), state)

    def _build_event(self, entity: str, event_type: str, message: IncidentMessage) -> MqttMessage:
        payload = msgspec.json.encode({"event_type": event_type} | msgspec.to_builtins(message))
        return MqttMessage(f"{self._topic_prefix}/{entity}", payload, False)

    def _build_site_config(self) -> MqttMessage:
        components = {
            entity: {
                "platform": "event",
                "name": entity.title(),
                "state_topic": f"{self._topic_prefix}/{entity}",
                "event_types": event_types,
                "availability": [self._agent_availability],
            }
            for entity, event_types in (("incident", INCIDENT_EVENT_TYPES), ("alert", ALERT_EVENT_TYPES))
        }
        return self._build_config(self._site_id, f"sinknode {self._site}", components)

    def _build_node_config(self, name: str, node: _Node) -> MqttMessage:
        topic = self._get_health_topic(node)
        components: dict[str, dict[str, Any]] = {
            "problem": {
                "platform": "binary_sensor",
                "name": "Problem",
                "device_class": "problem",
                "availability": [self._agent_availability],
                **_build_state_options(topic, "value_json.problem"),
            },
            "alert": {
                "platform": "sensor",
                "name": "Alert",
                "device_class": "enum",
                "options": ["ok", "warning", "critical"],
                "availability": [self._agent_availability],
                **_build_state_options(topic, "value_json.alert", "alert_attributes"),
            },
        }
        for quantity, series in node.series.items():
            components[_make_identifier(quantity)] = self._build_series_entity(node, quantity, series)
        return self._build_config(self._get_device_id(node), f"{name} (clean)", components)

    def _build_series_entity(self, node: _Node, quantity: str, series: _Series) -> dict[str, Any]:
        topic, is_sensor = series.state.topic, series.options["platform"] == "sensor"
        return {
            "name": quantity,
            "availability_mode": "all",
            "availability": [
                self._agent_availability,
                {"topic": self._get_health_topic(node), "value_template": "{{ value_json.availability }}"},
                {
                    "topic": topic,
                    "value_template": "{{ 'offline' if value_json.value is none else 'online' }}",
                },
            ],
            **series.options,
            **_build_state_options(
                topic, "value_json.value" if is_sensor else "'ON' if value_json.value else 'OFF'"
            ),
        }

    def _build_config(self, device_id: str, name: str, components: dict[str, dict[str, Any]]) -> MqttMessage:
        config = {
            "device": {"identifiers": [device_id], "name": name, "manufacturer": "sinknode"},
            "origin": self._origin,
            "components": {
                key: item | {"unique_id": f"{device_id}_{key}"} for key, item in components.items()
            },
            "qos": 1,
        }
        return _build_retained(self._get_config_topic(device_id), config)

    def _get_device_id(self, node: _Node) -> str:
        return f"{self._site_id}_{node.id}"

    def _get_config_topic(self, device_id: str) -> str:
        return f"{self._discovery_prefix}/device/{device_id}/config"

    def _get_health_topic(self, node: _Node) -> str:
        return f"{self._topic_prefix}/{node.id}/health"


def _make_identifier(name: str) -> str:
    """Return `name` reduced to Home Assistant's alphabet, with a hash that keeps distinct names distinct."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name)[:32]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def _build_state_options(topic: str, expression: str, attributes_key: str = "attributes") -> dict[str, str]:
    return {
        "state_topic": topic,
        "value_template": f"{{{{ {expression} }}}}",
        "json_attributes_topic": topic,
        "json_attributes_template": f"{{{{ value_json.{attributes_key} | tojson }}}}",
    }


def _build_series_state(topic: str, value: float, quality: int, raw: float, margin: float) -> MqttMessage:
    attributes: dict[str, Any] = {"quality": QUALITY_NAMES[quality]}
    # Home Assistant stores each distinct set of attributes, so `raw` does not repeat the value.
    if not math.isnan(raw) and raw != value:
        attributes["raw"] = raw
    if not math.isnan(margin):
        attributes["margin"] = margin
    return _build_retained(topic, {"value": value, "attributes": attributes})


def _build_retained(topic: str, payload: dict[str, Any]) -> MqttMessage:
    return MqttMessage(topic, msgspec.json.encode(payload), True)
