"""The update equations of ISTA and ADMM, shared by the shipped nets, the papers' nets and the solvers.

Each takes its two proximal steps as functions, so fixed, learnt and predicted thresholds all fit.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

Proximal = Callable[[Tensor], Tensor]


def soft_threshold(values: Tensor, threshold: Tensor | float) -> Tensor:
    return torch.relu(values - threshold) - torch.relu(-values - threshold)


def ista_layer(
    readings: Tensor, low_rank: Tensor, sparse: Tensor, shrink_rank: Proximal, shrink_sparse: Proximal
) -> tuple[Tensor, Tensor]:
    """One step towards readings = low_rank + sparse."""
    half_residual = (readings - low_rank - sparse) / 2
    return shrink_rank(low_rank + half_residual), shrink_sparse(sparse + half_residual)


class AdmmState(NamedTuple):
    background: Tensor
    events: Tensor
    copy: Tensor
    multiplier: Tensor


def admm_layer(
    readings: Tensor,
    state: AdmmState,
    shrink_rank: Proximal,
    shrink_sparse: Proximal,
    *,
    eta: Tensor | float,
    gamma: Tensor | float,
    mix: Tensor | float,
    xi: Tensor | float,
    as_printed: bool = False,
) -> AdmmState:
    """One step towards readings = background + events + noise.

    The paper prints the residual where deriving ADMM gives the background estimate, and the opposite sign
    on the multiplier. `as_printed` follows the paper.
    """
    background = shrink_rank(state.copy - eta * state.multiplier)
    pull = gamma * state.multiplier
    residual = readings - background + pull if as_printed else readings - background - pull
    events = shrink_sparse(residual)
    copy = mix * (readings - events) + (1 - mix) * (residual if as_printed else background + pull)
    return AdmmState(background, events, copy, state.multiplier + xi * (background - copy))
