"""The engine's stored state, in the present format. Field names are stored keys."""

import math
from typing import Literal

import msgspec

from sinknode.engine.clock import DataClock
from sinknode.engine.group_state import GroupState
from sinknode.engine.pending_nodes import PendingNodeBuffer
from sinknode.pipeline import PipelineState


class EngineState(msgspec.Struct):
    clock_mode: Literal["wall", "data"]
    clock: DataClock = msgspec.field(default_factory=DataClock)
    sweep_time: float = math.inf
    downtime_end: float = -math.inf


class Snapshot(msgspec.Struct):
    state: EngineState
    pending: PendingNodeBuffer
    drop_counts: dict[str, int]
    groups: list[tuple[GroupState, PipelineState]]
