"""Recovery with another model than the one that wrote the snapshot."""

import logging
from collections.abc import Callable, Iterable, Iterator

from sinknode.engine.core import Engine
from sinknode.records import IncidentMessage, Output, Reading
from sinknode.storage.integrity import DAMAGED_STORE
from sinknode.storage.journal import Journal
from sinknode.telemetry import Telemetry

log = logging.getLogger("sinknode")


def rebuild_model_state(
    engine: Engine, journal: Journal, last_id: int, on_progress: Callable[[], None], telemetry: Telemetry
) -> None:
    """Warm the engine up on the newest readings in the journal's rows up to `last_id`."""
    start_time = engine.get_warm_up_start()

    def record_error(error: Exception) -> None:
        telemetry.record_drop(DAMAGED_STORE, f"a row of the journal: {error}")

    def iter_readings() -> Iterator[Reading]:
        for reading in journal.iter_readings(record_error, last_id=last_id):
            on_progress()
            if reading.time >= start_time:
                yield reading

    log.info("the model has changed; rebuilding its state from the stored readings")
    engine.warm_up(iter_readings(), on_progress)


class IncidentChanges:
    """The incidents that a replay of the journal opened or closed.

    A replay's outputs are normally discarded, because they were published before. With another model they can
    differ, and a subscriber would miss an incident's start or its end.
    """

    def __init__(self, open_incidents: Iterable[IncidentMessage]) -> None:
        self._initial_ids = {message.id for message in open_incidents}
        self._last_messages: dict[str, IncidentMessage] = {}

    def add_outputs(self, outputs: list[Output]) -> None:
        for output in outputs:
            if isinstance(output, IncidentMessage) and output.kind != "silent":
                self._last_messages[output.id] = output

    def get_messages(self) -> list[Output]:
        return [
            message
            for message in self._last_messages.values()
            if (message.id in self._initial_ids) == (message.state == "closed")
        ]
