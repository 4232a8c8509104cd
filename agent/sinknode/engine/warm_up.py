"""Rebuilds a pipeline's discarded state by replaying past readings, with no outputs."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from sinknode.engine.group import Group
from sinknode.engine.slot_window import SlotWindow
from sinknode.engine.value_buffer import ValueBuffer
from sinknode.records import Reading

_MAX_SLOT_COUNT, _MAX_CELL_COUNT = 4096, 3_000_000
_PROGRESS_READING_COUNT = 10_000


def get_start_time(group: Group) -> float:
    return group.timeline.get_start(_get_slots(group).start)


def warm_up_groups(
    groups: list[Group], readings: Iterable[Reading], on_progress: Callable[[], object]
) -> None:
    targets = [(group, _get_slots(group), ValueBuffer(Counter())) for group in groups]
    locations = {
        (target[0].state.source, node): (*target, entry)
        for target in targets
        for node, entry in target[0].registry.entries.items()
    }
    for index, reading in enumerate(readings):
        if index % _PROGRESS_READING_COUNT == 0:
            on_progress()
        if (location := locations.get((reading.source, reading.node))) and math.isfinite(reading.time):
            group, slots, buffer, entry = location
            if (slot := group.timeline.get_slot(reading.time + entry.clock_offset)) in slots:
                values = {name: value for name, value in reading.values.items() if name in entry.series}
                rows = [entry.series[quantity] for quantity in values]
                buffer.append_reading(slot, rows, Reading(reading.time, reading.node, values))
    for group, _, buffer in targets:
        _replay_slots(group, buffer, on_progress)
        group.pipeline.finish_warm_up()


def _get_slots(group: Group) -> range:
    """Return the newest scored slots, fewer for a large group."""
    slot_count = min(_MAX_SLOT_COUNT, _MAX_CELL_COUNT // max(len(group.registry.series), 1))
    return range(group.state.scored_slot + 1 - slot_count, group.state.scored_slot + 1)


def _replay_slots(group: Group, buffer: ValueBuffer, on_progress: Callable[[], object]) -> None:
    columns = buffer.get_values()
    if not len(columns):
        return
    series = group.registry.series.copy()
    series["report_count"] = 0
    is_muted = group.registry.nodes["muted_until_slot"][series["node"]] > group.state.scored_slot
    stop_slot = group.state.scored_slot + 1
    for first_slot in range(int(columns.slots[0]), stop_slot, group.max_step_slots):
        window = SlotWindow(
            columns,
            range(first_slot, min(first_slot + group.max_step_slots, stop_slot)),
            group.lookahead,
            series=series,
            counters={},
            heartbeat_slots=group.heartbeat_slots,
            limit_rows=group.limit_rows,
            is_silent=np.zeros((1, len(series)), np.bool_),
            is_muted=is_muted[None],
        )
        group.pipeline.warm_up(*window.get_pipeline_inputs(group.pipeline.series_count))
        on_progress()
