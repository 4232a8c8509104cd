"""ISTA-Net, the cleaner: changes of the open readings = a low-rank part that peers share + sparse faults."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sinknode_export.networks.context import SlotContext
from sinknode_export.networks.layers import (
    Dense,
    GatedUnit,
    PredictedThreshold,
    apply_operator,
    compute_ratio,
    encode_magnitude,
    to_mask,
)
from sinknode_export.networks.operators import ista_layer
from sinknode_export.networks.tensors import CLEANER_STATE_WIDTH, OPEN_SLOT_COUNT, split_channels

EMBEDDING_WIDTH = 64
_FEATURE_COUNT = 130
_MESSAGE_WIDTH = 6
_LAYER_WIDTH, _LAYER_COUNT = 24, 2
_MAX_COUNT = 2000
_REPEAT_DURATION_UNIT_SECONDS = 3600.0


class CleanerOutput(NamedTuple):
    fault_logits: Tensor
    """One channel per open slot."""
    embedding: Tensor
    """The series' features, which the other two networks reuse."""
    state: Tensor


class IstaNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = Dense(_FEATURE_COUNT, EMBEDDING_WIDTH)
        self.recurrence = GatedUnit(EMBEDDING_WIDTH + 4 * _MESSAGE_WIDTH, CLEANER_STATE_WIDTH)
        self.initial = Dense(EMBEDDING_WIDTH + CLEANER_STATE_WIDTH, OPEN_SLOT_COUNT + _LAYER_WIDTH)
        self.thresholds = nn.ModuleList(
            PredictedThreshold(_LAYER_WIDTH, OPEN_SLOT_COUNT) for _ in range(_LAYER_COUNT)
        )

    def forward(self, context: SlotContext) -> CleanerOutput:
        features = [
            *_compute_ratio_features(context),
            *_compute_count_features(context),
            *_list_flags(context),
        ]
        embedding = torch.relu(self.embed(*features))
        messages = torch.cat([embedding[:_MESSAGE_WIDTH], context.state.cleaner[:_MESSAGE_WIDTH]])
        from_neighbors = apply_operator(messages, context.operators.neighbors)
        state = self.recurrence(
            context.state.cleaner, embedding, from_neighbors, context.average_siblings(messages)
        )
        logits, hidden = split_channels(self.initial(embedding, state), [OPEN_SLOT_COUNT, _LAYER_WIDTH])

        def shrink_rank(columns: Tensor) -> Tensor:
            return apply_operator(columns, context.operators.projector)

        # Starting from a first estimate of the faults keeps them out of the low-rank part.
        data = get_cleaner_data(context)
        sparse = data * torch.sigmoid(logits)
        low_rank = shrink_rank(data - sparse)
        for threshold in self.thresholds:
            next_low_rank, cells = ista_layer(data, low_rank, sparse, shrink_rank, lambda cells: cells)
            hidden, logits = threshold(hidden, cells, low_rank)
            low_rank, sparse = next_low_rank, cells * torch.sigmoid(logits)
        return CleanerOutput(logits, embedding, state)


def get_cleaner_data(context: SlotContext) -> Tensor:
    """Return the open readings' changes in units of the series' short-term deviation; 0 where absent."""
    return compute_ratio(context.changes, context.trend_scales[:1], 30) * context.is_observed


def _compute_ratio_features(context: SlotContext) -> list[Tensor]:
    """Return distances and scales as multiples of the series' step scale: their logarithms and signs.

    Signs are relative to the direction of the reading's change, so that a rise and a fall look alike.
    """
    levels, sums, offset = context.levels, context.sums, context.offset
    known_levels = [levels.trends[1::2], levels.mean, levels.before_jump, levels.rest, levels.last_faulty]
    signed = [
        context.changes,
        context.raw_steps,
        context.previous_raw_step,
        context.second_difference,
        context.raw_steps[1:] - context.raw_steps[:-1],
        offset,
        offset - torch.cat([*known_levels, context.center_offset]),
        context.trend_deviations[::2],
        sums.innovation_sums,
        sums.peer_residual,
        context.change - torch.cat([sums.peer_residual, sums.onset_error]),
        sums.onset_error,
        sums.onset_step,
        sums.jump_sum,
        sums.entry_step,
        sums.missed_move,
    ]
    excess = torch.maximum(offset - levels.high, levels.low - offset)
    scales = context.scales
    unsigned = [
        torch.relu(torch.cat([excess, -excess])),
        context.range,
        *(
            scales.steps,
            scales.trend_deviations,
            scales.spread,
            scales.innovation_sums,
            scales.second_difference,
        ),
        *(scales.raw_steps, scales.raw_second_differences),
        *context.extremes[:3],
        context.block_scales,
    ]
    distances = torch.cat(signed)
    ratios = compute_ratio(torch.cat([distances, *unsigned]), context.scale)
    direction = torch.sign(context.change + (offset - levels.mean) * 1e-3)
    signs = torch.tanh(ratios[: distances.shape[0]] * (direction * 0.5))
    return [encode_magnitude(ratios.abs()), signs, direction]


def _compute_count_features(context: SlotContext) -> list[Tensor]:
    """Return logarithms of counts, and moving fractions."""
    counters, attributes = context.counters, context.attributes
    repeat_hours = counters.repeat_count * (attributes.period_seconds / _REPEAT_DURATION_UNIT_SECONDS)
    counts = [
        context.state.counters,
        context.extremes.longest_repeat_count,
        repeat_hours.clamp(max=100),
        context.operators.peer_quality[-1:],
        attributes.sibling_count.clamp(max=3),
        torch.cat(
            [context.fractions.jumped, context.fractions.rejected[2:], context.fractions.trusted_repeated]
        )
        * 300,
    ]
    return [torch.log(torch.cat(counts).clamp(0, _MAX_COUNT) + 1) * 0.4, context.state.fractions]


def _list_flags(context: SlotContext) -> list[Tensor]:
    # Darkness, calm and idle machines rest at exactly 0 in any unit, and so do sensors that drop out.
    is_zero = to_mask(torch.cat([context.raw.to(torch.float32), context.anchor]) == 0)
    return [
        context.is_observed,
        context.is_held[1:2],
        context.is_repeat,
        is_zero,
        context.has_scale,
        *context.attributes[:4],
        context.operators.peer_quality[:-1],
        torch.log(context.attributes.period_seconds.clamp(30, 3000) / 300) * 0.5,
    ]
