"""The durable queue in which outputs wait until the broker acknowledges them."""

from collections import deque
from dataclasses import dataclass, field

from sinknode.errors import CorruptDataError
from sinknode.outputs.messages import OutboxMessage
from sinknode.serialization import pack, unpack
from sinknode.storage.database import Store
from sinknode.storage.integrity import DAMAGED_STORE
from sinknode.telemetry import Telemetry

MAX_BATCH_SIZE = 250
RETRY_DELAY_SECONDS = 10.0


@dataclass
class OutboxBatch:
    """One row of the outbox while it is sent. Messages are stored together because they compress well."""

    id: int
    size: int
    unsent: deque[OutboxMessage]
    response_count: int = 0
    rejected: list[OutboxMessage] = field(default_factory=list)
    is_retry: bool = False


class Outbox:
    """Yields messages in order. Those that the broker rejects are retried without blocking the others."""

    def __init__(self, store: Store, max_bytes: float, telemetry: Telemetry) -> None:
        self._store, self._max_bytes, self._telemetry = store, max_bytes, telemetry
        self._last_id = 0
        self.reload()

    def reload(self) -> None:
        """Reset the in-memory state from the table, so that all of the table is sent."""
        self._rejected_by_batch: dict[int, list[OutboxMessage]] = {}
        """By id of a batch that the broker has answered: the rejected messages, which its row must keep."""
        query = "SELECT coalesce(max(id), 0), total(count), total(length(parcel)) FROM outbox"
        last_id, message_count, self._byte_count = self._store.db.execute(query).fetchone()
        self.message_count = int(message_count)
        # Ids are never reused, because the cursor only increases.
        self._last_id = max(self._last_id, last_id)
        self.rewind()

    def rewind(self) -> None:
        """Send every unacknowledged message again, after a lost connection."""
        self._cursor = 0
        self._current_batch: OutboxBatch | None = None
        self._retry_ids: deque[int] = deque()
        self._retry_at = 0.0

    @property
    def is_dirty(self) -> bool:
        """Whether the table still holds messages that the broker has acknowledged."""
        return bool(self._rejected_by_batch)

    def save(self, incident_messages: list[OutboxMessage], value_messages: list[OutboxMessage]) -> None:
        """Delete acknowledged messages and add new ones. Call within a transaction; if it fails, `reload`."""
        for batch_id, rejected in self._rejected_by_batch.items():
            is_incident, count = self._delete_batch(batch_id)
            if count and rejected:
                self._insert_batch(batch_id, is_incident, rejected)
        for is_incident, messages in ((True, incident_messages), (False, value_messages)):
            for start in range(0, len(messages), MAX_BATCH_SIZE):
                self._last_id += 1
                self._insert_batch(self._last_id, is_incident, messages[start : start + MAX_BATCH_SIZE])
        self._rejected_by_batch.clear()
        while self._byte_count > self._max_bytes:
            self._evict_batch()

    def _insert_batch(self, batch_id: int, is_incident: bool, messages: list[OutboxMessage]) -> None:
        blob = pack(messages)
        row = (batch_id, is_incident, len(messages), blob)
        self._store.db.execute("INSERT INTO outbox VALUES (?, ?, ?, ?)", row)
        self._byte_count += len(blob)
        self.message_count += len(messages)

    def _delete_batch(self, batch_id: int) -> tuple[bool, int]:
        """Return whether the batch held incident messages, and how many messages; 0 if it was evicted."""
        query = "SELECT events, count, length(parcel) FROM outbox WHERE id = ?"
        is_incident, count, size = self._store.db.execute(query, (batch_id,)).fetchone() or (False, 0, 0)
        self._store.db.execute("DELETE FROM outbox WHERE id = ?", (batch_id,))
        self._byte_count -= size
        self.message_count -= count
        return is_incident, count

    def _evict_batch(self) -> None:
        """Delete the oldest batch of values or, if there is none, the oldest batch of incident messages."""
        oldest_id = self._store.query_value("SELECT id FROM outbox WHERE NOT events ORDER BY id LIMIT 1")
        _, count = self._delete_batch(oldest_id or self._store.query_value("SELECT min(id) FROM outbox"))
        self._telemetry.record_drop("outbox full", "the oldest unsent outputs exceed limits.outbox_mb", count)

    def pop_message(self, now: float) -> tuple[OutboxBatch, OutboxMessage] | None:
        """Return the next message to publish. Pass the broker's response to `record_response`."""
        if not (self._current_batch and self._current_batch.unsent):
            self._current_batch = self._load_next_batch() or self._load_retry_batch(now)
        return (self._current_batch, self._current_batch.unsent.popleft()) if self._current_batch else None

    def _load_next_batch(self) -> OutboxBatch | None:
        while self._cursor < self._last_id:
            next_id = self._store.query_value("SELECT min(id) FROM outbox WHERE id > ?", self._cursor)
            self._cursor = next_id or self._last_id
            if next_id and (batch := self._load_batch(next_id)):
                return batch
        return None

    def _load_retry_batch(self, now: float) -> OutboxBatch | None:
        while self._retry_ids and now >= self._retry_at:
            if batch := self._load_batch(self._retry_ids.popleft()):
                batch.is_retry = True
                self._retry_at = now + RETRY_DELAY_SECONDS
                return batch
        return None

    def _load_batch(self, batch_id: int) -> OutboxBatch | None:
        messages = self._rejected_by_batch.get(batch_id)
        if messages is None:
            blob = self._store.query_value("SELECT parcel FROM outbox WHERE id = ?", batch_id)
            try:
                messages = [] if blob is None else unpack(blob, list[OutboxMessage])
            except CorruptDataError as error:
                self._telemetry.record_drop(DAMAGED_STORE, f"a batch of unsent outputs: {error}")
                messages = self._rejected_by_batch[batch_id] = []
        return OutboxBatch(batch_id, len(messages), deque(messages)) if messages else None

    def record_response(
        self, batch: OutboxBatch, message: OutboxMessage, *, is_accepted: bool, now: float
    ) -> None:
        batch.response_count += 1
        if not is_accepted:
            batch.rejected.append(message)
        if batch.response_count < batch.size:
            return
        if len(batch.rejected) < batch.size:
            self._rejected_by_batch[batch.id] = batch.rejected
        if batch.rejected:
            if not self._retry_ids:
                self._retry_at = now + RETRY_DELAY_SECONDS
            self._retry_ids.append(batch.id)
        elif batch.is_retry:
            # The broker now accepts what it rejected, so the other retries need no delay.
            self._retry_ids, self._retry_at = deque(sorted(self._retry_ids)), now
