"""Singular value thresholding over a whole window."""

from typing import Any

import torch
from torch import Tensor


def threshold_singular_values(matrices: Tensor, threshold: Tensor) -> Tensor:
    """Soft-threshold each singular value of `matrices[..., nodes, slots]`."""
    shrunk: Tensor = _Svt.apply(matrices, threshold)
    return shrunk


class _Svt(torch.autograd.Function):
    """torch's SVD has no gradient at repeated singular values, as in the initial zero matrices.

    The thresholded matrix has one: its terms are divided differences, which all lie between 0 and 1.
    """

    @staticmethod
    def forward(ctx: Any, matrices: Tensor, threshold: Tensor) -> Tensor:
        left, values, right = torch.linalg.svd(matrices, full_matrices=False)
        thresholded = torch.relu(values - threshold)
        ctx.save_for_backward(left, values, thresholded, right)
        shrunk: Tensor = left * thresholded[..., None, :] @ right
        return shrunk

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        left, values, thresholded, right = ctx.saved_tensors
        (gradient,) = gradients
        inner = left.mT @ gradient @ right.mT
        active = thresholded > 0

        def compute_ratio(sign: int) -> Tensor:
            above, below = (v[..., :, None] + sign * v[..., None, :] for v in (thresholded, values))
            quotient: Tensor = (above / below).nan_to_num().clamp(0, 1)
            return quotient

        slope = torch.where(active[..., :, None] & active[..., None, :], 1, compute_ratio(-1))
        within = (inner + inner.mT) / 2 * slope + (inner - inner.mT) / 2 * compute_ratio(1)
        ratio_kept = (thresholded / values).nan_to_num()[..., None, :]
        beyond_left = (gradient @ right.mT - left @ inner) * ratio_kept @ right
        beyond_right = left * ratio_kept @ (left.mT @ gradient - inner @ right)
        by_threshold = -(inner.diagonal(dim1=-2, dim2=-1) * active).sum()
        return left @ within @ right + beyond_left + beyond_right, by_threshold
