"""The model behind the flat, stable inputs and outputs that the agent uses (model format 2)."""

import torch
from torch import Tensor, nn

from sinknode.pipeline.inference import RESULT_OUTPUT_NAMES
from sinknode.pipeline.peer_fit import PeerOperators
from sinknode_export.networks import guards
from sinknode_export.networks.context import SiteInputs, SlotInputs
from sinknode_export.networks.layers import to_mask
from sinknode_export.networks.slot_model import SlotModel, SlotPrediction
from sinknode_export.networks.tensors import State

SITE_INPUT_NAMES = ("attributes", "node_membership", *PeerOperators._fields)
OUTPUT_NAMES = (*RESULT_OUTPUT_NAMES, "peer_samples", "peer_status")


class SlotGraph(nn.Module):
    def __init__(self, model: SlotModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, state: list[Tensor], slot: list[Tensor], site: list[Tensor]) -> tuple[Tensor, ...]:
        """Return the next state, then the tensors of OUTPUT_NAMES."""
        attributes, membership, *operators = (tensor.float() for tensor in site)
        site_inputs = SiteInputs(attributes, membership, PeerOperators(*operators))
        prediction: SlotPrediction = self.model(SlotInputs(*slot), site_inputs, State(*state))
        context, peers = prediction.context, prediction.peers
        is_checked = context.is_judged * (1 - prediction.must_restart)
        probability = torch.maximum(
            prediction.fault_probabilities[:1] * is_checked, context.is_error_code[:1]
        )
        is_faulty = guards.check_overwrite(context, probability)
        is_suspect = to_mask(probability > guards.SUSPECT_PROBABILITY) - is_faulty
        has_probability = torch.maximum(is_checked * context.is_observed[:1], context.is_error_code[:1])
        event_probabilities = torch.maximum(
            torch.sigmoid(prediction.event_logits), guards.check_switching_onset(context)
        )
        scores = [
            is_faulty,
            is_suspect,
            is_checked,
            torch.where(has_probability > 0, probability, torch.nan),
            context.scale,
            event_probabilities * guards.check_event_history(context),
        ]
        expected = torch.where(is_checked > 0, context.references.anchor + peers.prior.double(), torch.nan)
        outputs = (torch.cat(scores), expected, _compute_estimates(prediction))
        return *prediction.state, *outputs, peers.samples, prediction.state.counters[:2]


def _compute_estimates(prediction: SlotPrediction) -> Tensor:
    """Return the estimate and its margin, or NaN where the value is known or cannot be estimated."""
    context, peers, completion = prediction.context, prediction.peers, prediction.completion
    estimate = context.references.anchor + (peers.prior + completion.correction * context.scale).double()
    margin = guards.clamp_margin(context, torch.exp(completion.log_margin.clamp(-12, 14)) * context.scale)
    estimates = torch.cat([guards.clamp_negative_estimate(context, estimate), margin.double()])
    return torch.where(guards.check_estimate_age(context) > peers.is_known, estimates, torch.nan)
