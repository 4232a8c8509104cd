"""ADMM-Net, the detector: deviations from three trends = a low-rank background + sparse events + noise."""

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
)
from sinknode_export.networks.operators import AdmmState, admm_layer
from sinknode_export.networks.peer_prediction import GUIDING_EXPERT, PeerPrediction
from sinknode_export.networks.tensors import DETECTOR_STATE_WIDTH, WINDOW_CHANNEL_COUNT

TREND_COUNT = 3
_FEATURE_COUNT, _SHARED_FEATURE_COUNT = 79, 16
_EMBEDDING_WIDTH, _MESSAGE_WIDTH = 48, 8
_LAYER_WIDTH, _LAYER_COUNT = 24, 2


class DetectorOutput(NamedTuple):
    event_logits: Tensor
    """Two channels, as of the newest open slot: an event has just begun, and an event is in progress."""
    state: Tensor


class TrendDeviations(NamedTuple):
    """The newest open value less the series' trends over 3, 10 and 30 slots."""

    own: Tensor
    local: Tensor
    """`own` less the block's mean."""


def compute_trend_deviations(context: SlotContext, peers: PeerPrediction) -> TrendDeviations:
    own, block_scale = context.trend_deviations[:TREND_COUNT] + peers.path[2:], context.block_scales[1:]
    shared = apply_operator(compute_ratio(own, block_scale, 10), context.block_mean) * block_scale
    # With few peers, the block's mean is mostly the series itself.
    weight = (context.operators.peer_quality[-1:] * 0.25).clamp(max=1)
    return TrendDeviations(own, own - shared * weight)


def get_detector_data(context: SlotContext, deviations: TrendDeviations) -> Tensor:
    return compute_ratio(deviations.own, context.trend_scales[:TREND_COUNT], 30)


class AdmmNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = Dense(_FEATURE_COUNT + _SHARED_FEATURE_COUNT, _EMBEDDING_WIDTH)
        self.recurrence = GatedUnit(_EMBEDDING_WIDTH + 2 * _MESSAGE_WIDTH, DETECTOR_STATE_WIDTH)
        self.initial = Dense(_EMBEDDING_WIDTH + DETECTOR_STATE_WIDTH, _LAYER_WIDTH)
        self.thresholds = nn.ModuleList(
            PredictedThreshold(_LAYER_WIDTH, TREND_COUNT, _MESSAGE_WIDTH) for _ in range(_LAYER_COUNT)
        )
        self.step_sizes = nn.Parameter(torch.tensor([[0.5, 0.5, 0.7, 0.5]] * _LAYER_COUNT))

    def forward(
        self, context: SlotContext, peers: PeerPrediction, deviations: TrendDeviations, embedding: Tensor
    ) -> DetectorOutput:
        operators = context.operators
        shared = embedding[_SHARED_FEATURE_COUNT : 2 * _SHARED_FEATURE_COUNT]
        features = torch.relu(self.embed(*_compute_features(context, peers, deviations), shared))
        messages = torch.cat([features[:_MESSAGE_WIDTH], context.state.detector[:_MESSAGE_WIDTH]])
        state = self.recurrence(
            context.state.detector, features, apply_operator(messages, operators.neighbors)
        )
        hidden = logits = self.initial(features, state)

        data = get_detector_data(context, deviations)
        admm = AdmmState(data * 0, data * 0, data, data * 0)
        for threshold, (eta, gamma, mix, xi) in zip(self.thresholds, self.step_sizes, strict=True):

            def shrink_sparse(cells: Tensor, threshold: nn.Module = threshold) -> Tensor:
                nonlocal hidden, logits
                from_neighbors = apply_operator(hidden[:_MESSAGE_WIDTH], operators.neighbors)
                hidden, logits = threshold(hidden, cells, data - cells, from_neighbors)
                return cells * torch.sigmoid(logits)

            def shrink_rank(columns: Tensor) -> Tensor:
                return apply_operator(columns, operators.projector)

            admm = admm_layer(data, admm, shrink_rank, shrink_sparse, eta=eta, gamma=gamma, mix=mix, xi=xi)
        return DetectorOutput(logits[:2], state)


def _compute_features(
    context: SlotContext, peers: PeerPrediction, deviations: TrendDeviations
) -> list[Tensor]:
    """Return the series' and its neighbors' recent moves, and their usual sizes, in block scales."""
    scales, block_scale = context.scales, context.block_scales[1:]
    past_innovations = context.state.window[-3 * WINDOW_CHANNEL_COUNT :: WINDOW_CHANNEL_COUNT]
    recent = torch.cat([peers.own_steps, deviations.local, deviations.local[1:] - deviations.local[:-1]])
    nearby = apply_operator(
        compute_ratio(torch.cat([recent, scales.local_deviations[1::3]]), block_scale, 50),
        context.operators.neighbors,
    )
    signed = [
        recent,
        deviations.own,
        past_innovations,
        peers.path[2:] - peers.moves[2][GUIDING_EXPERT],
        peers.residuals[:2],
        context.sums.innovation_sums[:2],
        context.trend_deviations[3:],
    ]
    unsigned = [
        scales.steps,
        scales.trend_deviations[:3],
        scales.local_deviations,
        scales.spread,
        context.extremes.peak_step,
    ]
    distances = torch.cat(signed)
    ratios = torch.cat(
        [nearby, compute_ratio(torch.cat([distances, *unsigned, context.extremes.resolution]), block_scale)]
    )
    signed_ratios = ratios[: nearby.shape[0] + distances.shape[0]]
    # Signs are relative to the likely event's direction, so that warming and cooling look alike.
    direction = torch.sign(deviations.local[1:2] + nearby[4:5] * block_scale)
    return [
        encode_magnitude(ratios.abs()),
        torch.tanh(signed_ratios * (direction * 0.5)),
        peers.is_trusted,
        direction,
    ]
