"""Converts one source's payloads to readings and availability notices."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC
from functools import lru_cache
from typing import Any, NamedTuple

from sinknode.names import quote_text
from sinknode.records import Availability, Reading
from sinknode.sources.availability import AvailabilityTracker, Publisher
from sinknode.sources.config import SourceConfig, get_engine_source_names
from sinknode.sources.errors import DecodeError, merge_errors
from sinknode.sources.name_filter import NameFilter, compile_globs
from sinknode.sources.parsers.influx import parse_influx
from sinknode.sources.parsers.json import parse_json
from sinknode.sources.parsers.record import (
    MAX_FIELD_COUNT,
    MAX_PAYLOAD_BYTES,
    TOO_MANY_FIELDS_REASON,
    ParsedRecord,
    count_values,
)
from sinknode.sources.parsers.senml import parse_senml
from sinknode.sources.resend_filter import ResendFilter
from sinknode.sources.scope_registry import Scope, ScopeRegistry
from sinknode.sources.topic_pattern import TopicPattern, find_match
from sinknode.sources.value_extractor import ValueExtractor
from sinknode.times import DAY_SECONDS, parse_device_time, parse_zone

# A time outside these limits comes from an unset or wrong clock. The age limit allows for a backlog.
MAX_AHEAD_SECONDS = 60.0
MAX_AGE_SECONDS = 365.0 * DAY_SECONDS
_TIME_LIMITS = f"over {MAX_AHEAD_SECONDS:g} s ahead or over {MAX_AGE_SECONDS / DAY_SECONDS:g} days old"
# Bounds the memory that a payload of invalid records takes.
_MAX_UNMERGED_ERROR_COUNT = 100

_PARSERS: dict[str, Callable[[bytes, SourceConfig, str, str], Iterable[ParsedRecord | DecodeError]]] = {
    "json": parse_json,
    "senml": parse_senml,
    "influx": parse_influx,
}


class DataTopic(NamedTuple):
    """What a topic determines about the readings on it."""

    node: str
    quantity: str
    scope: Scope | None
    bridge: str
    is_switch: bool


class SourceDecoder:
    """Decodes the messages of the source `name`. `Decoder` describes the other parameters."""

    def __init__(
        self, name: str, source: SourceConfig, replay: bool, scopes: ScopeRegistry, skip_counts: Counter[str]
    ) -> None:
        self._name, self._source, self._replay = name, source, replay
        self._scopes, self._skip_counts = scopes, skip_counts
        self._engine_sources = get_engine_source_names(name, source)
        self._parse = _PARSERS[source.format]
        self._patterns = [TopicPattern(pattern) for pattern in source.topics]
        self.resend_patterns = [TopicPattern(pattern) for pattern in source.resends_after]
        self.is_ignored_topic = compile_globs(source.ignore_topics)
        self._is_switch_topic = compile_globs(source.switch_topics)
        self._is_on_change = lru_cache(maxsize=4096)(compile_globs(source.on_change_quantities))
        self._name_filter = NameFilter(source)
        self._extractor = ValueExtractor(self._name_filter, skip_counts)
        self._zone = parse_zone(source.timezone) if source.timezone else UTC if replay else None
        self.resend_filter = ResendFilter() if source.repeat_window or source.resends_after else None
        self.used_arrival_time = False
        self.availability = AvailabilityTracker(source)
        patterns = self._patterns + self.resend_patterns + self.availability.patterns
        self.filters = [pattern.filter for pattern in patterns]

    def match_topic(self, topic: str) -> DataTopic | None:
        match = find_match(self._patterns, topic)
        if match is None:
            return None
        scope = (f"topic={match.scope}",) if match.scope else ()
        has_scope = self._source.format == "influx" or any("{scope" in text for text in self._source.topics)
        return DataTopic(
            match.node,
            match.quantity,
            scope if has_scope else None,
            self.availability.find_bridge(topic),
            bool(self._is_switch_topic(topic)),
        )

    def decode_readings(
        self, topic: DataTopic, payload: bytes, retained: bool, now: float, errors: list[DecodeError]
    ) -> list[Reading]:
        """Return the payload's readings. Every other value is added to `errors` or to the skip counts."""
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise DecodeError("too_large", f"the payload exceeds the limit of {MAX_PAYLOAD_BYTES:,} bytes")
        readings, self.used_arrival_time = [], False
        for record in self._parse(payload, self._source, topic.node, topic.quantity):
            if len(errors) > _MAX_UNMERGED_ERROR_COUNT:
                errors[:] = merge_errors(errors)
            if isinstance(record, DecodeError):
                errors.append(record)
                continue
            try:
                reading = self._build_reading(record, retained, now, errors)
            except DecodeError as error:
                errors.append(error)
                continue
            if reading is None:
                continue
            if self._source.will_topics or topic.bridge:
                self.availability.record_reading(reading, topic.node, topic.bridge, now)
            if self.resend_filter and self.resend_filter.is_repeat(reading, self._source.repeat_window or 0):
                self._skip_counts["repeated"] += len(reading.values)
            elif topic.scope is None and not self._has_on_change_part(topic, reading):
                readings.append(reading)
            else:
                readings += self._split_reading(reading, topic, record.scope, errors)
        return readings

    def build_notices(
        self, publisher: Publisher, is_online: bool, retained: bool, now: float
    ) -> list[Availability]:
        if publisher.is_will and self.availability.is_sleeping(publisher.name, is_online, retained, now):
            return []
        nodes: Iterable[str | None] | None = None
        if not publisher.name:
            nodes = [None]
        elif publisher.is_bridge:
            nodes = self.availability.update_bridge(publisher.name, is_online)
        if nodes is None:
            # A device's topic prefix is by default its name, so that also serves until it has reported.
            try:
                nodes = list(filter(None, [self._name_filter.resolve_node(publisher.name)]))
            except ValueError:
                return []
        return [
            Availability(time=now, source=source, node=node, is_online=is_online)
            for node in nodes
            for source in self._engine_sources
        ]

    def _build_reading(
        self, record: ParsedRecord, retained: bool, now: float, errors: list[DecodeError]
    ) -> Reading | None:
        node = self._resolve_node(record)
        if node is None or record.is_ignored:
            self._skip_counts["ignored"] += count_values(record.fields)
            return None
        fields = record.fields
        if record.units:
            fields = self._scopes.qualify_fields(self._name, node, fields, record.units)
        values = self._extractor.extract_values(fields, errors)
        if not values:
            return None
        device_time = None if record.time is None else self._parse_time(record.time, now, len(values), errors)
        time = device_time
        if time is None:
            time, self.used_arrival_time = _get_arrival_time(record.age, retained, now, len(values)), True
        reading = Reading(time, node, values, self._name)
        if self.resend_filter and device_time is None and self.resend_filter.is_resent(reading):
            raise DecodeError("cached", "the bridge is resending its cache", len(values))
        return reading

    def _resolve_node(self, record: ParsedRecord) -> str | None:
        if len(record.fields) > MAX_FIELD_COUNT:
            raise DecodeError("too_large", TOO_MANY_FIELDS_REASON)
        try:
            return self._name_filter.resolve_node(record.node)
        except ValueError as error:
            count = count_values(record.fields) or 1
            if record.node:
                raise DecodeError("bad_name", str(error), count) from None
            raise DecodeError("no_node", "neither the topic nor the payload names a node", count) from None

    def _has_on_change_part(self, topic: DataTopic, reading: Reading) -> bool:
        return len(self._engine_sources) > 1 and (
            topic.is_switch or any(map(self._is_on_change, reading.values))
        )

    def _split_reading(
        self, reading: Reading, topic: DataTopic, record_scope: Scope, errors: list[DecodeError]
    ) -> list[Reading]:
        """Move values to the on-change source, and to a qualified node if another scope owns the series."""
        groups: dict[tuple[str, str], dict[str, float]] = {}
        scope = None if topic.scope is None else topic.scope + record_scope
        for quantity, value in reading.values.items():
            node = reading.node
            try:
                if scope is not None:
                    node = self._scopes.qualify_node(self._name, node, quantity, scope)
            except ValueError as error:
                errors.append(DecodeError("bad_name", str(error)))
                continue
            source = (
                self._engine_sources[-1] if topic.is_switch or self._is_on_change(quantity) else self._name
            )
            groups.setdefault((node, source), {})[quantity] = value
        return [Reading(reading.time, node, values, source) for (node, source), values in groups.items()]

    def _parse_time(self, raw: Any, now: float, value_count: int, errors: list[DecodeError]) -> float | None:
        """Return the device time, or None if the arrival time is to be used."""
        try:
            time = parse_device_time(raw, self._zone)
            if time is None or self._replay or -MAX_AHEAD_SECONDS <= now - time <= MAX_AGE_SECONDS:
                return time
        except ValueError:
            if self._replay:
                raise DecodeError(
                    "bad_time", f"timestamp {quote_text(raw)} is unparsable", value_count
                ) from None
        reason = f"timestamp {quote_text(raw)} is unparsable, {_TIME_LIMITS}; using the arrival time"
        errors.append(DecodeError("bad_time", reason))
        return None


def _get_arrival_time(age: float, retained: bool, now: float, value_count: int) -> float:
    if retained:
        raise DecodeError(
            "retained", "a retained message with no time of its own may be of any age", value_count
        )
    if not -MAX_AHEAD_SECONDS <= age <= MAX_AGE_SECONDS:
        raise DecodeError("bad_time", f"the relative time {-age} s is {_TIME_LIMITS}", value_count)
    return now - age
