"""Turns MQTT messages and the wall clock into journal entries."""

import logging
import math
import time
import zlib

import msgspec

from sinknode.config import Config
from sinknode.engine.drops import DUPLICATE
from sinknode.mqtt.polled_client import ReceivedMessage
from sinknode.records import Availability, Reading
from sinknode.sources.config import load_sources
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError
from sinknode.sources.scope_registry import ScopeRegistry
from sinknode.storage.durable_engine import DurableEngine
from sinknode.storage.journal import (
    BacklogDrained,
    ClockStep,
    Downtime,
    NoticeReceived,
    ReadingsReceived,
    Tick,
)
from sinknode.telemetry import Telemetry

log = logging.getLogger("sinknode")

# A smaller clock correction can only move a reading to a slot that is still open.
MIN_CLOCK_STEP_SECONDS = 10.0
# Overdue slots close a few at a time, so that the connection and the watchdog are serviced in between.
MAX_TICK_STEP_SECONDS, TICK_BUDGET_SECONDS = 60.0, 0.05
# Outputs have times in microseconds, and a float holds the present time to a quarter of one.
ARRIVAL_TIME_STEP_SECONDS = 2e-6
# If the last arrival time is further ahead of the wall clock, the clock has stepped back.
MAX_ARRIVAL_LEAD_SECONDS = 1.0
# A delivery id is the message's checksum followed by its packet id.
_PACKET_ID_BITS = 16


class _Batch(msgspec.Struct):
    readings: list[Reading] = []
    delivery_ids: list[int] = []
    is_undated_backlog: bool = False


class MessageConsumer:
    def __init__(
        self, config: Config, durable_engine: DurableEngine, telemetry: Telemetry, scopes: ScopeRegistry
    ) -> None:
        self._durable_engine, self._telemetry = durable_engine, telemetry
        self._uses_wall_clock = config.clock == "wall"
        self._decoder = Decoder(
            load_sources(config.sources),
            replay=not self._uses_wall_clock,
            own_topics=[f"{config.homeassistant.prefix}/*/config"],
            on_error=self._record_error,
            skip_counts=telemetry.drops,
            scopes=scopes,
            on_availability=self._record_notice,
        )
        self.filters = self._decoder.filters
        self.message_count = self.reading_count = 0
        self.is_live = self._is_queued = False
        self._batch, self._arrival_time = _Batch(), -math.inf
        self._known_times: dict[tuple[str, str], float] = {}
        self._known_checksums: set[int] = set()
        self._clock_offset = time.time() - time.monotonic()

    def _record_error(self, error: DecodeError) -> None:
        self._telemetry.record_drop(error.cause, str(error), error.count)

    def consume_message(self, topic: str, message: ReceivedMessage, now: float) -> None:
        """Decode `message` into the current batch, which `flush_readings` passes to the engine."""
        self.message_count += 1
        # Distinct arrival times keep undated readings apart, in the duplicate filter and on `late`.
        now = self._arrival_time = max(now, self._arrival_time + ARRIVAL_TIME_STEP_SECONDS)
        try:
            readings = self._decoder.decode(topic, message.payload, message.is_retained, now)
        except DecodeError as error:
            self._record_error(error)
            return
        if message.is_retained:
            readings = self._remove_known_readings(message, readings)
        if not readings:
            return
        is_undated = self._decoder.used_arrival_time
        if (is_undated and self._is_queued) != self._batch.is_undated_backlog:
            self.flush_readings()
            self._batch = _Batch(is_undated_backlog=is_undated and self._is_queued)
        # A long list would overflow the engine's duplicate filter.
        if is_undated or len(readings) > 1:
            delivery_id = _compute_checksum(message) << _PACKET_ID_BITS | message.packet_id
            if message.is_redelivery and delivery_id in self._durable_engine.state.delivery_ids:
                return
            self._batch.delivery_ids.append(delivery_id)
            if is_undated and len(readings) > 1:
                readings = [
                    self._assign_arrival_time(reading) if reading.time == now else reading
                    for reading in readings
                ]
        self._batch.readings += readings

    def _remove_known_readings(self, message: ReceivedMessage, readings: list[Reading]) -> list[Reading]:
        """Return those readings of a retained message that no earlier connection has received."""
        engine = self._durable_engine.state.engine
        # A timestamp that was too far ahead, and was replaced by the arrival time, is plausible by now.
        is_known = _compute_checksum(message) in self._known_checksums
        new_readings = []
        for reading in readings:
            # Cached, so that a node's retained messages on different topics do not hide each other.
            key = reading.source, reading.node
            if key not in self._known_times:
                self._known_times[key] = engine.get_node_timing(*key).newest_time
            if is_known or reading.time <= self._known_times[key]:
                self._telemetry.drops[DUPLICATE] += len(reading.values)
            else:
                new_readings.append(reading)
        return new_readings

    def _record_notice(self, notice: Availability) -> None:
        self.flush_readings()
        self._durable_engine.apply_entry(NoticeReceived(notice))

    def _assign_arrival_time(self, reading: Reading) -> Reading:
        self._arrival_time += ARRIVAL_TIME_STEP_SECONDS
        return msgspec.structs.replace(reading, time=self._arrival_time)

    def flush_readings(self) -> None:
        if (batch := self._batch).readings:
            self._batch = _Batch()
            self.reading_count += len(batch.readings)
            entry = ReadingsReceived(batch.readings, batch.delivery_ids or None, batch.is_undated_backlog)
            self._durable_engine.apply_entry(entry)

    def start_backlog(self, now: float, *, is_queued: bool) -> None:
        """Record that messages were missed. With `is_queued`, the next messages may be of any age."""
        self.is_live = False
        self._is_queued |= is_queued
        self._known_times.clear()
        delivery_ids = self._durable_engine.state.delivery_ids
        self._known_checksums = {delivery_id >> _PACKET_ID_BITS for delivery_id in delivery_ids}
        self._record_downtime(now)

    def end_backlog(self, now: float) -> None:
        self.flush_readings()
        self.is_live, self._is_queued = True, False
        self._durable_engine.apply_entry(BacklogDrained(now, self._record_downtime(now)))
        self._durable_engine.live_time = now

    def _record_downtime(self, now: float) -> float:
        """Return the seconds since the agent was last live; infinite if the clock has stepped back since."""
        # Format 1 stored no live time, but its last tick is close to it.
        start = self._durable_engine.live_time or self._durable_engine.state.engine.now
        if self._uses_wall_clock and -math.inf < start < now:
            self._durable_engine.apply_entry(Downtime(start, now))
        return now - start if start <= now else math.inf

    def update_clock(self, now: float) -> None:
        """Journal a step of the wall clock. A forward step while not live counts as downtime."""
        offset = now - time.monotonic()
        step, self._clock_offset = offset - self._clock_offset, offset
        # Compared with the engine, to also detect a restart at an earlier wall time.
        engine_lead = self._durable_engine.state.engine.now - now
        has_stepped = abs(step) > MIN_CLOCK_STEP_SECONDS
        if self._uses_wall_clock and (engine_lead > MIN_CLOCK_STEP_SECONDS or (self.is_live and has_stepped)):
            log.warning("the clock stepped by %+.0f s", step if has_stepped else -engine_lead)
            self._durable_engine.apply_entry(ClockStep(now))
        if self._arrival_time > now + MAX_ARRIVAL_LEAD_SECONDS:
            self._arrival_time = -math.inf
        if self.is_live:
            self._durable_engine.live_time = now

    def close_slots(self, now: float) -> float:
        """Tick past the engine's overdue deadlines, and return the seconds until the next one."""
        engine, stop_at = self._durable_engine.state.engine, time.monotonic() + TICK_BUDGET_SECONDS
        if self._uses_wall_clock and engine.now == -math.inf:
            self._durable_engine.apply_entry(Tick(now))
        while (deadline := engine.get_next_deadline()) is not None:
            if deadline > now or time.monotonic() > stop_at:
                return deadline - time.time()
            self._durable_engine.apply_entry(
                Tick(min(now, max(deadline, engine.now) + MAX_TICK_STEP_SECONDS))
            )
            if engine.get_next_deadline() == deadline:
                # The engine failed, and an immediate retry would only fill the journal.
                break
        return math.inf


def _compute_checksum(message: ReceivedMessage) -> int:
    return zlib.crc32(message.payload, zlib.crc32(message.topic))
