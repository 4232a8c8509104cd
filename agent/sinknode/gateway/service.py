"""The agent's main loop. One thread owns the engine, the store and the connections."""

import logging
import math
import time
from contextlib import ExitStack, closing
from typing import Self

from sinknode.config import Config
from sinknode.engine.drops import MERGED
from sinknode.engine.settings import Settings
from sinknode.errors import InputError
from sinknode.gateway.commit_scheduler import CommitScheduler
from sinknode.gateway.consumer import MessageConsumer
from sinknode.gateway.input_session import InputSession
from sinknode.gateway.observers import OutputObservers
from sinknode.gateway.output_session import OutputSession
from sinknode.gateway.publisher import Publisher
from sinknode.gateway.systemd import SystemdNotifier
from sinknode.models import Models
from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.connection import MqttConnection
from sinknode.mqtt.polled_client import ReceivedMessage
from sinknode.mqtt.poller import Poller
from sinknode.notifications.notifier import Notifier
from sinknode.outputs.messages import OutputEncoder
from sinknode.outputs.topics import Topics
from sinknode.status.api import StatusApi
from sinknode.status.schemas import ServiceStatus
from sinknode.status.server import serve_status_page
from sinknode.storage.database import STORE_ERRORS, Store, is_corruption, lock_directory
from sinknode.storage.durable_engine import DurableEngine
from sinknode.storage.scope_store import ScopeStore
from sinknode.telemetry import Telemetry, read_written_bytes

log = logging.getLogger("sinknode")

HOUSEKEEPING_INTERVAL_SECONDS = 1.0
STORE_RETRY_SECONDS = 2.0
DRAIN_TIMEOUT_SECONDS = 2.0
MAX_EXIT_SNAPSHOT_SECONDS = 1.0
# A snapshot would delay the outputs in flight, so it waits for them until its urgency reaches this.
OVERDUE_SNAPSHOT_URGENCY = 2.0


class Service:
    """Within a `with` block, `run` loops until a signal handler or another thread calls `stop`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._telemetry, self._scheduler, self._systemd = Telemetry(), CommitScheduler(), SystemdNotifier()
        self._is_stopping = False
        self._housekeeping_at = self._wake_at = self._store_retry_at = 0.0
        self._started_at = time.monotonic()

    def __enter__(self) -> Self:
        config, telemetry = self._config, self._telemetry
        topics, settings = Topics(config.site), config.build_settings()
        self._alert_notifier = Notifier(config.notify, config.site, config.timezone, telemetry)
        self._scope_store = ScopeStore()
        with ExitStack() as stack:
            self._poller = stack.enter_context(closing(Poller()))
            self._create_connections(stack, topics)
            self._open_store(stack, settings)
            engine = self._durable_engine.state.engine
            self._engine_drops = engine.drops.copy()
            self._consumer = MessageConsumer(
                config, self._durable_engine, telemetry, self._scope_store.registry
            )
            self._publisher = Publisher(self._output, self._durable_engine.outbox, telemetry)
            self._observers = OutputObservers(
                config, settings, engine, self._durable_engine.history, self._publisher
            )
            self._output_session = OutputSession(
                self._output, self._input, self._publisher, self._observers, topics
            )
            self._input_session = InputSession(
                self._input, self._consumer, self._output_session, self._store, topics.sync, telemetry
            )
            log.info("site %s, state in %s", config.site, self._store.directory)
            self._start_status_server(stack)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _create_connections(self, stack: ExitStack, topics: Topics) -> None:
        def create_connection(
            broker: BrokerConfig, default_id: str, will_topic: str | None
        ) -> MqttConnection:
            session_id = broker.client_id or default_id
            return MqttConnection(broker, session_id, will_topic, self._poller.wake, self._telemetry)

        config, default_id = self._config, f"sinknode-{self._config.site}"
        if config.output_broker:
            self._input = create_connection(config.broker, default_id, None)
            self._output = create_connection(config.output_broker, f"{default_id}-output", topics.status)
            self._connections = [self._input, self._output]
        else:
            self._input = self._output = create_connection(config.broker, default_id, topics.status)
            self._connections = [self._input]
        stack.callback(self._disconnect)

    def _open_store(self, stack: ExitStack, settings: Settings) -> None:
        config, directory = self._config, self._config.get_state_directory()
        models = Models.load(config.models)
        stack.enter_context(lock_directory(directory))
        try:
            self._store = stack.enter_context(closing(Store(directory)))
            self._durable_engine = DurableEngine(
                self._store,
                settings,
                models,
                OutputEncoder(config.site, with_line_protocol=config.influxdb.enabled),
                config.limits.to_store_limits(),
                self._telemetry,
                output_writers=[self._alert_notifier, self._scope_store],
                on_progress=self._systemd.report_start_progress,
            )
            stack.callback(self._durable_engine.close)
            try:
                self._scope_store.load_entries(self._store.db)
                self._alert_notifier.prune_queue(self._store.db)
            except STORE_ERRORS as error:
                if not is_corruption(error):
                    raise
                self._durable_engine.replace_store(error)
        except STORE_ERRORS as error:
            raise InputError(f"cannot open the store in {directory}: {error}") from error

    def _start_status_server(self, stack: ExitStack) -> None:
        page = self._config.page
        if page.listen == "off":
            return
        api = StatusApi(self._observers.monitor, self._durable_engine.history, self._get_status)
        try:
            url = stack.enter_context(serve_status_page(api, page.listen, page.hosts))
        except InputError as error:
            log.warning("%s; continuing without the status page", error)
        else:
            log.info("status page at %s", url)

    def _get_status(self) -> ServiceStatus:
        return ServiceStatus(
            connected=self._input.is_online and self._output.is_online,
            broker=self._config.broker.address,
            received=self._consumer.message_count,
            readings=self._consumer.reading_count,
            published=self._publisher.published_count,
            outbox=self._durable_engine.outbox.message_count,
            drops=dict(self._telemetry.drops),
            written_bytes=read_written_bytes(),
        )

    def stop(self) -> None:
        self._is_stopping = True
        self._poller.wake()

    def run(self) -> None:
        self._systemd.send_state("READY=1")
        while not self._is_stopping:
            self._systemd.feed_watchdog()
            try:
                self._run_iteration()
            except STORE_ERRORS as error:
                self._wait_for_store(error)
        self._systemd.send_state("STOPPING=1")
        try:
            self._drain_outputs()
        except STORE_ERRORS as error:
            log.error("cannot write to the store (%s); the broker will deliver its messages again", error)
        log.info("stopped")

    def _run_iteration(self) -> None:
        self._poller.poll_connections(self._connections, self._wake_at)
        now, wall_time = time.monotonic(), time.time()
        self._input_session.handle_messages(self._pop_messages(self._input, now), now, wall_time)
        if self._output is not self._input:
            for message in self._pop_messages(self._output, now):
                self._output_session.handle_message(message)
        self._output_session.update_state()
        if now >= self._housekeeping_at:
            self._run_housekeeping(now)
        # Until the connection is live, slots stay open for the readings that the broker may have queued.
        tick_delay = self._consumer.close_slots(wall_time) if self._consumer.is_live else math.inf
        tick_at = time.monotonic() + tick_delay
        self._wake_at = min(self._housekeeping_at, tick_at, self._commit_if_due(now))
        self._durable_engine.log_pending_entries()
        self._publisher.publish_pending()
        min_urgency = 1.0 if self._output.is_idle else OVERDUE_SNAPSHOT_URGENCY
        if self._durable_engine.get_snapshot_urgency(now - self._started_at) >= min_urgency:
            self._commit(with_snapshot=True)

    def _pop_messages(self, connection: MqttConnection, now: float) -> list[ReceivedMessage]:
        if messages := connection.pop_messages():
            byte_count = sum([len(message.payload) for message in messages])
            self._scheduler.record_messages(sum([message.qos for message in messages]), byte_count, now)
        return messages

    def _run_housekeeping(self, now: float) -> None:
        self._housekeeping_at = now + HOUSEKEEPING_INTERVAL_SECONDS
        self._store.verify_file()
        self._durable_engine.execute_pending_commands()
        self._observers.update_node_states(
            now, self._consumer.reading_count, is_forced=bool(self._durable_engine.pending_responses)
        )
        self._alert_notifier.poll(self._store.db, now)
        drops = self._durable_engine.state.engine.drops
        for cause, count in (drops - self._engine_drops).items():
            if cause == MERGED:
                self._telemetry.drops[cause] += count
            else:
                self._telemetry.record_drop(cause, count=count)
        self._engine_drops = drops.copy()

    def _commit_if_due(self, now: float) -> float:
        """Return when the next commit is due."""
        durable_engine, scheduler = self._durable_engine, self._scheduler
        if durable_engine.pending_entries or durable_engine.outbox.is_dirty:
            scheduler.mark_dirty(now)
        scheduler.record_outputs(durable_engine.pending_outputs)
        deadline = scheduler.get_deadline(
            is_v5=self._input.features.is_v5, is_catching_up=not self._consumer.is_live
        )
        if (
            now < deadline
            and not durable_engine.pending_responses
            and self._output_session.pending_ping is None
        ):
            return deadline
        self._commit()
        return math.inf

    def _commit(self, *, with_snapshot: bool = False) -> None:
        outputs = self._durable_engine.commit(
            time.monotonic() - self._started_at, with_snapshot=with_snapshot
        )
        for connection in self._connections:
            connection.acknowledge_messages()
        self._scheduler.record_commit(time.monotonic())
        self._publisher.publish_pending()
        self._observers.observe_outputs(outputs)
        self._output_session.answer_ping()
        while self._durable_engine.forgotten_nodes:
            self._observers.remove_node(self._durable_engine.forgotten_nodes.pop())

    def _disconnect(self) -> None:
        for connection in self._connections:
            connection.disconnect()

    def _wait_for_store(self, error: Exception) -> None:
        """Stay disconnected until a write succeeds, so that new readings stay queued at the broker."""
        self._disconnect()
        while not self._is_stopping:
            self._systemd.feed_watchdog()
            # Also rate-limits retries of an error that only recurs after reconnecting.
            time.sleep(max(0.0, self._store_retry_at - time.monotonic()))
            self._store_retry_at = time.monotonic() + STORE_RETRY_SECONDS
            try:
                if is_corruption(error):
                    self._durable_engine.replace_store(error)
                else:
                    warning = f"cannot write to the store ({error}); offline until it can"
                    self._telemetry.log_warning("store", warning)
                    self._store.migrate()  # It writes even if there is nothing to commit.
                    self._durable_engine.outbox.reload()
                self._commit()
            except STORE_ERRORS as retry_error:
                error = retry_error
            else:
                return

    def _drain_outputs(self) -> None:
        """Publish the committed outputs. New messages stay unacknowledged, so the broker redelivers them."""
        deadline = time.monotonic() + DRAIN_TIMEOUT_SECONDS
        self._commit()
        while not self._output.is_idle and time.monotonic() < deadline:
            self._poller.poll_connections([self._output], deadline)
            self._publisher.publish_pending()
            # The broker would not deliver QoS 0 readings again.
            messages = [message for message in self._output.pop_messages() if not message.qos]
            if self._output is self._input:
                self._input_session.handle_messages(messages, time.monotonic(), time.time())
        self._disconnect()
        self._alert_notifier.drain(self._store.db)
        # A slow snapshot is skipped: the next start replays the journal instead.
        self._commit(with_snapshot=self._durable_engine.snapshot_seconds < MAX_EXIT_SNAPSHOT_SECONDS)
