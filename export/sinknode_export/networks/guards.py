"""The promises that hold whatever the networks predict. Masks are 0 or 1, with shape (1, series)."""

import torch
from torch import Tensor

from sinknode.models import MAX_ESTIMATE_AGE_SLOTS
from sinknode_export.networks.context import SlotContext
from sinknode_export.networks.layers import to_mask

SUSPECT_PROBABILITY = 0.3
"""A reading above this fault probability is published as `suspect`."""
REJECT_PROBABILITY = 0.5
"""A reading above it is left out of the statistics. `check_overwrite` may also replace it."""
OVERWRITE_PROBABILITY = 0.7
"""A reading above it is replaced by an estimate."""
REBASELINE_READING_COUNT = 600
MAX_LONE_ESTIMATE_AGE_SLOTS = 12

_SHORT_HISTORY_READING_COUNT = 100
_MIN_HISTORY_READING_COUNT = 24
_MAX_PLAUSIBLE_JUMP_RANGES, _MAX_REBASELINE_RANGES, _MIN_GROSS_ERROR_RANGES = 3, 30, 300
_MAX_REBASELINE_ROUGHNESS, _MAX_REBASELINE_JUMP_SUMS = 3, 3
_MIN_PLACEHOLDER_READING_COUNT, _MIN_PLACEHOLDER_RELATIVE_ERROR = 3, 0.5
_MAX_RECENT_REJECTED_FRACTION, _MAX_LONG_TERM_REJECTED_FRACTION = 0.5, 1 / 3
_MIN_ONSET_PEAK_STEPS, _MIN_ONSET_STEPS = 3, 20
_RELATED_EXPLAINED_VARIANCE, _TRACKED_EXPLAINED_VARIANCE = 0.02, 0.5


def check_overwrite(context: SlotContext, fault_probability: Tensor) -> Tensor:
    """Return 1 for a reading to overwrite.

    In a `switching` series, and in one whose history may itself be the outlier, only an error code is.
    A rejected reading needs no further evidence if peers normally track its series, or if it lies far
    outside the range of an `inertial` series.
    """
    may_overwrite = (
        _check_history(context) * (1 - context.attributes.is_switching) * _check_confirmation(context)
    )
    is_gross = context.change.abs() * context.attributes.is_inertial > _MIN_GROSS_ERROR_RANGES * (
        context.range + context.scale
    )
    is_tracked = _get_explained_variance(context) > _TRACKED_EXPLAINED_VARIANCE
    threshold = torch.where(is_gross | is_tracked, REJECT_PROBABILITY, OVERWRITE_PROBABILITY)
    is_overwritten = to_mask(fault_probability > threshold) * may_overwrite
    return torch.maximum(is_overwritten, context.is_error_code[:1])


def check_restart(context: SlotContext, is_trusted: Tensor) -> Tensor:
    """Return 1 where the readings contradict the series' history, so that its warm-up starts again.

    That is the case when a short history was one placeholder value, when a live signal has been rejected
    for twice as long as a short history, and when a step to a live, calm signal has lasted
    REBASELINE_READING_COUNT readings.
    """
    counters, scales, error = context.counters, context.scales, context.change.abs()
    was_placeholder = (
        (context.has_scale + context.attributes.is_switching == 0)
        & (counters.reading_count >= _MIN_PLACEHOLDER_READING_COUNT)
        & (error > context.anchor.abs() * _MIN_PLACEHOLDER_RELATIVE_ERROR)
    )
    is_live = context.fractions.repeated[:1] * 2 < 1 + context.fractions.trusted_repeated
    is_live_and_rejected = is_live & (context.is_observed[:1] > is_trusted)
    is_mostly_rejected = counters.rejected_count > 2 * counters.reading_count
    is_calm = (
        scales.raw_second_differences[2:]
        < _MAX_REBASELINE_ROUGHNESS * scales.second_difference + context.extremes.resolution
    )
    max_error = torch.minimum(
        _MAX_REBASELINE_JUMP_SUMS * context.sums.jump_sum.abs(), _MAX_REBASELINE_RANGES * context.range
    )
    has_new_level = (counters.rejected_count > REBASELINE_READING_COUNT) & is_calm & (error < max_error)
    is_young = counters.reading_count < _SHORT_HISTORY_READING_COUNT
    return to_mask(
        (is_young & was_placeholder & (context.is_observed[:1] > 0))
        | (is_live_and_rejected & (has_new_level | (is_young & is_mostly_rejected)))
    )


def check_estimate_age(context: SlotContext) -> Tensor:
    """Return 1 where an estimate may be published: an old one must not hide a dead sensor."""
    has_peers = to_mask(_get_explained_variance(context) > _RELATED_EXPLAINED_VARIANCE)
    max_age = MAX_LONE_ESTIMATE_AGE_SLOTS + has_peers * (MAX_ESTIMATE_AGE_SLOTS - MAX_LONE_ESTIMATE_AGE_SLOTS)
    # In a long fault, a reading that passes is more likely a false negative than a valid anchor.
    _, recent, long_term = torch.split(context.fractions.rejected, 1)
    is_credible = (recent < _MAX_RECENT_REJECTED_FRACTION) | (long_term < _MAX_LONG_TERM_REJECTED_FRACTION)
    return to_mask((context.counters.age < max_age) & is_credible) * context.is_judged


def clamp_negative_estimate(context: SlotContext, estimate: Tensor) -> Tensor:
    """Return `estimate`, or 0 if it is negative and the series has never been."""
    is_non_negative = context.anchor + context.levels.low >= context.range * -1e-3
    return torch.where(is_non_negative & (estimate < 0), estimate * 0, estimate)


def clamp_margin(context: SlotContext, margin: Tensor) -> Tensor:
    """Return `margin`, or the series' noise or half its resolution if that is larger.

    Interpolating one slot errs by half its second difference. For normal noise, the 90th percentile of that
    error is about the mean absolute second difference. The least of its averages ignores a burst.
    """
    second_differences = torch.cat([context.scales.raw_second_differences, context.scales.second_difference])
    noise = second_differences.amin(0, keepdim=True)
    return torch.maximum(margin, torch.maximum(noise, context.extremes.resolution * 0.5))


def check_event_history(context: SlotContext) -> Tensor:
    """Return 1 for a series that may raise an event. Until it has shown how it moves, any move is new."""
    return _check_history(context) * context.is_recent


def check_switching_onset(context: SlotContext) -> Tensor:
    """Return 1 where a `switching` series takes a step far larger than any recent one."""
    limit = _MIN_ONSET_PEAK_STEPS * context.extremes.raw_peak_step + _MIN_ONSET_STEPS * context.own_scale
    return to_mask(context.raw_step.abs() > limit) * context.attributes.is_switching


def _check_confirmation(context: SlotContext) -> Tensor:
    """Return 0 for the first reading of a plausible jump without look-ahead: it may begin a real change."""
    is_unconfirmed = context.attributes.lookahead_slots + context.counters.rejected_count < 1
    is_plausible = context.change.abs() < _MAX_PLAUSIBLE_JUMP_RANGES * context.range
    may_overwrite: Tensor = 1 - to_mask(is_unconfirmed & is_plausible)
    return may_overwrite


def _check_history(context: SlotContext) -> Tensor:
    return to_mask(context.counters.reading_count >= _MIN_HISTORY_READING_COUNT)


def _get_explained_variance(context: SlotContext) -> Tensor:
    """Return the fraction of each series' variance that its reporting peers explain, by the best expert."""
    by_expert: Tensor = context.operators.peer_quality[:-1]
    return by_expert.amax(0, keepdim=True)
