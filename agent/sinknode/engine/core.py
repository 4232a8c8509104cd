"""The engine: readings and ticks in, outputs out."""

import io
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Self

from sinknode.engine import drops, summaries, warm_up
from sinknode.engine.group import Group
from sinknode.engine.ingestion import Ingestor
from sinknode.engine.pending_nodes import PendingNode
from sinknode.engine.registry import NodeEntry
from sinknode.engine.router import Router
from sinknode.engine.scheduler import Scheduler
from sinknode.engine.settings import Settings
from sinknode.engine.snapshot import decode_snapshot, encode_snapshot
from sinknode.engine.state import EngineState, Snapshot
from sinknode.errors import InputError
from sinknode.models import Models
from sinknode.names import find_equivalent_name
from sinknode.pipeline import Pipeline
from sinknode.records import Availability, IncidentMessage, Output, Reading, ReadingBatch


class Engine:
    """The same input in the same order gives the same outputs, however it is batched or interrupted."""

    def __init__(self, settings: Settings, models: Models, state: EngineState | None = None) -> None:
        self._settings, self._is_wall_clock = settings, settings.clock == "wall"
        self._router = Router(settings, models)
        self._state = state or EngineState(settings.clock)
        self._clock = self._state.clock
        self._scheduler = Scheduler(self._state, self._router)
        self._ingestor = Ingestor(settings, self._state, self._router, self._scheduler)

    @property
    def now(self) -> float:
        return self._clock.now

    @property
    def drops(self) -> Counter[str]:
        """The number of values that reached no clean row, by cause. A value is counted when its slot ends."""
        return self._router.drop_counts

    # Input

    def receive(self, item: Reading | Availability) -> list[Output]:
        return self.receive_all((item,))

    def receive_all(self, items: Iterable[Reading | Availability]) -> list[Output]:
        outputs: list[Output] = []
        for item in items:
            outputs += (
                self._ingestor.accept_reading(item)
                if isinstance(item, Reading)
                else self._ingestor.accept_notice(item)
            )
        if self._clock.now >= self._scheduler.deadline:
            outputs += self._scheduler.catch_up()
        return outputs

    def receive_batch(self, batch: ReadingBatch) -> Iterator[Output]:
        """Yield what `receive_all(batch.iter_readings())` returns. The iterator must be exhausted."""
        yield from self._ingestor.accept_batch(batch)
        yield from self._scheduler.catch_up()

    def tick(self, now: float) -> list[Output]:
        """Under the wall clock, end the slots before `now`. Later readings wait in their own slots."""
        if not self._is_wall_clock:
            return []
        self._clock.now = max(self._clock.now, now)
        return list(self._scheduler.catch_up())

    def get_next_deadline(self) -> float | None:
        """Return the time of the next tick that will have an effect, if there is one."""
        deadline = self._scheduler.deadline
        return deadline if self._is_wall_clock and deadline < math.inf else None

    def handle_clock_step(self, now: float) -> list[Output]:
        """Under the wall clock, continue at `now`, earlier or later, as if no time had passed."""
        return self._scheduler.step_clock(now) if self._is_wall_clock else []

    def handle_downtime(self, start: float, end: float) -> None:
        """Exclude the slots that lie wholly between `start` and `end` from every node's silence.

        Call it before the backlog of that time is delivered.
        """
        self._state.downtime_end = end
        for group in self._router.groups:
            group.handle_downtime(start, end)

    def record_activity(self, source: str, node: str) -> None:
        """Restart the silence timer of a periodic node whose reading cannot be dated.

        An on-change node is not changed, because its held value would be renewed too.
        """
        if (location := self._router.nodes.get((source, node))) and not location[0].state.on_change:
            group, entry = location
            group.state.reporting_rows.add(entry.row)

    def finish(self) -> list[Output]:
        """Make everything final, because the input has ended."""
        router, outputs = self._router, list(self._ingestor.release_held_readings())
        outputs += self._scheduler.catch_up()
        pending_nodes = router.pending.take_all_nodes()
        # Where no node reported twice, nothing marks a single packet as spurious.
        keep_single_reports = not router.groups and all(node.is_single_report for node in pending_nodes)
        outputs += router.flush_pending_nodes(pending_nodes, keep_single_reports=keep_single_reports)
        for group in router.groups:
            outputs += group.flush_slots()
        outputs += self._ingestor.flush_held_readings()
        self._scheduler.update_deadline()
        return outputs

    # Commands. Each raises InputError, and changes nothing, if no node has the name.

    def reset_node(self, node: str) -> None:
        """Discard what was learnt about a node, for a sensor that was moved or repaired."""
        for group, entry in self._find_node(self._resolve_node_name(node))[0]:
            group.reset_node(entry)

    def forget_node(self, node: str) -> None:
        """Drop a node and its open slots. If it reports again, it is new."""
        node = self._resolve_node_name(node)
        router, (locations, pending_nodes) = self._router, self._find_node(node)
        for group, entry in locations:
            group.remove_series(list(entry.series.values()))
            del router.nodes[group.state.source, node]
        for pending_node in pending_nodes:
            router.pending.take_node((pending_node.source, node))
            self.drops[drops.NODE_FORGOTTEN] += pending_node.value_count

    def mute_node(self, node: str, seconds: float) -> None:
        """For `seconds`, output a node's readings unchecked and keep it out of the model and all messages."""
        locations, pending_nodes = self._find_node(self._resolve_node_name(node))
        for group, entry in locations:
            group.mute_node(entry, seconds)
        for pending_node in pending_nodes:
            start = max(self.now, pending_node.newest_time)
            pending_node.muted_until = start + seconds if seconds > 0 else -math.inf

    # Queries

    def get_open_incidents(self) -> list[IncidentMessage]:
        return [message for group in self._router.groups for message in group.get_open_messages()]

    def get_group_summaries(self) -> list[summaries.GroupSummary]:
        return summaries.summarize_groups(self._router)

    def describe_nodes(self) -> list[summaries.NodeState]:
        return summaries.describe_nodes(self._router, self.now)

    def get_node_timing(self, source: str, node: str) -> summaries.NodeTiming:
        return summaries.get_node_timing(self._router, self._settings, source, node)

    # Stored state

    @property
    def needs_warm_up(self) -> bool:
        """Whether `restore` had to discard model state, which `warm_up` can rebuild."""
        return bool(self._get_cold_groups())

    def get_warm_up_start(self) -> float:
        """Return the time of the oldest reading that `warm_up` can use."""
        return min(map(warm_up.get_start_time, self._get_cold_groups()), default=math.inf)

    def warm_up(self, readings: Iterable[Reading], on_progress: Callable[[], object] = lambda: None) -> None:
        """Rebuild the model state from past `readings`, with no outputs. Call `on_progress` regularly."""
        warm_up.warm_up_groups(self._get_cold_groups(), readings, on_progress)

    def create_snapshot(self) -> bytes:
        self.write_snapshot(buffer := io.BytesIO())
        return buffer.getvalue()

    def write_snapshot(self, file: IO[bytes]) -> None:
        router = self._router
        groups = [
            (group.get_state(), group.pipeline.get_state())
            for group in router.groups + self._scheduler.obsolete_groups
        ]
        encode_snapshot(file, Snapshot(self._state, router.pending, router.drop_counts, groups))

    @classmethod
    def restore(cls, blob: bytes, settings: Settings, models: Models) -> Self:
        """Continue from a snapshot. The next input closes the groups that `settings` no longer allow."""
        snapshot = decode_snapshot(blob)
        is_same_clock = snapshot.state.clock_mode == settings.clock
        engine = cls(settings, models, snapshot.state if is_same_clock else None)
        router = engine._router
        router.drop_counts.update(snapshot.drop_counts)
        if is_same_clock:
            router.pending = snapshot.pending
        for state, pipeline_state in snapshot.groups:
            period = state.timeline.period
            pipeline = Pipeline.restore(pipeline_state, models, period, settings.locations, settings.rules)
            is_same_mode = settings.get_source(state.source).on_change == state.on_change
            is_same_period = settings.get_period(state.source) in (None, period)
            state.is_obsolete |= not (is_same_clock and is_same_mode and is_same_period)
            groups = engine._scheduler.obsolete_groups if state.is_obsolete else router.groups
            groups.append(Group(state, pipeline, settings, router.drop_counts))
        router.rebuild_node_index()
        engine._scheduler.update_deadline()
        return engine

    def _get_cold_groups(self) -> list[Group]:
        return [group for group in self._router.groups if group.pipeline.needs_warm_up]

    def _resolve_node_name(self, node: str) -> str:
        """Return `node` if it is known, or else the known name that differs from it only in normal form."""
        names = [name for _, name in (*self._router.nodes, *self._router.pending.nodes)]
        if (known_name := find_equivalent_name(node, names)) is None:
            raise InputError(f"no node is named {node!r}")
        return known_name

    def _find_node(self, node: str) -> tuple[list[tuple[Group, NodeEntry]], list[PendingNode]]:
        router = self._router
        locations = [location for (_, name), location in router.nodes.items() if name == node]
        pending_nodes = [candidate for candidate in router.pending.nodes.values() if candidate.node == node]
        return locations, pending_nodes
