"""Group commit. Each commit wears the SD card, but acknowledgements and outputs wait for one."""

import math

from sinknode.mqtt.connection import MAX_BATCH_BYTES, MAX_BATCH_MESSAGES
from sinknode.mqtt.handshake import DEFAULT_INFLIGHT_WINDOW
from sinknode.records import LateReading, Output

MAX_COMMIT_DELAY_SECONDS = 10.0
# A broker that has sent nothing for this long may be waiting for acknowledgements.
IDLE_TIMEOUT_SECONDS = 0.02
ROUND_TRIP_SECONDS = 0.05
LATE_COMMIT_INTERVAL_SECONDS = 5.0


class CommitScheduler:
    """All times are monotonic."""

    def __init__(self) -> None:
        self._acknowledged_at = self._late_committed_at = self._received_at = -math.inf
        self._dirty_since = math.inf
        self._unacknowledged_count = self._byte_count = 0
        self._is_throttled = self._is_urgent = self._has_late_outputs = False

    def record_messages(self, qos_1_count: int, byte_count: int, now: float) -> None:
        """Record received messages with `byte_count` payload bytes. `qos_1_count` of them need a PUBACK."""
        self._byte_count += byte_count
        if not qos_1_count:
            return
        if not self._unacknowledged_count:
            # A message that directly follows our acknowledgements was probably waiting for them.
            self._is_throttled = now - self._acknowledged_at < ROUND_TRIP_SECONDS
        self._unacknowledged_count += qos_1_count
        self._received_at = now
        self.mark_dirty(now)

    def mark_dirty(self, now: float) -> None:
        self._dirty_since = min(self._dirty_since, now)

    def record_outputs(self, outputs: list[Output]) -> None:
        """Record all uncommitted outputs. Any but a late reading makes the commit due at once."""
        self._is_urgent = not all(isinstance(output, LateReading) for output in outputs)
        self._has_late_outputs = bool(outputs) and not self._is_urgent

    def get_deadline(self, *, is_v5: bool, is_catching_up: bool) -> float:
        """Return when the next commit is due."""
        count = self._unacknowledged_count
        max_count = MAX_BATCH_MESSAGES if is_v5 else DEFAULT_INFLIGHT_WINDOW
        if self._is_urgent or count >= max_count or self._byte_count >= MAX_BATCH_BYTES:
            return -math.inf
        deadline = self._dirty_since + MAX_COMMIT_DELAY_SECONDS
        if count >= DEFAULT_INFLIGHT_WINDOW or (count and (self._is_throttled or is_catching_up)):
            deadline = min(deadline, self._received_at + IDLE_TIMEOUT_SECONDS)
        if self._has_late_outputs:
            # Rate-limited, or a site whose clocks are all slow would cost a commit per reading.
            deadline = min(deadline, self._late_committed_at + LATE_COMMIT_INTERVAL_SECONDS)
        return deadline

    def record_commit(self, now: float) -> None:
        if self._unacknowledged_count:
            self._acknowledged_at = now
        if self._has_late_outputs:
            self._late_committed_at = now
        self._dirty_since, self._unacknowledged_count, self._byte_count = math.inf, 0, 0
        self._is_urgent = self._has_late_outputs = False
