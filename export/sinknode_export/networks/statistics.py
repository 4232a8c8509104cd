"""Updates the running statistics with the slot being settled. Nothing here is trained."""

import torch
from torch import Tensor, nn

from sinknode_export.networks.context import SlotContext
from sinknode_export.networks.layers import create_column, to_mask
from sinknode_export.networks.peer_prediction import PeerPrediction
from sinknode_export.networks.tensors import (
    WINDOW_CHANNEL_COUNT,
    Counters,
    Extremes,
    Fractions,
    Levels,
    References,
    Scales,
    Sums,
    stack_fields,
)

_LEVEL_MEMORY_READINGS = 6000
_JUMP_STEP_SCALES = 8
_MAX_UPDATE_RATIO = 6
"""No trusted reading counts for more than this many times the scale that it updates."""
_MIN_FRACTION = 1e-12  # subnormal numbers slow matrix products down on some processors
_MAX_COUNT = 1e6  # counts stay exact in single precision


class SettledSlot:
    """The masks and values that the updates share."""

    def __init__(self, context: SlotContext, peers: PeerPrediction) -> None:
        self.is_observed, self.is_trusted = context.is_observed[:1], peers.trusted_masks[0]
        self.is_untrusted, self.is_rejected = 1 - self.is_trusted, self.is_observed - self.is_trusted
        self.is_repeat = context.is_repeat[:1]
        self.is_changed = self.is_observed - self.is_repeat
        self.raw_step_size = context.raw_step.abs()
        self.is_jump = to_mask(self.raw_step_size > _JUMP_STEP_SCALES * context.scale)
        self.value = context.levels.level + peers.path[:1]
        """The trusted reading, or else the imputed level."""
        self.anchor_shift = self.value * self.is_trusted
        self.step = self.anchor_shift.abs() / torch.sqrt(context.counters.age + 1)
        self.innovation = (self.value - peers.prior) * self.is_trusted
        # The warm-up counts as a few readings, since only its medians are kept.
        self.min_rate = 1 / (context.counters.reading_count - 4).clamp(min=2)


class RunningStatistics(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        scale_memories = Scales(
            steps=create_column(1500, 60, 6),
            trend_deviations=create_column(*[1500] * 4),
            spread=create_column(6000),
            innovation_sums=create_column(*[6000] * 4),
            second_difference=create_column(2000),
            local_deviations=create_column(*[4000] * 3, *[40] * 3),
            raw_steps=create_column(4, 20, 80),
            raw_second_differences=create_column(4, 20, 80),
        )
        memories = stack_fields(scale_memories)
        is_raw = to_mask(torch.arange(len(memories))[:, None] >= len(memories) - 6)
        constants = {
            "trend_rates": 1 / create_column(3, 10, 30, 300),
            "innovation_decays": 1 - 1 / create_column(4, 32, 256, 2000),
            "scale_rates": 1 / memories,
            "scale_limits": torch.where(memories < 100, 300.0, _MAX_UPDATE_RATIO),
            "is_raw_scale": is_raw,
            "fraction_rates": 1 / create_column(5, 40, 600, 30, 600, 600, 1000, 100),
        }
        for name, value in constants.items():
            self.register_buffer(name, value, persistent=False)

    trend_rates: Tensor
    innovation_decays: Tensor
    scale_rates: Tensor
    scale_limits: Tensor
    is_raw_scale: Tensor
    fraction_rates: Tensor

    def forward(
        self, context: SlotContext, peers: PeerPrediction, local_deviations: Tensor, must_restart: Tensor
    ) -> list[Tensor]:
        """Return the fields of `State`, without the states of the cleaner and the detector.

        During warm-up, and where `must_restart` is 1, levels and sums are zero and scales equal the
        resolution. The anchor is then the median of three readings, so that a bad one leaves no trace.
        """
        slot = SettledSlot(context, peers)
        is_continued = 1 - must_restart
        is_kept = context.is_judged * is_continued
        levels, sums = self._update_levels(context, slot), self._update_sums(context, peers, slot)
        extremes = _update_extremes(context, slot, is_kept)
        scales = self._update_scales(context, slot, levels, sums, local_deviations)
        window = torch.cat([context.state.window[WINDOW_CHANNEL_COUNT:], peers.window[:WINDOW_CHANNEL_COUNT]])
        return [
            stack_fields(_update_references(context, slot)),
            (stack_fields(levels) - slot.anchor_shift) * is_kept,
            stack_fields(sums) * is_kept,
            scales * is_kept + extremes.resolution * (1 - is_kept),
            stack_fields(extremes) * is_continued,
            _update_counters(context, slot) * is_continued,
            self._update_fractions(context, slot) * is_kept,
            window * is_kept,
        ]

    def _update_levels(self, context: SlotContext, slot: SettledSlot) -> Levels:
        levels, value = context.levels, slot.value
        # What accumulated unseen during a long gap is no sudden change.
        trends = levels.trends + slot.innovation * (1 - context.is_recent)
        trends = trends + (value - trends) * torch.maximum(self.trend_rates, slot.min_rate * slot.is_trusted)
        limit = _MAX_UPDATE_RATIO * (context.scales.spread + context.scale)
        rate = slot.is_trusted * slot.min_rate.clamp(min=1 / _LEVEL_MEMORY_READINGS)
        mean = levels.mean + rate * torch.maximum(torch.minimum(value - levels.mean, limit), -limit)
        reached = torch.where(slot.is_trusted > 0, value, mean)
        fade = slot.is_trusted * (0.5 / _LEVEL_MEMORY_READINGS)
        counters = context.counters
        has_rested = to_mask(
            counters.repeat_count > (context.extremes.longest_repeat_count * 0.5).clamp(min=4)
        )
        masks = torch.cat(
            [
                slot.is_jump * slot.is_trusted,
                has_rested * slot.is_changed * to_mask(counters.rejected_count == 0),
                slot.is_rejected,
            ]
        )
        remembered = torch.where(
            masks > 0,
            torch.cat([levels.level, context.offset - context.raw_step, context.offset]),
            torch.cat([levels.before_jump, levels.rest, levels.last_faulty]),
        )
        low = torch.minimum(levels.low + fade * (mean - levels.low), reached)
        high = torch.maximum(levels.high + fade * (mean - levels.high), reached)
        return Levels(value, trends, mean, low, high, *torch.split(remembered, 1))

    def _update_sums(self, context: SlotContext, peers: PeerPrediction, slot: SettledSlot) -> Sums:
        sums = context.sums
        decayed = (sums.innovation_sums + slot.innovation) * self.innovation_decays
        is_onset = slot.is_rejected * to_mask(context.counters.rejected_count == 0) > 0
        is_large = to_mask(slot.raw_step_size > 0.4 * sums.jump_sum.abs()) * slot.is_jump
        return Sums(
            innovation_sums=sums.innovation_sums + slot.is_trusted * (decayed - sums.innovation_sums),
            peer_moves=(sums.peer_moves + peers.moves[0]) * (1 - peers.is_known),
            peer_residual=peers.residuals[2:],
            onset_error=torch.where(is_onset, context.change, sums.onset_error),
            onset_step=torch.where(is_onset, context.raw_step, sums.onset_step),
            jump_sum=(sums.jump_sum + context.raw_step * is_large) * slot.is_untrusted,
            entry_step=sums.entry_step * (1 - slot.is_changed) + context.raw_step,
            missed_move=(sums.missed_move + peers.move) * (1 - slot.is_changed),
        )

    def _update_scales(
        self, context: SlotContext, slot: SettledSlot, levels: Levels, sums: Sums, local_deviations: Tensor
    ) -> Tensor:
        samples = Scales(
            steps=torch.cat([slot.step] * 3),
            trend_deviations=slot.value - levels.trends,
            spread=slot.value - levels.mean,
            innovation_sums=sums.innovation_sums,
            second_difference=context.second_difference,
            local_deviations=torch.cat([local_deviations] * 2),
            raw_steps=torch.cat([context.raw_step] * 3),
            raw_second_differences=torch.cat([context.second_difference] * 3),
        )
        scales = context.state.scales
        rates = torch.maximum(self.scale_rates, slot.min_rate) * (
            slot.is_trusted + self.is_raw_scale * slot.is_rejected
        )
        limits = self.scale_limits * (scales + (context.scale + context.extremes.resolution))
        return scales + rates * (torch.minimum(stack_fields(samples).abs(), limits) - scales)

    def _update_fractions(self, context: SlotContext, slot: SettledSlot) -> Tensor:
        samples = Fractions(
            rejected=torch.cat([slot.is_rejected] * 3),
            repeated=torch.cat([slot.is_repeat] * 2),
            jumped=slot.is_jump,
            trusted_repeated=slot.is_repeat,
            trusted=slot.is_trusted,
        )
        masks = torch.cat([*[slot.is_observed] * 6, slot.is_trusted, 1 - context.is_held[:1]])
        rates = masks * torch.maximum(self.fraction_rates, (slot.min_rate * 0.5).clamp(max=0.1))
        return context.state.fractions + rates * (
            stack_fields(samples).clamp(min=_MIN_FRACTION) - context.state.fractions
        )


def _update_references(context: SlotContext, slot: SettledSlot) -> References:
    anchor, last_raw, previous_raw = context.references
    smaller, larger = torch.minimum(last_raw, previous_raw), torch.maximum(last_raw, previous_raw)
    median = torch.maximum(smaller, torch.minimum(larger, context.raw))
    anchor = torch.where(slot.is_trusted > 0, torch.where(context.is_judged > 0, context.raw, median), anchor)
    return References(anchor, context.raw, torch.where(slot.is_observed > 0, last_raw, previous_raw))


def _update_extremes(context: SlotContext, slot: SettledSlot, is_kept: Tensor) -> Extremes:
    extremes, counters = context.extremes, context.counters
    is_continuous = to_mask(counters.rejected_count == 0)
    step = slot.raw_step_size * slot.is_trusted * is_continuous * torch.sign(counters.reading_count)
    # The resolution creeps up, so that one odd value does not set it for good.
    finer = torch.where(extremes.resolution > 0, torch.minimum(step, extremes.resolution * 1.002), step)
    decay = 1 - slot.is_observed * (1 / _LEVEL_MEMORY_READINGS)
    raw_decay = 1 - slot.is_observed * (1 / 500)
    finished_repeat_count = counters.repeat_count * slot.is_changed * is_continuous
    return Extremes(
        peak_step=torch.maximum(extremes.peak_step * decay, slot.step) * is_kept,
        raw_peak_step=torch.maximum(extremes.raw_peak_step * raw_decay, slot.raw_step_size) * is_kept,
        resolution=torch.where(step > 0, finer, extremes.resolution),
        longest_repeat_count=torch.maximum(extremes.longest_repeat_count * decay, finished_repeat_count),
    )


def _update_counters(context: SlotContext, slot: SettledSlot) -> Tensor:
    increments = Counters(
        reading_count=slot.is_trusted,
        age=1 - context.is_held[:1],
        repeat_count=slot.is_repeat,
        rejected_count=slot.is_rejected,
        trusted_count=slot.is_trusted,
    )
    resets = Counters(
        reading_count=slot.is_trusted * 0,
        age=slot.is_trusted,
        repeat_count=slot.is_changed,
        rejected_count=slot.is_trusted,
        trusted_count=slot.is_rejected,
    )
    counters = (context.state.counters + stack_fields(increments)) * (1 - stack_fields(resets))
    return counters.clamp(max=_MAX_COUNT)
