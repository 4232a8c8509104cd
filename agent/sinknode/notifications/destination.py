"""Delivery to one destination: rate limit, digest and retry."""

import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NamedTuple

from sinknode.notifications.config import NotifyConfig
from sinknode.notifications.formatting import Notification
from sinknode.notifications.queue import QueueRow, delete_rows, read_rows
from sinknode.notifications.transport import SEND_TIMEOUT_SECONDS, TIMEOUT_REASON, AppriseTransport
from sinknode.records import IncidentMessage
from sinknode.telemetry import Telemetry

log = logging.getLogger("sinknode")

BURST_SIZE = 5
MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 2.0, 120.0
# After this many failures the queue is sent as a digest, so that a rejected message blocks no other.
DIGEST_FAILURE_COUNT = 5

Formatter = Callable[[list[IncidentMessage]], Notification]


class _Attempt(NamedTuple):
    rows: list[QueueRow]
    future: Future[str | None]
    deadline: float


class Destination:
    """A token bucket of BURST_SIZE. If more messages are queued than there are tokens, they form a digest.

    Times are monotonic seconds. Only the network call runs on another thread.
    """

    def __init__(
        self, name: str, config: NotifyConfig, format_messages: Formatter, telemetry: Telemetry
    ) -> None:
        self.name, self._config, self._telemetry = name, config, telemetry
        self._format_messages = format_messages
        self._transport = AppriseTransport(name, config)
        self._token_count, self._refilled_at = float(BURST_SIZE), 0.0
        self._failure_count, self._retry_at, self._backoff_seconds = 0, 0.0, MIN_RETRY_SECONDS
        self._attempt: _Attempt | None = None

    def accepts_message(self, message: IncidentMessage) -> bool:
        is_severe_enough = message.severity in ("critical", self._config.min_severity)
        return is_severe_enough and (self._config.send_closed or message.state != "closed")

    def poll(self, db: sqlite3.Connection, now: float) -> None:
        """Record the outcome of the attempt in progress, and start the next if one is due. Never blocks."""
        self._finish_attempt(db, now)
        refill = (now - self._refilled_at) * self._config.max_per_hour / 3600
        self._token_count, self._refilled_at = min(BURST_SIZE, self._token_count + refill), now
        if self._attempt or self._token_count < 1 or now < self._retry_at:
            return
        if rows := read_rows(db, self.name):
            if len(rows) <= self._token_count and self._failure_count < DIGEST_FAILURE_COUNT:
                rows = rows[:1]
            notification = self._format_messages([row.message for row in rows])
            self._attempt = _Attempt(
                rows, self._transport.start_send(notification), now + SEND_TIMEOUT_SECONDS
            )

    def drain(self, db: sqlite3.Connection, now: float, timeout_seconds: float) -> None:
        """Wait for the attempt in progress, so that a delivered message is not sent again after a restart."""
        if self._attempt:
            wait([self._attempt.future], timeout_seconds)
            self._finish_attempt(db, now)

    def _finish_attempt(self, db: sqlite3.Connection, now: float) -> None:
        attempt = self._attempt
        if attempt is None or not (attempt.future.done() or now >= attempt.deadline):
            return
        if reason := attempt.future.result() if attempt.future.done() else TIMEOUT_REASON:
            self._retry_at = now + self._backoff_seconds
            self._backoff_seconds = min(2 * self._backoff_seconds, MAX_RETRY_SECONDS)
            self._failure_count += 1
            self._telemetry.log_warning(f"notify {self.name}", f"notify {self.name}: {reason}; will retry")
        else:
            delete_rows(db, attempt.rows)
            if self._failure_count:
                log.info("notify %s: delivered after %d failed attempts", self.name, self._failure_count)
            self._failure_count, self._backoff_seconds = 0, MIN_RETRY_SECONDS
            self._token_count -= 1
        self._attempt = None
