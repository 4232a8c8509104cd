"""Infers sources from captured messages: a preset where one fits, and a new mapping where none does."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count
from typing import Any, NamedTuple

from sinknode.sources.config import get_preset_names, load_sources
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError
from sinknode.sources.parsers.json import load_json

SourceTables = dict[str, dict[str, Any]]

# Commands, echoes and discovery records of known families. They hold numbers, but no readings.
_NON_READING_PREFIXES = (
    "homeassistant/",
    "sinknode/",
    "esphome/discover/",
    "tasmota/discovery/",
    "stat/",
    "cmnd/",
)
# Leading topic levels that a preset reserves (default 1). A root such as `home` is shared with other devices.
_RESERVED_LEVEL_COUNTS = {"openmqttgateway": 2, "default": 0}
_NODE_KEYS = ("node", "device", "device_id", "sensor", "sensor_id", "id")
_TIME_KEYS = ("time", "timestamp", "ts")
_VALUE_LEVELS = ("state", "value")
_MAX_ROOT_LENGTH = 100

_PROBES: SourceTables = {
    "senml": {"format": "senml"},
    "json": {},
    "bare": {"topics": "{node}/{quantity}"},
    "influx": {"format": "influx"},
}


class CapturedMessage(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    time: float


class _TopicGroup(NamedTuple):
    """Topics that one pattern can cover."""

    root: str
    depth: int
    kind: str
    node_key: str = ""


def infer_sources(messages: Iterable[CapturedMessage]) -> SourceTables:
    """Return `[sources.NAME]` tables, new mappings first because they are the more specific."""
    presets, unmatched = _match_presets(messages)
    probes = {
        kind: Decoder(load_sources({kind: {"topics": "{node}/+"} | table})) for kind, table in _PROBES.items()
    }
    groups: dict[_TopicGroup, list[CapturedMessage]] = defaultdict(list)
    for message in unmatched:
        if group := _classify_message(message, probes):
            groups[group].append(message)
    zigbee_roots = {group.root for group in groups if group.kind == "zigbee2mqtt"}
    tables: SourceTables = {}
    for group, group_messages in sorted(groups.items()):
        table = (
            _build_zigbee_table(group.root)
            if group.root in zigbee_roots
            else _build_table(group, group_messages)
        )
        if table and table not in tables.values():
            tables[_choose_source_name(group.root, {*tables, *get_preset_names()})] = table
    return tables | {name: {} for name in get_preset_names() if name in presets}


def _choose_source_name(root: str, used_names: set[str]) -> str:
    stem = root.strip() or "source"
    names = chain([stem], (f"{stem}_{number}" for number in count(2)))
    return next(name for name in names if name not in used_names)


def _match_presets(messages: Iterable[CapturedMessage]) -> tuple[set[str], list[CapturedMessage]]:
    """Return the presets that match, and the messages outside their topic prefixes."""
    decoders = {name: Decoder(load_sources(name)) for name in get_preset_names()}
    presets, reserved_prefixes, unmatched = set(), set(), []
    for message in messages:
        if message.topic.startswith(_NON_READING_PREFIXES):
            continue
        name = next((name for name, decoder in decoders.items() if _matches_preset(decoder, message)), None)
        if name is None:
            unmatched.append(message)
        else:
            presets.add(name)
            reserved_prefixes.add(tuple(message.topic.split("/")[: _RESERVED_LEVEL_COUNTS.get(name, 1)]))
    return presets, [
        message
        for message in unmatched
        if reserved_prefixes.isdisjoint(tuple(message.topic.split("/")[:depth]) for depth in (1, 2))
    ]


def _matches_preset(decoder: Decoder, message: CapturedMessage) -> bool:
    """Return whether the preset accepts the message's topic and format, even if it holds no reading."""
    try:
        decoder.decode(message.topic, message.payload, False, message.time)
    except DecodeError as error:
        return error.cause in ("no_values", "not_listed", "cached")
    return bool(message.payload) and decoder.has_data_pattern(message.topic)


def _classify_message(message: CapturedMessage, probes: dict[str, Decoder]) -> _TopicGroup | None:
    levels = message.topic.split("/")
    if not message.topic.isprintable() or set(message.topic) & set("{}") or len(levels[0]) > _MAX_ROOT_LENGTH:
        return None
    is_json = message.payload.lstrip()[:1] in (b"{", b"[")
    kinds = ("senml", "json") if is_json else ("bare", "influx")
    kind = next((kind for kind in kinds if _has_readings(probes[kind], message)), None)
    # A bare ON is as likely a command as a reading.
    if kind is None or (kind == "bare" and not re.search(rb"\d", message.payload)):
        return None
    if kind != "json":
        return _TopicGroup(levels[0], len(levels), kind)
    document = _load_first_object(message)
    if "linkquality" in document:
        return _TopicGroup(levels[0], 0, "zigbee2mqtt")
    # A number called `id` may be a message counter.
    keys = (key for key in _NODE_KEYS if type(document.get(key)) in ((str,) if key == "id" else (str, int)))
    return _TopicGroup(levels[0], len(levels), kind, next(keys, ""))


def _has_readings(probe: Decoder, message: CapturedMessage) -> bool:
    try:
        return bool(probe.decode("node/quantity", message.payload, False, message.time))
    except DecodeError:
        return False


def _load_first_object(message: CapturedMessage) -> Any:
    parsed = load_json(message.payload)
    return parsed[0] if isinstance(parsed, list) else parsed


def _build_zigbee_table(root: str) -> dict[str, Any]:
    resend_topics = [f"{root}/bridge/state", "homeassistant/status"]
    return {"preset": "zigbee2mqtt", "topics": [f"{root}/{{node...}}"], "resends_after": resend_topics}


def _build_table(group: _TopicGroup, group_messages: list[CapturedMessage]) -> dict[str, Any] | None:
    pattern = _infer_pattern(group, [message.topic.split("/") for message in group_messages])
    keys = (
        {key for message in group_messages for key in _load_first_object(message)}
        if group.kind == "json"
        else set()
    )
    table = {
        "preset": group.kind if group.kind in ("senml", "influx") else None,
        "topics": [pattern],
        "node": group.node_key,
        "time": [key for key in _TIME_KEYS if key in keys],
    }
    return {key: value for key, value in table.items() if value} if pattern else None


def _infer_pattern(group: _TopicGroup, topics: list[list[str]]) -> str | None:
    # A level on which the topics differ identifies the device.
    device = "{scope}" if group.kind == "influx" else "+" if group.node_key else "{node}"
    levels = [column[0] if len(set(column)) == 1 else device for column in zip(*topics, strict=True)]
    end = len(levels)
    if group.kind == "bare":
        end -= 2 if levels[-1] in _VALUE_LEVELS else 1
        if end < 1:
            return None
        levels[end] = "{quantity}"
    if device == "{node}" and device not in levels:
        # Only one device was captured, so any level could be its name.
        if end > 1:
            levels[1:end] = [device] * (end - 1)
        elif group.root:
            levels[0] = f"{{node={group.root}}}"
        else:
            return None
    return "/".join(levels)
