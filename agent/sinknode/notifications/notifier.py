"""Queues alerts in the transaction that commits them, and delivers them afterwards."""

import sqlite3
import time
from functools import partial

from sinknode.notifications.config import NotifyConfig, index_by_name
from sinknode.notifications.destination import Destination
from sinknode.notifications.formatting import format_notification
from sinknode.notifications.queue import append_messages, delete_other_destinations, replace_open_alert
from sinknode.outputs.alerts import is_notifiable
from sinknode.records import IncidentMessage, Output
from sinknode.telemetry import Telemetry
from sinknode.times import parse_zone

DRAIN_TIMEOUT_SECONDS = 1.0


class Notifier:
    """All methods run on the thread that owns the store."""

    def __init__(
        self, configs: tuple[NotifyConfig, ...], site: str, timezone: str | None, telemetry: Telemetry
    ) -> None:
        format_messages = partial(format_notification, site, parse_zone(timezone or "UTC"))
        self._telemetry = telemetry
        self._destinations = [
            Destination(name, config, format_messages, telemetry)
            for name, config in index_by_name(configs).items()
        ]

    def prune_queue(self, db: sqlite3.Connection) -> None:
        """Drop the messages queued for destinations that the config no longer has."""
        if count := delete_other_destinations(db, [destination.name for destination in self._destinations]):
            self._telemetry.record_drop("notify destination removed", count=count)

    def write_outputs(self, db: sqlite3.Connection, outputs: list[Output]) -> None:
        if not self._destinations:
            return
        messages = [
            output
            for output in outputs
            if isinstance(output, IncidentMessage)
            and output.severity != "info"
            and is_notifiable(output, replace_open_alert(db, output))
        ]
        for destination in self._destinations if messages else ():
            accepted = list(filter(destination.accepts_message, messages))
            if dropped_count := append_messages(db, destination.name, accepted):
                self._telemetry.record_drop("notify queue full", destination.name, dropped_count)

    def poll(self, db: sqlite3.Connection, now: float) -> None:
        for destination in self._destinations:
            destination.poll(db, now)

    def drain(self, db: sqlite3.Connection) -> None:
        deadline = time.monotonic() + DRAIN_TIMEOUT_SECONDS
        for destination in self._destinations:
            now = time.monotonic()
            destination.drain(db, now, deadline - now)
