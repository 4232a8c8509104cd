"""Makes the engine durable: inputs and the outputs that they caused are committed in one transaction.

After a crash, the snapshot and the journal therefore reproduce exactly the engine whose outputs are in the
outbox or were published. Uncommitted inputs were not acknowledged, and their outputs were not published.
"""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from sinknode.engine.settings import Settings
from sinknode.errors import InputError
from sinknode.history.incident_table import reconcile_open_incidents
from sinknode.history.store import History
from sinknode.models import Models
from sinknode.outputs.messages import OutboxMessage, OutputEncoder
from sinknode.records import IncidentMessage, Output
from sinknode.storage.commands import CommandQueue
from sinknode.storage.database import STORE_ERRORS, Store, is_corruption
from sinknode.storage.integrity import quarantine_store, verify_store
from sinknode.storage.journal import Journal, JournalEntry
from sinknode.storage.model_change import IncidentChanges, rebuild_model_state
from sinknode.storage.outbox import Outbox
from sinknode.storage.recovery_log import RecoveryLog
from sinknode.storage.snapshots import read_snapshot, write_snapshot
from sinknode.storage.state_machine import EngineStateMachine
from sinknode.telemetry import Telemetry

log = logging.getLogger("sinknode")

SNAPSHOT_INTERVAL_SECONDS = 3600.0
MAX_REPLAY_SECONDS = 10.0
# A recovery that replays for longer ends with a snapshot, so that a second crash does not repeat the work.
SLOW_RECOVERY_SECONDS = 0.2
# Snapshots of a large site may take this fraction of the engine's time.
MAX_SNAPSHOT_TIME_FRACTION = 0.05
# The clean values may take this fraction of `history_bytes`, and the journal takes the rest.
MAX_VALUE_BYTES_FRACTION = 0.5


class StoreLimits(NamedTuple):
    outbox_bytes: float
    history_seconds: float
    history_bytes: float


class OutputWriter(Protocol):
    def write_outputs(self, db: sqlite3.Connection, outputs: list[Output], /) -> None:
        """Write within a commit's transaction. If that fails, the next call has the same `outputs` again."""


class DurableEngine:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        models: Models,
        encoder: OutputEncoder,
        limits: StoreLimits,
        telemetry: Telemetry,
        output_writers: Sequence[OutputWriter] = (),
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Recover the engine from `store`, calling `on_progress` regularly."""
        self._output_writers = output_writers
        self._store, self._journal, self._commands = store, Journal(store), CommandQueue(store)
        self._encoder, self._limits, self._telemetry = encoder, limits, telemetry
        self.pending_entries: list[JournalEntry] = []
        self.pending_outputs: list[Output] = []
        self.pending_responses: dict[int, str] = {}
        """The error message of each executed command, by id; empty on success."""
        self.forgotten_nodes: list[str] = []
        self._incident_messages: list[OutboxMessage] = []
        self._value_messages: list[OutboxMessage] = []
        self._snapshot_at, self._logged_count = 0.0, 0
        self._recovery_log = RecoveryLog(store.directory)
        committed_id, uncommitted_entries = self._recovery_log.read_entries()
        try:
            verify_store(store, committed_id, telemetry)
            self._recover(settings, models, on_progress)
        except STORE_ERRORS as error:
            if not is_corruption(error):
                raise
            quarantine_store(store, error, telemetry)
            self._recover(settings, models, on_progress)
        last_id = self._journal.read_last_id()
        self._recovery_log.reset(last_id)
        # With a smaller id, the crash came just after these entries were committed.
        for entry in uncommitted_entries if committed_id >= last_id else ():
            self.apply_entry(entry)
        self.log_pending_entries()

    def close(self) -> None:
        self._recovery_log.close()

    def _recover(self, settings: Settings, models: Models, on_progress: Callable[[], None]) -> None:
        self._store.migrate()
        journal_id, snapshot = read_snapshot(self._store)
        started_at = time.perf_counter()
        self.state = EngineStateMachine(settings, models, snapshot)
        # The time to read a snapshot estimates the time to write one.
        self.snapshot_seconds = time.perf_counter() - started_at
        self._replay_seconds = 0.0
        max_value_bytes = MAX_VALUE_BYTES_FRACTION * self._limits.history_bytes
        self.history = History(self._store.path, self._limits.history_seconds, max_value_bytes)
        engine = self.state.engine
        has_model_changed, changes = engine.needs_warm_up, IncidentChanges(engine.get_open_incidents())
        if has_model_changed:
            rebuild_model_state(engine, self._journal, journal_id, on_progress, self._telemetry)
        for entry in self._journal.iter_entries(after_id=journal_id):
            outputs = self._execute_entry(entry)
            self.history.restore_slots(outputs)
            changes.add_outputs(outputs)
            on_progress()
        self._needs_snapshot = has_model_changed or self._replay_seconds > SLOW_RECOVERY_SECONDS
        self._initial_uptime = self._journal.read_uptime()
        with self._store.begin_transaction():
            self._reconcile_incidents(self._initial_uptime)
        self.live_time = self._journal.read_live_time()
        """The wall time up to which every published reading has been received. Stored with each commit."""
        self.outbox = Outbox(self._store, self._limits.outbox_bytes, self._telemetry)
        if has_model_changed:
            self._add_outputs(changes.get_messages(), self.state.clock_step_count)

    def _reconcile_incidents(self, uptime: float) -> None:
        """Make the history agree with the engine, which a migration or a replaced store can undo."""
        reconcile_open_incidents(self._store.db, self.state.engine.get_open_incidents(), uptime)

    def replace_store(self, error: Exception) -> None:
        """Continue on an empty store after corruption was found at run time. The engine keeps its state."""
        quarantine_store(self._store, error, self._telemetry)
        self.outbox.reload()
        self.pending_responses.clear()
        self._needs_snapshot = True

    def apply_entry(self, entry: JournalEntry) -> None:
        self.pending_entries.append(entry)
        clock_step_count = self.state.clock_step_count
        self._add_outputs(self._execute_entry(entry), clock_step_count)

    def _add_outputs(self, outputs: list[Output], clock_step_count: int) -> None:
        self.pending_outputs += outputs
        for output in outputs:
            messages = (
                self._incident_messages if isinstance(output, IncidentMessage) else self._value_messages
            )
            messages += self._encoder.encode_output(output, clock_step_count)

    def log_pending_entries(self) -> None:
        """Make the uncommitted entries survive a crash of this process, though not a power cut."""
        if len(self.pending_entries) > self._logged_count:
            self._recovery_log.append_entries(self.pending_entries[self._logged_count :])
            self._logged_count = len(self.pending_entries)

    def _execute_entry(self, entry: JournalEntry) -> list[Output]:
        started_at = time.perf_counter()
        try:
            return self.state.apply_entry(entry)
        except Exception as error:
            # After a crash the broker would redeliver the same input, indefinitely.
            self._telemetry.record_drop("internal error", f"{error!r} on {entry!r:.200}")
            return []
        finally:
            self._replay_seconds += time.perf_counter() - started_at

    def execute_pending_commands(self) -> None:
        """Apply the commands that `sinknode node` has queued. The next commit writes the responses."""
        for command_id, command in self._commands.read_pending().items():
            if command_id in self.pending_responses:
                continue
            try:
                self.state.apply_entry(command)
            except InputError as error:
                self.pending_responses[command_id] = str(error)
            else:
                is_unmute = command.action == "mute" and not command.seconds
                log.info("%s node %r", "unmute" if is_unmute else command.action, command.node)
                self.pending_entries.append(command)
                if command.action == "forget":
                    self.forgotten_nodes.append(command.node)
                self.pending_responses[command_id] = ""

    def get_snapshot_urgency(self, elapsed_seconds: float) -> float:
        """Return 1 or more when a snapshot is due, `elapsed_seconds` after this object was created."""
        if self._needs_snapshot:
            return math.inf
        if not self._replay_seconds:
            return 0.0
        max_replay_seconds = max(MAX_REPLAY_SECONDS, self.snapshot_seconds / MAX_SNAPSHOT_TIME_FRACTION)
        age_seconds = elapsed_seconds - self._snapshot_at
        return max(age_seconds / SNAPSHOT_INTERVAL_SECONDS, self._replay_seconds / max_replay_seconds)

    def commit(self, elapsed_seconds: float, *, with_snapshot: bool = False) -> list[Output]:
        """Return the outputs that are now durable. If this raises, everything stays pending for a retry."""
        with_snapshot = with_snapshot or self._needs_snapshot
        if not (self.pending_entries or self.pending_responses or self.outbox.is_dirty or with_snapshot):
            return []
        outputs, uptime, journal_id = self.pending_outputs, self._initial_uptime + elapsed_seconds, None
        with self._store.begin_transaction():
            if self.pending_entries or with_snapshot:
                journal_id = self._journal.append(self.pending_entries, uptime, self.live_time)
            self.outbox.save(self._incident_messages, self._value_messages)
            for writer in self._output_writers:
                writer.write_outputs(self._store.db, outputs)
            for command_id, error_message in self.pending_responses.items():
                self._commands.write_response(command_id, error_message)
            self.history.save_outputs(self._store.db, outputs, uptime, flush=with_snapshot)
            if with_snapshot:
                self._reconcile_incidents(uptime)
                self._write_snapshot()
        self.history.confirm_save()
        if journal_id:
            self._recovery_log.reset(journal_id)
        if with_snapshot:
            self._needs_snapshot, self._replay_seconds, self._snapshot_at = False, 0.0, elapsed_seconds
        self.pending_outputs, self.pending_entries, self.pending_responses = [], [], {}
        self._incident_messages, self._value_messages, self._logged_count = [], [], 0
        return outputs

    def _write_snapshot(self) -> None:
        """Also trim the journal, whose rows up to the snapshot are only history from now on."""
        started_at = time.perf_counter()
        write_snapshot(
            self._store, self._journal.read_last_id(), self.state.encode_gateway_state(), self.state.engine
        )
        self._journal.trim(
            self._limits.history_seconds, self._limits.history_bytes - self.history.value_bytes
        )
        self.snapshot_seconds = time.perf_counter() - started_at
