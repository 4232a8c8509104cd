"""The DCAE, the completer: a convolutional autoencoder over a window of one series and its peers' moves."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sinknode_export.networks.cleaner import EMBEDDING_WIDTH
from sinknode_export.networks.context import SlotContext
from sinknode_export.networks.layers import Dense, apply_operator, compute_ratio, encode_magnitude
from sinknode_export.networks.peer_prediction import GUIDING_EXPERT, PeerPrediction
from sinknode_export.networks.tensors import (
    OPEN_SLOT_COUNT,
    PAST_SLOT_COUNT,
    WINDOW_CHANNEL_COUNT,
    split_channels,
)

CANDIDATE_COUNT = 8
"""The first terms are whole estimates, which are mixed. The others are corrections."""
INTERPOLATED_CANDIDATE = 3
"""The guiding expert's estimate, interpolated linearly towards the next reading."""
_CORRECTION_COUNT = 15
_SLOT_COUNT, _KERNEL_SLOTS = PAST_SLOT_COUNT + OPEN_SLOT_COUNT, 3
_PATCH_COUNT, _PATCH_SIZE = _SLOT_COUNT // _KERNEL_SLOTS, _KERNEL_SLOTS * WINDOW_CHANNEL_COUNT
_PATCH_WIDTH, _CODE_WIDTH = 12, 56
_SHARED_FEATURE_COUNT = 32


class CompleterOutput(NamedTuple):
    """In units of the series' step scale."""

    correction: Tensor
    """To add to the peers' prior."""
    log_margin: Tensor
    """The logarithm of the 90th percentile of the absolute error."""


class Dcae(nn.Module):
    """Decodes a weight for every cell of the window and every term, so estimates scale with the readings.

    Each convolution's stride equals its kernel, which makes it a reshape and one matrix product.
    """

    def __init__(self) -> None:
        super().__init__()
        term_count, encoded_count = CANDIDATE_COUNT + _CORRECTION_COUNT, _PATCH_COUNT * _PATCH_WIDTH
        self.convolution = Dense(_PATCH_SIZE, _PATCH_WIDTH)
        self.encode = Dense(encoded_count + 2 * term_count + 8 + _SHARED_FEATURE_COUNT, _CODE_WIDTH)
        self.bottleneck = Dense(_CODE_WIDTH, _CODE_WIDTH)
        self.decode = Dense(_CODE_WIDTH, encoded_count)
        self.transposed_convolution = Dense(_PATCH_WIDTH, _PATCH_SIZE, gain=0.05)
        self.head = Dense(_CODE_WIDTH, term_count + 1, gain=0.05)
        is_mask = torch.tensor([0.0, 0.0, 1.0]).repeat(_SLOT_COUNT)[:, None]
        self.is_mask: Tensor
        self.register_buffer("is_mask", is_mask, persistent=False)

    def forward(self, context: SlotContext, peers: PeerPrediction, embedding: Tensor) -> CompleterOutput:
        window = torch.cat([context.state.window, peers.window])
        cells = compute_ratio(window, context.scale) * (1 - self.is_mask)
        encoded_window = torch.tanh(cells * 0.25) * 2 + window * self.is_mask
        patches = torch.relu(_convolve(self.convolution, encoded_window))

        terms = compute_terms(context, peers)
        levels = context.levels
        bounds = torch.cat([peers.prior - levels.low, levels.high - peers.prior, levels.low, levels.high])
        magnitudes = encode_magnitude(torch.cat([terms, compute_ratio(bounds, context.scale)]).abs())
        # Signs are relative to the main correction, so that a rise and a fall look alike.
        signs = torch.tanh(terms * torch.sign(terms[6:7] + terms[7:8] * 0.01))
        log_age = torch.log(context.counters.age + 1) * 0.4
        shared = embedding[EMBEDDING_WIDTH - _SHARED_FEATURE_COUNT :]
        code = torch.relu(
            self.encode(patches, magnitudes, signs, log_age, context.operators.peer_quality[:-1], shared)
        )
        code = code + torch.relu(self.bottleneck(code))

        cell_weights = _convolve(self.transposed_convolution, torch.relu(self.decode(code)))
        mixture, gains, log_margin = split_channels(self.head(code), [CANDIDATE_COUNT, _CORRECTION_COUNT, 1])
        # A mixture can settle on one candidate exactly, as a signal that jumps and then rests needs.
        weights = torch.cat([torch.softmax(mixture, 0), torch.tanh(torch.cat([gains, cell_weights]) * 0.25)])
        return CompleterOutput((weights * torch.cat([terms, cells])).sum(0, keepdim=True), log_margin)


def compute_terms(context: SlotContext, peers: PeerPrediction) -> Tensor:
    """Return candidate estimates and then corrections, relative to the prior and in step scales."""
    age, prior, moves = context.counters.age, peers.prior, peers.moves
    _, is_next_trusted, is_last_trusted = peers.trusted_masks
    has_later_reading, is_next = torch.maximum(is_next_trusted, is_last_trusted), is_next_trusted > 0
    # The next trusted reading pulls the estimate towards itself, the more so the older the anchor.
    pull = has_later_reading * (age + 1) / (age + 3 - is_next_trusted)
    next_offset = torch.where(is_next, context.offsets[1:2], context.offsets[2:]) * has_later_reading
    next_moves = torch.where(is_next, moves[1], moves[2]) - moves[0]
    experts = context.sums.peer_moves + moves[0]
    interpolated = experts + pull * (next_offset - next_moves - experts)

    deviations = torch.cat([context.trend_deviations[1:], context.levels.level - context.levels.mean])
    scales = torch.cat([context.trend_scales[1:], context.scales.spread + context.scale])
    block_deviations = apply_operator(compute_ratio(deviations, scales, 6), context.block_mean) * scales
    estimates = torch.cat(
        [prior * 0, pull * next_offset, interpolated, context.levels.mean + block_deviations[3:], next_offset]
    )
    terms = [
        estimates - prior,
        peers.residuals[2:],
        pull * (next_offset - prior - next_moves[GUIDING_EXPERT]),
        context.levels.mean - prior,
        peers.residuals[:2],
        (block_deviations - deviations)[:3],
        context.sums.innovation_sums,
        context.trend_deviations,
    ]
    return compute_ratio(torch.cat(terms), context.scale)


def _convolve(layer: Dense, values: Tensor) -> Tensor:
    """Apply `layer` to each patch of `values`, which has shape (patches * channels, series)."""
    patches = values.reshape(_PATCH_COUNT, layer.weight.shape[1], -1)
    return (layer.weight @ patches + layer.bias).reshape(_PATCH_COUNT * layer.weight.shape[0], -1)
