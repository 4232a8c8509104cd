"""Detects the end of the broker's backlog, before which no slot may close.

MQTT does not signal it, so the agent sends itself a marker, which the broker queues behind the backlog.
"""

import math
import secrets

# A full queue drops the marker too.
RESEND_INTERVAL_SECONDS = 1.0
# For a broker that never returns the marker.
IDLE_TIMEOUT_SECONDS, TOTAL_TIMEOUT_SECONDS = 5.0, 300.0


class BacklogProbe:
    """All times are monotonic."""

    def __init__(self, now: float) -> None:
        self._marker = secrets.token_hex(8).encode()
        self._received_at = self._started_at = now
        self._sent_at = -math.inf

    def poll_marker(self, now: float) -> bytes | None:
        """Return the marker if it is due to be published."""
        if now < self._sent_at + RESEND_INTERVAL_SECONDS:
            return None
        self._sent_at = now
        return self._marker

    def record_message(self, payload: bytes, now: float) -> bool:
        """Return whether the received `payload` is the marker."""
        self._received_at = now
        return payload == self._marker

    def has_timed_out(self, now: float) -> bool:
        return now > min(self._received_at + IDLE_TIMEOUT_SECONDS, self._started_at + TOTAL_TIMEOUT_SECONDS)
