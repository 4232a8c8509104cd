"""Learns each node's timeout from its gaps, and finds the slots in which it is silent.

Durations are counted in slots of uptime: slots in which the agent itself was down do not count.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from sinknode.engine.forward_fill import ForwardFill
from sinknode.pipeline import LOOKAHEAD, MAX_ESTIMATE_AGE_SLOTS
from sinknode.row_table import RecordArray
from sinknode.times import DAY_SECONDS, HOUR_SECONDS
from sinknode.types import BoolArray, Float64Array

NODE_OFFLINE, SOURCE_OFFLINE = 1, 2
"""The bits of the column `offline_flags`."""

_TIMEOUT_GAP_COUNT = 3
_MIN_TIMEOUT_SLOTS, _INITIAL_TIMEOUT_SLOTS = 10, 20
_PERIODIC_DECAY_PER_SLOT = 0.9995
_ON_CHANGE_MIN_TIMEOUT_SECONDS, _ON_CHANGE_HALF_LIFE_SECONDS = HOUR_SECONDS, 30 * DAY_SECONDS
_LAST_GAP_FACTOR, _MAX_LAST_GAP_TIMEOUT_SECONDS = 1.5, HOUR_SECONDS


class SilenceTrack(NamedTuple):
    """Arrays of (slots, nodes)."""

    is_monitored: BoolArray
    """It has reported in two slots, has a finite timeout and is not muted."""
    is_silent: BoolArray
    is_offline: BoolArray
    has_returned: BoolArray
    """It reported or is muted, and is not offline."""
    idle_slots: Float64Array


class SilenceTimer(msgspec.Struct):
    uptime_slots: int = 0
    downtimes: list[tuple[int, int]] = []
    """The first and last slot of each downtime that has not yet ended."""

    def start_timer(self, nodes: RecordArray, row: int, period: float, *, on_change: bool) -> None:
        """Start the timer of a new node."""
        timeout = _ON_CHANGE_MIN_TIMEOUT_SECONDS / period if on_change else _INITIAL_TIMEOUT_SLOTS
        nodes["learnt_timeout"][row] = timeout
        nodes["first_report"][row] = nodes["last_report"][row] = self.uptime_slots

    def track_slots(
        self,
        nodes: RecordArray,
        first_slot: int,
        is_reported: BoolArray,
        period: float,
        heartbeat_slots: float | None,
    ) -> SilenceTrack:
        """Update `nodes` for the slots of `is_reported` (slots, nodes), which have just ended."""
        slots = first_slot + np.arange(len(is_reported))[:, None]
        is_uptime = np.ones(slots.shape, np.bool_)
        for first, last in self.downtimes:
            is_uptime &= (slots < first) | (slots > last)
        uptime = self.uptime_slots + is_uptime.cumsum(axis=0)
        self._advance_uptime(int(uptime[-1, 0]), int(slots[-1, 0]))

        is_muted: BoolArray = nodes["muted_until_slot"] > slots
        is_active = is_reported | is_muted
        fill = ForwardFill(is_active)
        last_report: Float64Array = fill.apply(nodes["last_report"], uptime)
        was_flagged: BoolArray = nodes["offline_flags"] > 0
        is_after_notice: BoolArray = slots > nodes["offline_slot"]
        is_online: BoolArray = np.logical_or.accumulate(is_reported & is_after_notice)
        is_offline: BoolArray = was_flagged & ~is_online
        was_offline: BoolArray = np.vstack([was_flagged, is_offline[:-1]])
        report_count = nodes["report_count"] + is_reported.cumsum(axis=0)
        is_established: BoolArray = report_count > 1
        has_gap = is_reported & is_established & ~was_offline
        gaps: Float64Array = uptime - last_report[:-1]
        gaps[~has_gap] = 0

        if heartbeat_slots is None:
            last_gaps = fill.apply(nodes["last_gap"], gaps)[1:]
            nodes["last_gap"] = last_gaps[-1]
            timeouts = _compute_periodic_timeouts(nodes, last_report[1:], gaps, last_gaps, period)
        else:
            observed_slots = last_report - nodes["first_report"]
            timeouts = _compute_on_change_timeouts(nodes, gaps, observed_slots, period, heartbeat_slots)

        idle_slots = uptime - last_report[1:]
        is_monitored: BoolArray = is_established & ~is_muted & np.isfinite(timeouts)
        is_overdue: BoolArray = idle_slots >= timeouts
        is_silent = (is_monitored & is_overdue) | (is_offline & ~is_muted)
        nodes["report_count"], nodes["last_report"] = report_count[-1], last_report[-1]
        deadlines = last_report[-1] + timeouts[-1]
        nodes["deadline"] = np.where(is_monitored[-1], deadlines, np.inf)
        nodes["offline_flags"] *= is_offline[-1]
        nodes["was_silent"] = np.vstack([nodes["was_silent"].T, is_silent])[-LOOKAHEAD:].T
        return SilenceTrack(is_monitored, is_silent, is_offline, is_active & ~is_silent, idle_slots)

    def skip_slots(self, nodes: RecordArray, first_slot: int, last_slot: int) -> None:
        """Count slots in which no node reports, reaches its deadline or is unmuted."""
        slot_count, next_slot = last_slot + 1 - first_slot, first_slot
        for first, last in sorted(self.downtimes):
            slot_count -= max(0, min(last, last_slot) + 1 - max(first, next_slot))
            next_slot = max(next_slot, last + 1)
        self._advance_uptime(self.uptime_slots + slot_count, last_slot)
        nodes["last_report"][nodes["muted_until_slot"] > last_slot] = self.uptime_slots

    def get_next_slot(self, nodes: RecordArray, ended_slot: int) -> float:
        """Return the earliest slot in which a node that does not report can become silent or unmuted."""
        # No timer advances until a downtime that is in progress has ended.
        paused_slot = max(
            (last for first, last in self.downtimes if first <= ended_slot + 1), default=ended_slot
        )
        is_awaited: BoolArray = nodes["incident"] < 0
        deadline: float = nodes["deadline"].min(initial=math.inf, where=is_awaited)
        deadline += max(paused_slot, ended_slot) - self.uptime_slots
        is_muted: BoolArray = nodes["muted_until_slot"] > ended_slot
        mute_end: float = nodes["muted_until_slot"].min(initial=math.inf, where=is_muted)
        next_slot = min(deadline, mute_end)
        return math.ceil(next_slot) if next_slot < math.inf else math.inf

    def _advance_uptime(self, uptime_slots: int, ended_slot: int) -> None:
        self.uptime_slots = uptime_slots
        self.downtimes = [(first, last) for first, last in self.downtimes if last > ended_slot]


def _compute_periodic_timeouts(
    nodes: RecordArray, last_report: Float64Array, gaps: Float64Array, last_gaps: Float64Array, period: float
) -> Float64Array:
    candidates = np.clip(_TIMEOUT_GAP_COUNT * gaps, _MIN_TIMEOUT_SLOTS, MAX_ESTIMATE_AGE_SLOTS)
    timeouts = _learn_timeouts(nodes, candidates, _PERIODIC_DECAY_PER_SLOT**gaps)
    # A node that is slowing down, or returning to its former period, must not be silent after each reading.
    last_gap_timeouts = np.minimum(_LAST_GAP_FACTOR * last_gaps, _MAX_LAST_GAP_TIMEOUT_SECONDS / period)
    former_periods: Float64Array = nodes["former_period"]
    is_former_valid: BoolArray = last_report < nodes["former_until"]
    former_timeouts: Float64Array = former_periods * (_TIMEOUT_GAP_COUNT / period)
    timeouts = np.maximum(timeouts, last_gap_timeouts)
    np.maximum(timeouts, former_timeouts, out=timeouts, where=is_former_valid)
    return timeouts


def _compute_on_change_timeouts(
    nodes: RecordArray,
    gaps: Float64Array,
    observed_slots: Float64Array,
    period: float,
    heartbeat_slots: float,
) -> Float64Array:
    """`observed_slots` is (1 + slots, nodes): the time from each node's first report to its last."""
    if heartbeat_slots == math.inf:
        return np.full(gaps.shape, np.inf)
    # A short history may lack the quiet part of the day, so the timeout starts at the heartbeat.
    priors = heartbeat_slots + 1 - observed_slots
    candidates = np.clip(_TIMEOUT_GAP_COUNT * gaps, _ON_CHANGE_MIN_TIMEOUT_SECONDS / period, None)
    decay = 0.5 ** (gaps * (period / _ON_CHANGE_HALF_LIFE_SECONDS))
    timeouts = _learn_timeouts(nodes, candidates, decay, priors[:-1])
    timeouts = np.maximum(timeouts, priors[1:])
    return np.minimum(timeouts, heartbeat_slots + 1)


def _learn_timeouts(
    nodes: RecordArray, candidates: Float64Array, decay: Float64Array, priors: Float64Array | None = None
) -> Float64Array:
    """Return the decaying maximum of `candidates` in each slot.

    A gap counts for no more than the timeout that it exceeded, so that one outage does not hide the next.
    """
    timeouts = np.empty(candidates.shape)
    timeout: Float64Array = nodes["learnt_timeout"].copy()
    for index, (candidate, factor) in enumerate(zip(candidates, decay, strict=True)):
        applied: Float64Array = timeout if priors is None else np.maximum(timeout, priors[index])
        decayed: Float64Array = timeout * factor
        capped: Float64Array = np.minimum(candidate, _TIMEOUT_GAP_COUNT * applied)
        timeouts[index] = timeout = np.maximum(decayed, capped)
    nodes["learnt_timeout"] = timeout
    return timeouts
