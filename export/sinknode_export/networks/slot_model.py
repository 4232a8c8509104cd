"""One slot through the three networks: clean (ISTA-Net), complete (DCAE), detect (ADMM-Net)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sinknode_export.networks import guards
from sinknode_export.networks.cleaner import IstaNet
from sinknode_export.networks.completer import CompleterOutput, Dcae
from sinknode_export.networks.context import SiteInputs, SlotContext, SlotInputs
from sinknode_export.networks.detector import AdmmNet, compute_trend_deviations
from sinknode_export.networks.layers import to_mask
from sinknode_export.networks.peer_prediction import PeerPrediction
from sinknode_export.networks.statistics import RunningStatistics
from sinknode_export.networks.tensors import State


class SlotPrediction(NamedTuple):
    context: SlotContext
    peers: PeerPrediction
    fault_logits: Tensor
    fault_probabilities: Tensor
    """0 for a reading that is absent or not judged."""
    completion: CompleterOutput
    event_logits: Tensor
    must_restart: Tensor
    state: State


class SlotModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cleaner: nn.Module = IstaNet()
        self.completer: nn.Module = Dcae()
        self.detector: nn.Module = AdmmNet()
        self.statistics = RunningStatistics()

    def forward(
        self, slot: SlotInputs, site: SiteInputs, state: State, forced_rejection: Tensor | None = None
    ) -> SlotPrediction:
        """Settle the first open slot.

        In training, `forced_rejection` replaces the cleaner's decision wherever it is not negative.
        """
        context = SlotContext(slot, site, state)
        fault_logits, embedding, cleaner_state = self.cleaner(context)
        is_checked = context.is_observed * context.is_judged
        probabilities = torch.sigmoid(fault_logits.detach()) * is_checked
        is_rejected = to_mask(probabilities > guards.REJECT_PROBABILITY)
        if forced_rejection is not None:
            is_rejected = torch.where(forced_rejection < 0, is_rejected, forced_rejection * is_checked)
        peers = PeerPrediction(context, context.is_observed - is_rejected)
        completion = self.completer(context, peers, embedding)
        deviations = compute_trend_deviations(context, peers)
        event_logits, detector_state = self.detector(context, peers, deviations, embedding)
        must_restart = guards.check_restart(context, peers.trusted_masks[0])
        *statistics, window = self.statistics(context, peers, deviations.local, must_restart)
        next_state = State._make([*statistics, cleaner_state, window, detector_state])
        return SlotPrediction(
            context, peers, fault_logits, probabilities, completion, event_logits, must_restart, next_state
        )
