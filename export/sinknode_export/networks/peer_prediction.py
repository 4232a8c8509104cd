"""What the peers' regressions predict for each series, once the cleaner has chosen the trusted readings."""

import torch
from torch import Tensor

from sinknode.pipeline.peer_fit import EXPERT_HORIZONS_SLOTS
from sinknode_export.networks.context import SlotContext
from sinknode_export.networks.layers import apply_operator, compute_ratio
from sinknode_export.networks.tensors import OPEN_SLOT_COUNT, split_channels

GUIDING_EXPERT = slice(1, 2)
"""The expert that carries a series through its gaps."""
_MAX_PEER_RATIO = 60


class PeerPrediction:
    """Changes and moves are relative to the level after the last settled slot."""

    def __init__(self, context: SlotContext, is_trusted: Tensor) -> None:
        self.is_trusted = is_trusted
        self.trusted_masks = split_channels(is_trusted, 1)
        changes = list(split_channels(context.changes * is_trusted, 1))
        known = list(split_channels(torch.maximum(is_trusted, context.is_held), 1))
        for slot in range(1, OPEN_SLOT_COUNT):
            changes[slot] = changes[slot] + changes[slot - 1] * (1 - self.trusted_masks[slot])
            known[slot] = torch.maximum(known[slot], known[slot - 1])
        own_changes, is_known = torch.cat(changes), torch.cat(known)
        self.is_known = known[0]
        is_informative = is_known * (context.is_recent * context.is_judged)

        # An absent series' level follows its expert a slot late. Its peers see exactly the moves that the
        # level makes, so over any stretch those add up to the series' true change.
        level, regression = context.levels.level, context.operators.regression
        level_lag = context.sums.peer_moves[GUIDING_EXPERT] - level
        deviations = torch.cat([context.trend_deviations[:1], context.trend_deviations[2:]])
        scales = torch.cat([context.trend_scales[:1], context.trend_scales[2:]])
        imputed = level_lag + _regress(own_changes * is_informative, scales[GUIDING_EXPERT], regression[1])
        self.path = torch.where(is_known > 0, own_changes, imputed)
        """The series' change through each open slot: its own where known, else imputed."""
        shared_path = torch.where(is_informative > 0, own_changes, imputed)
        # All experts in one product: its rows are the rows of each expert in turn.
        expert_count = len(EXPERT_HORIZONS_SLOTS)
        paths = [change for change in split_channels(shared_path, 1) for _ in range(expert_count)]
        predictions = _regress(
            torch.cat([*paths, deviations]),
            torch.cat([scales] * (OPEN_SLOT_COUNT + 1)),
            regression.flatten(0, 1),
        )
        *self.moves, fitted = split_channels(predictions, expert_count)
        """For each open slot, the move that each expert predicts."""
        self.residuals = fitted - deviations - level_lag
        """How far each expert would move the series to agree with its peers."""
        self.move = self.moves[0][GUIDING_EXPERT]
        self.prior = level + level_lag + self.move
        """The guiding expert's estimate for the slot being settled, as an offset from the anchor."""
        self.samples = compute_ratio(deviations, scales, 3) * context.is_judged
        """The samples from which the peer operators are refitted."""
        guided_path = torch.cat([move[GUIDING_EXPERT] for move in self.moves])
        self.own_steps = self.path - torch.cat([self.path[:1] * 0, self.path[:-1]])
        peer_steps = guided_path - torch.cat([self.move * 0, guided_path[:-1]])
        innovations = (self.own_steps - peer_steps) * is_trusted
        by_channel = [split_channels(channel, 1) for channel in (innovations, peer_steps, is_trusted)]
        self.window = torch.cat([cell for slot in zip(*by_channel, strict=True) for cell in slot])
        """The open slots' part of the completer's window."""


def _regress(columns: Tensor, scale: Tensor, weights: Tensor) -> Tensor:
    return apply_operator(compute_ratio(columns, scale, _MAX_PEER_RATIO), weights) * scale
