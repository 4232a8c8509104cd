"""Routes MQTT messages to sources, which decode them."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

import msgspec

from sinknode.names import quote_text
from sinknode.records import Availability, Reading
from sinknode.sources.availability import Publisher, parse_availability
from sinknode.sources.config import SourceConfig
from sinknode.sources.errors import DecodeError, merge_errors
from sinknode.sources.name_filter import MAX_CACHED_NAME_COUNT, compile_globs
from sinknode.sources.resend_filter import ResendFilter
from sinknode.sources.scope_registry import ScopeRegistry
from sinknode.sources.source_decoder import DataTopic, SourceDecoder
from sinknode.sources.topic_pattern import find_match, remove_covered_filters

MAX_TOPIC_LENGTH = 512
OWN_TOPICS = ("sinknode/*", "homeassistant/*/config")


class _Route(msgspec.Struct, frozen=True, gc=False):
    data: tuple[SourceDecoder, DataTopic] | None = None
    publishers: tuple[tuple[SourceDecoder, Publisher], ...] = ()
    resend_filters: tuple[ResendFilter, ...] = ()


class Decoder:
    """Routes each message to the first source with a matching topic pattern.

    With `replay`, device times are taken as they are. Topics matching the globs in `own_topics` are never
    read. A value that is not returned is counted exactly once: in the error raised, in an error passed to
    `on_error`, or, if dropping it is routine, in `skip_counts` by cause. `on_availability` receives the
    sources' online and offline notices.
    """

    def __init__(
        self,
        sources: dict[str, SourceConfig],
        *,
        replay: bool = False,
        own_topics: Iterable[str] = (),
        on_error: Callable[[DecodeError], None] = lambda error: None,
        on_availability: Callable[[Availability], None] = lambda notice: None,
        skip_counts: Counter[str] | None = None,
        scopes: ScopeRegistry | None = None,
    ) -> None:
        self.skip_counts = Counter[str]() if skip_counts is None else skip_counts
        self.used_arrival_time = False
        """Whether a reading that `decode` last returned is dated by, or relative to, its arrival."""
        scopes = scopes or ScopeRegistry()
        self._sources = [
            SourceDecoder(name, source, replay, scopes, self.skip_counts) for name, source in sources.items()
        ]
        self._on_error, self._on_availability = on_error, on_availability
        self._is_own_topic = compile_globs([*OWN_TOPICS, *own_topics])
        self._get_route = lru_cache(MAX_CACHED_NAME_COUNT)(self._find_route)
        self.filters = remove_covered_filters(name for source in self._sources for name in source.filters)

    def decode(self, topic: str, payload: bytes, retained: bool, now: float) -> list[Reading]:
        """Return the message's readings, dated `now` if they have no timestamp.

        Raises DecodeError, and nothing else, if there is an error and no reading.
        """
        readings: list[Reading] = []
        errors: list[DecodeError] = []
        try:
            route = self._get_route(topic)
            if route.publishers or route.resend_filters:
                self._handle_availability(route, payload, retained, now)
            # An empty payload deletes a retained message.
            if route.data and payload:
                source, data_topic = route.data
                readings = source.decode_readings(data_topic, payload, retained, now, errors)
                self.used_arrival_time = source.used_arrival_time
        except DecodeError as error:
            errors.append(error)
        if errors:
            errors = merge_errors(errors, f"{quote_text(topic)}: ")
            for reported_error in errors if readings else errors[:-1]:
                self._on_error(reported_error)
            if not readings:
                raise errors.pop()
        return readings

    def has_data_pattern(self, topic: str) -> bool:
        """Return whether one of a source's `topics` matches `topic`, even if the source ignores it."""
        return any(source.match_topic(topic) for source in self._sources)

    def _handle_availability(self, route: _Route, payload: bytes, retained: bool, now: float) -> None:
        is_online = parse_availability(payload)
        if is_online is None:
            return
        if is_online and not retained:
            for resend_filter in route.resend_filters:
                resend_filter.expect_resend(now)
        for source, publisher in route.publishers:
            for notice in source.build_notices(publisher, is_online, retained, now):
                self._on_availability(notice)

    def _find_route(self, topic: str) -> _Route:
        if len(topic) > MAX_TOPIC_LENGTH:
            reason = f"the topic has {len(topic):,} characters; the limit is {MAX_TOPIC_LENGTH}"
            raise DecodeError("too_large", reason)
        if self._is_own_topic(topic):
            return _Route()
        publishers = tuple(
            (source, publisher)
            for source in self._sources
            if (publisher := source.availability.find_publisher(topic))
        )
        resend_filters = tuple(
            source.resend_filter
            for source in self._sources
            if source.resend_filter and find_match(source.resend_patterns, topic)
        )
        is_known = bool(publishers or resend_filters)
        for source in () if resend_filters else self._sources:
            if data_topic := source.match_topic(topic):
                if not source.is_ignored_topic(topic):
                    return _Route((source, data_topic), publishers)
                is_known = True
        if not is_known:
            raise DecodeError("unknown_topic", "no source has a pattern for this topic")
        return _Route(None, publishers, resend_filters)
