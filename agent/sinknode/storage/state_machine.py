"""The engine and the gateway's own state, which change only through journal entries."""

from collections import deque
from collections.abc import Iterable

import msgspec

from sinknode.engine.core import Engine
from sinknode.engine.settings import Settings
from sinknode.errors import CorruptDataError
from sinknode.models import Models
from sinknode.records import LateReading, Output, Reading
from sinknode.serialization import pack, unpack
from sinknode.storage.journal import (
    BacklogDrained,
    ClockStep,
    Downtime,
    JournalEntry,
    NodeCommand,
    NoticeReceived,
    ReadingsReceived,
    Tick,
)
from sinknode.storage.snapshots import StoredSnapshot
from sinknode.storage.undated_backlog import UndatedBacklog

# Only a message that was unacknowledged when a connection ended can be delivered twice.
MAX_DELIVERY_IDS = 2000
NEGLIGIBLE_AGE_SECONDS = 1.0


class _GatewayState(msgspec.Struct):
    delivery_ids: list[int] = msgspec.field(name="receipts")
    undated_readings: list[Reading] = msgspec.field(name="undated")
    clock_step_count: int = 0


class EngineStateMachine:
    def __init__(self, settings: Settings, models: Models, snapshot: StoredSnapshot | None = None) -> None:
        self._undated = UndatedBacklog(settings.max_series)
        self.delivery_ids: deque[int] = deque(maxlen=MAX_DELIVERY_IDS)
        self.clock_step_count = 0
        if snapshot is None:
            self.engine = Engine(settings, models)
            return
        state = unpack(snapshot.gateway_state, _GatewayState)
        self.delivery_ids += state.delivery_ids
        self.clock_step_count = state.clock_step_count
        for reading in state.undated_readings:
            self._undated.add_reading(reading)
        try:
            self.engine = Engine.restore(snapshot.engine_state, settings, models)
        except Exception as error:  # An unusable snapshot must not make every later start fail.
            raise CorruptDataError(repr(error)) from error

    def encode_gateway_state(self) -> bytes:
        return pack(_GatewayState(list(self.delivery_ids), list(self._undated), self.clock_step_count))

    def apply_entry(self, entry: JournalEntry) -> list[Output]:
        """Return the outputs of `entry`. A command for an unknown node raises InputError, with no change."""
        match entry:
            case ReadingsReceived():
                if ids := entry.delivery_ids:
                    self.delivery_ids += [ids] if isinstance(ids, int) else ids
                if entry.is_undated_backlog:
                    return _mark_late(filter(None, map(self._undated.add_reading, entry.readings)))
                return self.engine.receive_all(entry.readings)
            case NoticeReceived(notice):
                # A reading that was queued before an offline notice must not mark its node online.
                stale = [] if notice.is_online else self._undated.pop_readings(notice.source, notice.node)
                return _mark_late(stale) + self.engine.receive(notice)
            case Tick():
                return self.engine.tick(entry.now)
            case ClockStep():
                self.clock_step_count += 1
                return self.engine.handle_clock_step(entry.now)
            case BacklogDrained():
                return self._release_undated(entry)
            case Downtime():
                self.engine.handle_downtime(entry.start, entry.end)
            case NodeCommand():
                self._execute_command(entry)
        return []

    def _release_undated(self, entry: BacklogDrained) -> list[Output]:
        """Date each newest reading `entry.now` if it is current at any possible age. The others are late."""
        current, stale = [], []
        for reading in self._undated.pop_readings():
            timing = self.engine.get_node_timing(reading.source, reading.node)
            if entry.max_age_seconds <= max(timing.max_age_seconds, NEGLIGIBLE_AGE_SECONDS):
                current.append(msgspec.structs.replace(reading, time=entry.now))
            else:
                stale.append(reading)
                self.engine.record_activity(reading.source, reading.node)
        return _mark_late(stale) + self.engine.receive_all(current)

    def _execute_command(self, command: NodeCommand) -> None:
        match command.action:
            case "reset":
                self.engine.reset_node(command.node)
            case "forget":
                self.engine.forget_node(command.node)
            case "mute":
                self.engine.mute_node(command.node, command.seconds)


def _mark_late(readings: Iterable[Reading]) -> list[Output]:
    return [LateReading(reading) for reading in readings]
