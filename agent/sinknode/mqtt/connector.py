"""Connects on a background thread, because name lookup, TCP, TLS and the MQTT handshake all block."""

import math
import queue
import threading
import time
from collections.abc import Callable

from sinknode.errors import InputError
from sinknode.mqtt.handshake import Handshake
from sinknode.telemetry import Telemetry

MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 5.0


class BackgroundConnector:
    def __init__(
        self, connect: Callable[[], Handshake], on_result: Callable[[], None], telemetry: Telemetry
    ) -> None:
        self._connect, self._on_result, self._telemetry = connect, on_result, telemetry
        self._results: queue.SimpleQueue[Handshake | Exception] = queue.SimpleQueue()
        self._backoff_seconds = MIN_BACKOFF_SECONDS
        self.next_attempt_at = 0.0

    def poll_handshake(self) -> Handshake | None:
        """Start an attempt if one is due, or return the result of the last. Call while disconnected."""
        if time.monotonic() >= self.next_attempt_at:
            self.next_attempt_at = math.inf
            threading.Thread(target=self._run_attempt, daemon=True).start()
        elif not self._results.empty():
            result = self._results.get()
            if isinstance(result, Handshake):
                return result
            self.schedule_retry(str(result))
        return None

    def schedule_retry(self, error_message: str) -> None:
        self._telemetry.log_warning(error_message, f"{error_message}; retrying")
        self.next_attempt_at = time.monotonic() + self._backoff_seconds
        self._backoff_seconds = min(2 * self._backoff_seconds, MAX_BACKOFF_SECONDS)

    def reset_backoff(self) -> None:
        self._backoff_seconds = MIN_BACKOFF_SECONDS

    def _run_attempt(self) -> None:
        try:
            self._results.put(self._connect())
        except Exception as error:  # Without a result there would be no further attempt.
            self._results.put(error if isinstance(error, InputError) else InputError(repr(error)))
        self._on_result()
