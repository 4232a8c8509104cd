"""ISTA and ADMM, which decompose a window into a low-rank and a sparse part.

Each takes one parameter vector per step. A repeated vector gives the classical solver, and learnt vectors
give the paper's network.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor

from sinknode_export.experiments.unrolling.svt import threshold_singular_values
from sinknode_export.networks.operators import AdmmState, Proximal, admm_layer, ista_layer, soft_threshold


class Decomposition(NamedTuple):
    low_rank: Tensor
    sparse: Tensor


class Solution(NamedTuple):
    low_rank: Tensor
    sparse: Tensor
    iterations: int


Iteration = Callable[[Tensor, Iterable[Tensor]], Iterator[Decomposition]]
# Every parameter vector starts with the low-rank and the sparse threshold.
THRESHOLD_COUNT = 2


def iterate_ista(window: Tensor, steps: Iterable[Tensor]) -> Iterator[Decomposition]:
    decomposition = Decomposition(torch.zeros_like(window), torch.zeros_like(window))
    for step in steps:
        decomposition = Decomposition(*ista_layer(window, *decomposition, *_build_proximal_operators(step)))
        yield decomposition


def iterate_ista_with_step_sizes(window: Tensor, steps: Iterable[Tensor]) -> Iterator[Decomposition]:
    """Iterate ISTA with a learnt multiple of its fixed step for each part. This is not in the paper."""
    decomposition = Decomposition(torch.zeros_like(window), torch.zeros_like(window))
    for step in steps:
        operators = map(
            _apply_step_size,
            _build_proximal_operators(step),
            decomposition,
            step[THRESHOLD_COUNT:],
            strict=True,
        )
        decomposition = Decomposition(*ista_layer(window, *decomposition, *operators))
        yield decomposition


def _apply_step_size(operator: Proximal, part: Tensor, step_size: Tensor) -> Proximal:
    return lambda updated: operator(torch.lerp(part, updated, step_size))


def iterate_admm(
    window: Tensor, steps: Iterable[Tensor], as_printed: bool = False
) -> Iterator[Decomposition]:
    state = AdmmState(*torch.zeros(4, *window.shape, dtype=window.dtype))
    for step in steps:
        eta, gamma, mix, xi = step[THRESHOLD_COUNT:]
        state = admm_layer(
            window,
            state,
            *_build_proximal_operators(step),
            eta=eta,
            gamma=gamma,
            mix=mix,
            xi=xi,
            as_printed=as_printed,
        )
        yield Decomposition(state.background, state.events)


iterate_admm_as_printed = partial(iterate_admm, as_printed=True)


def _build_proximal_operators(step: Tensor) -> tuple[Proximal, Proximal]:
    return partial(threshold_singular_values, threshold=step[0]), partial(soft_threshold, threshold=step[1])


def build_ista_step(low_rank: float, sparse: float) -> Tensor:
    """Return the parameters that minimize ½‖R - L - S‖² + low_rank ‖L‖* + sparse ‖S‖₁."""
    return torch.tensor([low_rank / 2, sparse / 2, 1, 1])


def build_admm_step(low_rank: float, sparse: float, penalty: float) -> Tensor:
    """Return the parameters for ISTA's objective, with the augmented Lagrangian's `penalty`."""
    mix = 1 / (1 + penalty)
    return torch.tensor([low_rank / penalty, sparse / (1 - mix), 1 / penalty, 1 / penalty, mix, penalty])


def solve_ista(
    window: Tensor,
    low_rank: float = 1.0,
    sparse: float = 0.15,
    tolerance: float = 1e-4,
    max_iterations: int = 2000,
) -> Solution:
    """`window[..., nodes, slots]` has no NaN. The defaults suit one that is centred and of unit variance."""
    return _iterate_until_converged(
        iterate_ista(window, repeat(build_ista_step(low_rank, sparse), max_iterations)), tolerance
    )


def solve_admm(
    window: Tensor,
    low_rank: float = 1.0,
    sparse: float = 0.15,
    penalty: float = 0.2,
    tolerance: float = 1e-4,
    max_iterations: int = 2000,
) -> Solution:
    return _iterate_until_converged(
        iterate_admm(window, repeat(build_admm_step(low_rank, sparse, penalty), max_iterations)), tolerance
    )


def _iterate_until_converged(decompositions: Iterator[Decomposition], tolerance: float) -> Solution:
    """Iterate until a step changes the decomposition by less than `tolerance` of its norm."""
    decomposition, iterations = next(decompositions), 1
    for next_decomposition in decompositions:
        previous, decomposition, iterations = torch.stack(decomposition), next_decomposition, iterations + 1
        if torch.dist(previous, torch.stack(decomposition)) <= tolerance * previous.norm():
            break
    return Solution(*decomposition, iterations)
