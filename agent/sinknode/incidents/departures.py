"""Finds departures from a series' own history, and decides when that history is updated.

Thresholds change only at multiples of the learning interval. A batch never crosses one, so detection is
vectorised over its slots, and the results do not depend on how slots are batched.
"""

import math
from collections import Counter

import numpy as np

from sinknode.incidents.arrays import (
    SIDE_SIGNS,
    ArraySpec,
    ArrayState,
    Int32Array,
    SeriesArrays,
    count_run_lengths,
    iter_series_slices,
    to_sides,
)
from sinknode.incidents.battery import is_supply_quantity
from sinknode.incidents.breach import Breach, DepartureBatch
from sinknode.incidents.context import SeriesInfo, TrackerContext
from sinknode.incidents.cycles import CycleMonitor
from sinknode.incidents.envelope import FLOAT32_TOLERANCE, Envelope
from sinknode.incidents.history import KEPT_HISTORY_SLOTS
from sinknode.incidents.profile import LevelProfile
from sinknode.times import DAY_SECONDS, HOUR_SECONDS
from sinknode.types import BoolArray, Float32Array, Float64Array, IndexArray

_MIN_DAY_SLOTS = 48  # with a long period, this many slots count as one day of history
_MAX_INTERVAL_SECONDS, _MIN_INTERVAL_SLOTS = 3 * HOUR_SECONDS, 4
_MIN_HISTORY_SLOTS = 32
_EPISODE_END_SECONDS = 2 * HOUR_SECONDS  # without a breach
_FORMER_RANGE_DAYS = 30
_ANCHOR_DAYS = 5  # of history, from which a drift is measured
# However slowly a series drifts, its normal range and its longest threshold stay this near the anchor.
_MAX_NORMAL_DEVIATIONS, _DRIFT_DEVIATIONS = 4.0, 6.0
_NEW_NORMAL_DAYS = 3  # of breaches, after which the history restarts

_RESOLUTION_TOLERANCE = 2.5  # steps of the resolution that are never a breach
_NORMAL_RANGE_MARGIN = 0.25  # of its width: the least distance of a threshold from the normal range
_MAX_PEER_SHIFT = 2.0  # half-widths of the normal range; a failure of the whole site must still breach
_SIBLING_TOLERANCE, _MAX_SIBLING_COUNT = 0.8, 8  # per natural logarithm of the node's series count
_SWITCHING_TOLERANCE_FACTOR = 2.0
_SWITCHING_ROUTINE_DAYS = 7
_SWITCHING_MIN_SECONDS = HOUR_SECONDS / 4
_MIN_CYCLE_RESOLUTION_STEPS = 4
_CRITICAL_THRESHOLD_FACTOR, _MIN_CRITICAL_DAYS = 2.0, 2
_MAX_EXTRAPOLATION_FACTOR = 2  # times the slots outside the normal range: the earliest estimated onset


class DepartureDetector(SeriesArrays):
    normal_bounds: Float64Array
    """(side, series)."""
    former_bounds: Float64Array
    """The normal range before the history restarted. A return to it is no breach."""
    peer_shift: Float64Array
    phase_slots: Int32Array
    abnormal_slots: Int32Array
    """(side, series): consecutive slots outside the normal range."""
    abnormal_peak: Float64Array
    """The maximum over those slots."""
    committed_slots: Int32Array
    pending_slots: Int32Array
    has_breached: BoolArray
    """(side, series): since the last commit. Learning pauses until this episode ends."""
    has_recent_breach: BoolArray
    episode_slots: Int32Array
    quiet_slots: Int32Array

    def __init__(self, context: TrackerContext) -> None:
        super().__init__(
            dict.fromkeys(
                ("normal_bounds", "former_bounds", "abnormal_peak"), ArraySpec(np.nan, (2,), np.float64)
            )
            | dict.fromkeys(("phase_slots", "abnormal_slots"), ArraySpec(0, (2,), np.int32))
            | dict.fromkeys(
                ("committed_slots", "pending_slots", "episode_slots", "quiet_slots"),
                ArraySpec(0, (), np.int32),
            )
            | {
                "peer_shift": ArraySpec(0, (2,)),
                "has_breached": ArraySpec(False, (2,), np.bool_),
                "has_recent_breach": ArraySpec(False, (), np.bool_),
            }
        )
        self._context = context
        self._day_slots = context.to_slot_count(DAY_SECONDS, _MIN_DAY_SLOTS)
        max_interval = max(_MAX_INTERVAL_SECONDS / context.period, _MIN_INTERVAL_SLOTS)
        self.interval_slots = min(1 << int(math.log2(max_interval)), KEPT_HISTORY_SLOTS)
        self.profile = LevelProfile(self._day_slots)
        self.envelope = Envelope(context.period)
        self.cycles = CycleMonitor(context, self._day_slots)
        self.components: dict[str, SeriesArrays] = {
            "departures": self,
            "profile": self.profile,
            "envelope": self.envelope,
            "cycles": self.cycles,
        }

    def configure(self) -> None:
        """Derive the per-series constants after the context's series have changed."""
        all_series = [series or SeriesInfo("", "") for series in self._context.series]
        self._quantity_ids = np.unique([series.quantity for series in all_series], return_inverse=True)[1]
        self._is_switching = np.array([series.kind == "switching" for series in all_series], bool)
        self._is_supply = np.array([is_supply_quantity(series.quantity) for series in all_series], bool)
        # Each monitored series of a node is one more chance of a false alert for that node.
        series_counts = Counter(
            series.node
            for series in all_series
            if not (series.is_passthrough or is_supply_quantity(series.quantity))
        )
        sibling_counts = np.clip([series_counts[series.node] for series in all_series], 1, _MAX_SIBLING_COUNT)
        kind_factor = np.where(self._is_switching, _SWITCHING_TOLERANCE_FACTOR, 1)
        self._tolerance_factor = kind_factor * (1 + _SIBLING_TOLERANCE * np.log(sibling_counts))

    def detect(self, values: Float64Array, is_current: BoolArray) -> DepartureBatch:
        """`values` is (slots, series), within one learning interval."""
        sides = to_sides(values)
        phase_slots = count_run_lengths(sides > to_sides(self.profile.mean), self.phase_slots)
        abnormal_slots = count_run_lengths(sides > self.normal_bounds, self.abnormal_slots)
        is_beyond, is_breach = self.envelope.detect_breaches(sides)
        is_stop = self.cycles.detect_stops(values, phase_slots, self.phase_slots)
        departures = DepartureBatch(
            (is_breach | is_stop) & is_current[:, None],
            is_beyond | is_stop,
            is_stop & ~is_breach,
            phase_slots,
            abnormal_slots,
            sides,
            self.abnormal_peak.copy(),
        )
        self.phase_slots[:], self.abnormal_slots[:] = phase_slots[-1], abnormal_slots[-1]
        self._update_abnormal_peak(sides)
        has_breached = departures.is_breach.any(axis=0)
        self.has_breached |= has_breached
        self.has_recent_breach |= has_breached.any(axis=0)
        return departures

    def get_normal_range(self, index: int) -> tuple[float, float]:
        """Return (low, high); both are NaN while the series has no history."""
        high, negated_low = self.normal_bounds[:, index].tolist()
        return -negated_low, high

    def is_beyond_threshold(self, index: int, direction: int, value: float) -> bool:
        return bool(direction * value > self.envelope.threshold[:, int(direction < 0), index].min())

    def describe_breach(
        self, departures: DepartureBatch, row: int, side: int, index: int
    ) -> tuple[Breach, int]:
        """Return the breach at `departures[row, side, index]`, and the estimated slots since its onset."""
        direction = int(SIDE_SIGNS[side, 0])
        mean, (low, high) = float(self.profile.mean[index]), self.get_normal_range(index)
        if not low <= mean <= high:  # The mean has followed a drift.
            mean = (low + high) / 2
        phase_slots = int(departures.phase_slots[row, side, index])
        if departures.is_stop[row, side, index]:
            longest_phase_seconds = float(self.cycles.longest_phase[side, index]) * self._context.period
            return Breach(direction, mean, direction * math.inf, longest_phase_seconds), phase_slots
        distances = self.envelope.threshold[:, side, index].astype(float) - direction * mean
        distances = distances[np.isfinite(distances)]
        critical_distance = float(max(distances.max(), _CRITICAL_THRESHOLD_FACTOR * distances.min()))
        if self.committed_slots[index] < _MIN_CRITICAL_DAYS * self._day_slots:
            critical_distance = math.inf
        # Extrapolate the average slope outside the normal range back to the mean.
        bound, value = float(self.normal_bounds[side, index]), float(departures.sides[row, 0, index])
        slope_ratio = (direction * (value - mean)) / max(direction * value - bound, 1e-30)
        abnormal_slots = departures.abnormal_slots[row, side, index]
        elapsed_slots = min(phase_slots, abnormal_slots * min(slope_ratio, _MAX_EXTRAPOLATION_FACTOR))
        breach = Breach(direction, mean, mean + direction * critical_distance, None)
        return breach, max(1, round(elapsed_slots))

    def update(self, values: Float32Array, end_slot: int) -> None:
        """Learn from `values` (slots, series), the learning interval that ends before `end_slot`."""
        is_in_episode = self.has_breached.any(axis=0)
        self.profile.update(values, is_in_episode)
        self.envelope.update(values, end_slot)
        value_counts = (~np.isnan(values)).sum(axis=0, dtype=np.int32)
        self.pending_slots += value_counts * ~is_in_episode
        self.episode_slots = (self.episode_slots + value_counts) * is_in_episode
        self.quiet_slots = (self.quiet_slots + len(values)) * (is_in_episode & ~self.has_recent_breach)
        self.has_recent_breach.fill(False)

        amplitude = self.normal_bounds.sum(axis=0)
        is_resolved = self._is_switching | (
            amplitude >= _MIN_CYCLE_RESOLUTION_STEPS * self.profile.resolution
        )
        amplitude[self._is_supply | ~is_resolved] = np.nan
        self.cycles.update(values, self.phase_slots, amplitude, self.committed_slots, self.has_breached)

        latest = to_sides(values[-1])
        self._commit_pending_levels(latest, is_in_episode)
        self._restart_histories(latest)
        self.peer_shift[:] = self.profile.compute_peer_shift(values[-1], self._quantity_ids)
        self._update_thresholds()

    def clear_runs(self) -> None:
        """Discard what depends on consecutive slots, after slots were skipped."""
        for array in (self.phase_slots, self.abnormal_slots, self.envelope.run_slots):
            array.fill(0)
        self.envelope.last_block.fill(np.nan)

    def import_series(self, index: int, state: dict[str, ArrayState], source_period: float) -> None:
        """Adopt one series' history, which `state` holds without the series axis, from another period."""
        slot_ratio = source_period / self._context.period
        row_shift = -round(math.log2(slot_ratio))
        source_row_count = len(state["envelope"]["extreme"])
        rows = (np.arange(len(self.envelope.durations)) + row_shift).clip(0, source_row_count - 1)
        for name in Envelope.LEARNT_FIELDS:
            getattr(self.envelope, name)[..., index] = state["envelope"][name][rows]
        for component, names, factor in (
            ("profile", ("mean", "deviation", "resolution", "step_counts"), 1),
            ("profile", ("anchor_mean", "anchor_deviation"), 1),
            ("profile", ("slot_count",), slot_ratio),
            ("cycles", ("longest_phase", "timeout"), slot_ratio),
            ("departures", ("normal_bounds", "former_bounds", "has_breached"), 1),
            ("departures", ("committed_slots", "pending_slots", "episode_slots"), slot_ratio),
        ):
            for name in names:
                getattr(self.components[component], name)[..., index] = state[component][name] * factor

    def _update_abnormal_peak(self, sides: Float64Array) -> None:
        side, series = self.abnormal_slots.nonzero()
        levels = np.concatenate([self.abnormal_peak[None, side, series], sides[:, side, series]])
        is_in_run = np.arange(len(sides), -1, -1)[:, None] < self.abnormal_slots[side, series]
        self.abnormal_peak[side, series] = np.where(is_in_run, levels, -np.inf).max(axis=0)

    def _commit_pending_levels(self, latest: Float32Array, is_in_episode: BoolArray) -> None:
        """Commit daily, more often for a short history, and at the end of an episode.

        A commit waits while the series is outside its normal range, for at most as long again, so that
        the start of a slow failure is not learnt.
        """
        due_slots = np.minimum(np.maximum(self.committed_slots // 2, _MIN_HISTORY_SLOTS), self._day_slots)
        is_abnormal = (latest > self.normal_bounds).any(axis=0)
        has_episode_ended = (self.quiet_slots >= self._context.to_slot_count(_EPISODE_END_SECONDS)) & (
            latest <= self.envelope.threshold.min(axis=0)
        ).all(axis=0)
        is_due = np.where(
            is_in_episode, has_episode_ended, self.pending_slots >= due_slots * (1 + is_abnormal)
        )
        indices = np.flatnonzero(is_due)
        for part in iter_series_slices(len(indices)):
            self._commit_series(indices[part], is_in_episode)

    def _commit_series(self, indices: IndexArray, is_in_episode: BoolArray) -> None:
        self.committed_slots[indices] += self.pending_slots[indices]
        days, age_days = (
            slots[indices] / self._day_slots for slots in (self.pending_slots, self.committed_slots)
        )
        # An early breach that soon ended is probably a routine that had not occurred yet.
        is_early = age_days < np.where(self._is_switching[indices], _SWITCHING_ROUTINE_DAYS, 1)
        is_routine = is_early & (self.episode_slots[indices] < self._day_slots / 2)
        self.envelope.commit(indices, self.has_breached[:, indices], is_routine, days, age_days)
        self.profile.update_anchors(indices, days, (age_days < _ANCHOR_DAYS) | is_in_episode[indices])
        self.pending_slots[indices] = 0
        self.has_breached[:, indices] = False

    def _restart_histories(self, latest: Float32Array) -> None:
        """Restart series that have a new normal level, and those that return from one."""
        has_new_normal = (self.episode_slots >= _NEW_NORMAL_DAYS * self._day_slots) & (self.quiet_slots == 0)
        is_restarted = has_new_normal | (latest <= self.former_bounds).all(axis=0)
        if is_restarted.any():
            former_bounds = np.where(has_new_normal, self.normal_bounds, np.nan)
            for component in self.components.values():
                component.reset_series(is_restarted)
            self.former_bounds[:, is_restarted] = former_bounds[:, is_restarted]

    def _update_thresholds(self) -> None:
        envelope, profile = self.envelope, self.profile
        age_days = self.committed_slots / self._day_slots
        has_anchor = age_days >= _ANCHOR_DAYS
        typical_bounds: Float64Array = np.maximum(envelope.typical[0], to_sides(profile.mean))
        learnt_bounds: Float64Array = np.minimum(profile.compute_bounds(), typical_bounds)
        width = learnt_bounds.sum(axis=0)
        # A range beyond the anchor's bounds is shifted back, and then clipped to them.
        max_bounds = np.where(has_anchor, profile.compute_anchor_bounds(_MAX_NORMAL_DEVIATIONS), np.inf)
        excess: Float64Array = np.fmax(learnt_bounds - max_bounds, 0)
        bounds: Float64Array = np.minimum(learnt_bounds + excess[::-1], max_bounds)
        bounds += FLOAT32_TOLERANCE * np.abs(bounds)
        self.normal_bounds = bounds

        # A series that has moved to a new level may move again by a similar amount.
        self.former_bounds[:, age_days > _FORMER_RANGE_DAYS] = np.nan
        former_distance = (to_sides(profile.mean) - self.former_bounds).max(axis=0)
        former_tolerance = self.former_bounds.sum(axis=0) + former_distance / 2
        min_tolerance = np.fmax(_RESOLUTION_TOLERANCE * profile.resolution, former_tolerance)
        threshold = envelope.compute_thresholds(min_tolerance, age_days, self._tolerance_factor)
        drift_bounds = profile.compute_anchor_bounds(_DRIFT_DEVIATIONS) + min_tolerance
        np.minimum(threshold[-1], drift_bounds, out=threshold[-1], where=has_anchor & ~self._is_switching)
        floor = np.fmax(bounds, self.former_bounds) + _NORMAL_RANGE_MARGIN * width
        np.maximum(threshold, floor, out=threshold)
        threshold += np.minimum(self.peer_shift, _MAX_PEER_SHIFT) * width / 2

        is_disabled = np.isnan(threshold) | self._is_supply | (self._is_switching & (age_days < 1))
        is_disabled[:, 0] |= profile.get_counter_mask()
        is_disabled[envelope.durations * self._context.period < _SWITCHING_MIN_SECONDS] |= self._is_switching
        threshold[is_disabled] = np.inf
        envelope.threshold[:] = threshold
