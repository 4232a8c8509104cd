"""Passes committed outputs to the status page, Home Assistant and the retained list of open incidents."""

import msgspec

from sinknode.config import Config
from sinknode.engine.core import Engine
from sinknode.engine.settings import Settings
from sinknode.gateway.publisher import Publisher
from sinknode.history.store import History
from sinknode.outputs.homeassistant import HomeAssistantDiscovery
from sinknode.outputs.topics import Topics
from sinknode.records import IncidentMessage, Output
from sinknode.status.monitor import Monitor

NODE_UPDATE_INTERVAL_SECONDS_PER_NODE = 0.005


class OutputObservers:
    def __init__(
        self, config: Config, settings: Settings, engine: Engine, history: History, publisher: Publisher
    ) -> None:
        self._engine, self._publisher, self._topics = engine, publisher, Topics(config.site)
        self.monitor = Monitor(config.site, settings)
        self.monitor.restore_counts(history)
        for message in engine.get_open_incidents():
            self.monitor.observe_output(message)
        self._node_update_at, self._node_revision = 0.0, (engine.now, 0)
        self.update_node_states(0.0, 0, is_forced=True)
        self._home_assistant = None
        self.filters: list[str] = []
        if config.homeassistant.enabled:
            self._home_assistant = HomeAssistantDiscovery(
                self._topics.base, settings, config.homeassistant.prefix
            )
            self._home_assistant.restore_incidents(engine.get_open_incidents())
            self.filters.append(config.homeassistant.birth_topic)

    def observe_outputs(self, outputs: list[Output]) -> None:
        for output in outputs:
            self.monitor.observe_output(output)
            if self._home_assistant:
                self._publisher.enqueue_volatile(self._home_assistant.build_messages(output))
        if any(isinstance(output, IncidentMessage) for output in outputs):
            self.publish_open_incidents()

    def update_node_states(self, now: float, reading_count: int, *, is_forced: bool) -> None:
        """Pass the engine's nodes to the monitor, less often for a large site. `now` is monotonic.

        Without a command, they change only with the engine's time or with `reading_count`.
        """
        revision = self._engine.now, reading_count
        if is_forced or (now >= self._node_update_at and revision != self._node_revision):
            states = self._engine.describe_nodes()
            self.monitor.set_node_states(states)
            self._node_update_at = now + len(states) * NODE_UPDATE_INTERVAL_SECONDS_PER_NODE
            self._node_revision = revision

    def publish_open_incidents(self) -> None:
        self._publisher.set_state(
            self._topics.incidents, msgspec.json.encode(self._engine.get_open_incidents())
        )

    def republish_discovery(self, birth_payload: bytes = b"online") -> None:
        """Publish Home Assistant's configs and states again, after either side reconnects."""
        if self._home_assistant:
            self._publisher.enqueue_volatile(self._home_assistant.build_birth_messages(birth_payload))

    def remove_node(self, node: str) -> None:
        if self._home_assistant:
            self._publisher.enqueue_volatile(self._home_assistant.remove_node(node))
