"""Brings the groups up to the clock's time, and runs the periodic sweep."""

import heapq
import math
from collections.abc import Iterator
from operator import itemgetter

from sinknode.engine.group import Group
from sinknode.engine.router import Router
from sinknode.engine.state import EngineState
from sinknode.records import Output

_STRIDE_PERIODS = 1.5
_SWEEP_SLOTS, _SWEEP_SLOTS_WITH_NEW_SERIES = 256, 32
_MIN_SWEEP_SECONDS, _MAX_LIVE_SWEEP_SECONDS = 60.0, 3600.0
_BEFORE_SLOT_END_SECONDS = 1e-4


class Scheduler:
    def __init__(self, state: EngineState, router: Router) -> None:
        self._state, self._clock, self._router = state, state.clock, router
        self.obsolete_groups: list[Group] = []
        """Restored groups that the settings no longer allow."""
        self.deadline = math.inf
        """The earliest time at which `catch_up` has an effect."""

    def catch_up(self) -> Iterator[Output]:
        """End every slot before the clock's time, moving nodes between groups where their period changes."""
        router, now = self._router, self._clock.now
        yield from self._close_obsolete_groups()
        if now < self.deadline:
            return
        while (move_time := self._find_move_time(now)) <= now:
            yield from self._advance_groups(move_time - _BEFORE_SLOT_END_SECONDS)
            yield from router.move_changed_nodes(move_time)
        yield from self._advance_groups(now)
        if now >= self._state.sweep_time:
            yield from self._sweep()
        self.update_deadline()

    def schedule_sweep(self, now: float, *, has_new_series: bool) -> None:
        """Set the time of the next sweep, earlier if `has_new_series`, and refresh the clock's stride.

        Both depend on the groups, so this may be called only where every batching has caught up.
        """
        router, slot_count = self._router, _SWEEP_SLOTS_WITH_NEW_SERIES if has_new_series else _SWEEP_SLOTS
        period = min((group.period for group in router.groups), default=0)
        self._clock.stride = _STRIDE_PERIODS * period
        interval = max(slot_count * period, _MIN_SWEEP_SECONDS) if period else _MAX_LIVE_SWEEP_SECONDS
        if self._state.clock_mode == "wall":
            interval = min(interval, _MAX_LIVE_SWEEP_SECONDS)
        if router.groups or router.pending.nodes:
            self._state.sweep_time = min(self._state.sweep_time, now + interval)
        self.update_deadline()

    def update_deadline(self) -> None:
        groups = self._router.groups + self.obsolete_groups
        self.deadline = min([self._state.sweep_time, *(group.deadline for group in groups)])

    def step_clock(self, now: float) -> list[Output]:
        router = self._router
        outputs = router.flush_pending_nodes(router.pending.take_all_nodes())
        for group in router.groups:
            outputs += group.handle_clock_step(now)
        self._clock.now, self._state.sweep_time, self._state.downtime_end = now, math.inf, -math.inf
        self.schedule_sweep(now, has_new_series=False)
        return outputs

    def _close_obsolete_groups(self) -> list[Output]:
        if not self.obsolete_groups:
            return []
        groups, self.obsolete_groups = self.obsolete_groups, []
        self.update_deadline()
        return [output for group in groups for output in group.close()]

    def _find_move_time(self, now: float) -> float:
        return min((group.find_cadence_change_time(now) for group in self._router.groups), default=math.inf)

    def _advance_groups(self, now: float) -> Iterator[Output]:
        iterators = [group.advance_to(now) for group in self._router.groups]
        return map(itemgetter(1), heapq.merge(*iterators, key=itemgetter(0)))

    def _sweep(self) -> list[Output]:
        """Retire idle series, empty groups and expired pending nodes."""
        router = self._router
        for group in router.groups:
            group.retire_series()
        router.groups = [
            group for group in router.groups if group.registry.entries or group.get_open_messages()
        ]
        if len(router.nodes) != sum(len(group.registry.entries) for group in router.groups):
            router.rebuild_node_index()
        outputs = router.flush_pending_nodes(router.pending.take_expired_nodes(self._clock.now))
        self._state.sweep_time = math.inf
        self.schedule_sweep(self._clock.now, has_new_series=False)
        return outputs
