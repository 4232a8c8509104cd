"""The stored state of a group. Field names are stored keys."""

import msgspec

from sinknode.engine.cadence import CadenceTracker
from sinknode.engine.counters import CounterState
from sinknode.engine.deduplication import DuplicateFilter
from sinknode.engine.registry import SeriesRegistry
from sinknode.engine.silence import SilenceState
from sinknode.engine.slot_rows import SlotRows
from sinknode.engine.slots import SlotTimeline
from sinknode.engine.value_buffer import ValueColumns


class GroupState(msgspec.Struct):
    source: str
    on_change: bool
    timeline: SlotTimeline
    ended_slot: int
    scored_slot: int
    final_slot: int
    active_slot: int
    """The newest slot with a report or a command. Empty slots long after it are skipped."""
    is_obsolete: bool = False
    """The settings no longer allow this group."""
    registry: SeriesRegistry = msgspec.field(default_factory=SeriesRegistry)
    values: ValueColumns | None = None
    """The buffered values of the unscored slots. Set only in a snapshot."""
    scored_rows: list[SlotRows] = []
    """The slots that are scored and not final."""
    reporting_rows: set[int] = set()
    """Nodes that count as reporting in the next slot to end, though they have no value in it."""
    silence: SilenceState = msgspec.field(default_factory=SilenceState)
    cadence: CadenceTracker = msgspec.field(default_factory=CadenceTracker)
    counters: dict[int, CounterState] = {}
    """By series row."""
    duplicate_filter: DuplicateFilter = msgspec.field(default_factory=DuplicateFilter)
