"""The loss of each network. Tensors are (slots, channels, series)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sinknode.models import MAX_ESTIMATE_AGE_SLOTS
from sinknode_export.networks.guards import REJECT_PROBABILITY
from sinknode_export.networks.slot_model import SlotPrediction

_HEALTHY_WEIGHT, _FAULTY_WEIGHT, _FAULT_ONSET_WEIGHT = 4.0, 1.7, 4.0
_LOOKAHEAD_WEIGHT = 0.15
_MAX_FALSE_ALARM_LOSS = 3.0
"""Real sites contain unlabelled events, so the loss of one false alarm is bounded."""


class Predictions(NamedTuple):
    fault_logits: Tensor
    event_logits: Tensor
    correction: Tensor
    log_margin: Tensor
    is_checked: Tensor
    prior: Tensor
    scale: Tensor
    age: Tensor
    reading_count: Tensor
    is_judged: Tensor


class Targets(NamedTuple):
    fault: Tensor
    """One channel per open slot."""
    true_value: Tensor
    is_real_change: Tensor
    onset_size: Tensor
    """This and the next two are as of the newest open slot."""
    is_event: Tensor
    is_unscored: Tensor
    mean_step: Tensor


def select_predictions(prediction: SlotPrediction) -> Predictions:
    context = prediction.context
    return Predictions(
        prediction.fault_logits,
        prediction.event_logits,
        *prediction.completion,
        context.is_observed * context.is_judged,
        context.references.anchor + prediction.peers.prior,
        context.scale * context.has_scale,
        context.counters.age,
        context.counters.reading_count,
        context.is_judged,
    )


def compute_losses(predictions: Predictions, targets: Targets) -> Tensor:
    """Return the losses of the cleaner, the detector and the completer, then two rates for the log.

    The rates are faulty readings rejected per faulty reading, and healthy ones rejected per checked reading.
    """
    is_checked, is_faulty = predictions.is_checked[:, :1], (targets.fault[:, :1] > 0).float()
    is_rejected = (torch.sigmoid(predictions.fault_logits[:, :1].detach()) > REJECT_PROBABILITY) * is_checked
    return torch.stack(
        [
            _compute_cleaner_loss(predictions, targets),
            _compute_detector_loss(predictions, targets),
            _compute_completer_loss(predictions, targets, is_rejected * is_faulty),
            (is_rejected * is_faulty).sum() / ((is_faulty * is_checked).sum() + 1),
            (is_rejected * (1 - is_faulty)).sum() / (is_checked.sum() + 1),
        ]
    )


def _compute_cleaner_loss(predictions: Predictions, targets: Targets) -> Tensor:
    logits, target = predictions.fault_logits, targets.fault
    # A fault's first reading has extra weight: once accepted, it corrupts the running statistics.
    is_onset = 1 - torch.cat([target[:1, :1], target[:-1, :1]]).sign()
    faulty_weight = _FAULTY_WEIGHT + _FAULT_ONSET_WEIGHT * is_onset
    healthy_weight = _HEALTHY_WEIGHT * (1 + 0.5 * targets.is_real_change)
    loss = target * faulty_weight * functional.softplus(-logits) + (
        1 - target
    ) * healthy_weight * functional.softplus(logits)
    loss = loss * predictions.is_checked
    return loss[:, 0].mean() + 2 * _LOOKAHEAD_WEIGHT * loss[:, 1:].mean()


def _compute_detector_loss(predictions: Predictions, targets: Targets) -> Tensor:
    is_scored = 1 - targets.is_unscored
    target = torch.cat([targets.onset_size.sign(), targets.is_event], 1)
    # The weight of an onset grows with the event's size.
    onset_weight = is_scored * (targets.onset_size / 7).clamp(1, 3)
    weight = torch.cat([onset_weight, 0.15 * torch.maximum(targets.is_event, is_scored)], 1)
    weight = weight * (predictions.reading_count >= 20) * (predictions.age <= 8)
    loss = functional.binary_cross_entropy_with_logits(predictions.event_logits, target, reduction="none")
    bounded = -_MAX_FALSE_ALARM_LOSS * torch.expm1(-loss / _MAX_FALSE_ALARM_LOSS)
    return 2 * (weight * torch.lerp(bounded, loss, target)).mean()


def _compute_completer_loss(predictions: Predictions, targets: Targets, is_replaced: Tensor) -> Tensor:
    age, scale = predictions.age, predictions.scale
    is_scored = ~targets.true_value.isnan() & (age < MAX_ESTIMATE_AGE_SLOTS) & (scale > 0)
    weight = (
        torch.maximum(predictions.is_judged - predictions.is_checked[:, :1], 0.1 * is_replaced) * is_scored
    )
    target = ((targets.true_value - predictions.prior).float() / scale).nan_to_num(0, 0, 0).clamp(-1e5, 1e5)
    error = (predictions.correction - target).abs()
    # Normalized by hold-last's expected error, so that all sites and gap lengths have comparable weight.
    relative_error = error * (scale / targets.mean_step).clamp(max=5) / (age + 1) ** 0.38
    excess = torch.log(error.detach() + 1e-3) - predictions.log_margin
    pinball = torch.maximum(0.9 * excess, -0.1 * excess)
    # Linear for small errors and logarithmic for large ones, so that an outlier cannot dominate the batch.
    loss = 15 * torch.log1p(relative_error / 15) + 0.3 * pinball
    return (weight * (6 / (age + 1).sqrt()).clamp(max=1) * loss).mean()
