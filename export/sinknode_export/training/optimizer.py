"""Muon (Jordan and others, 2024) for the weight matrices, and Adam for the other parameters.

torch's own Muon works in bfloat16, which most processors emulate. All state here is in tensors, so that a
step can be captured in a CUDA graph.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_MIN_MATRIX_SIDE = 12  # a narrower matrix is a head, which Adam updates
_MOMENTUM, _SQUARE_MOMENTUM = 0.92, 0.99
_WEIGHT_DECAY = 0.02
_MAX_GRADIENT_NORM = 0.3


class MuonAdam:
    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self._parameters = parameters
        self._momenta = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._step_count = parameters[0].new_zeros(())
        self.state = [*self._momenta, *self._squares, self._step_count]

    @torch.no_grad()
    def apply_gradients(self, gradients: Sequence[Tensor], learning_rate: Tensor) -> None:
        gradients = [gradient.nan_to_num(0, 0, 0) for gradient in gradients]
        gain = (_MAX_GRADIENT_NORM / (nn.utils.get_total_norm(gradients) + 1e-9)).clamp(max=1)
        self._step_count += 1
        correction = 1 - _SQUARE_MOMENTUM**self._step_count
        for parameter, gradient, momentum, square in zip(
            self._parameters, gradients, self._momenta, self._squares, strict=True
        ):
            clipped = gradient * gain
            momentum.lerp_(clipped, 1 - _MOMENTUM)
            if min(parameter.shape) >= _MIN_MATRIX_SIDE:
                # Scaled to the size of Adam's steps, so that one learning rate serves both.
                step = (
                    orthogonalize_matrix(clipped.lerp(momentum, _MOMENTUM))
                    * 0.2
                    * max(parameter.shape) ** 0.5
                )
                parameter.sub_(learning_rate * (step + _WEIGHT_DECAY * parameter))
            else:
                square.lerp_(clipped * clipped, 1 - _SQUARE_MOMENTUM)
                parameter.sub_(learning_rate * momentum / ((square / correction).sqrt() + 1e-9))


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with every singular value brought near 1, by Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
