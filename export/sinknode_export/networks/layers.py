"""Layers and feature encodings that the three networks share. Tensors are (channels, series)."""

import torch
from torch import Tensor, nn

MAX_RATIO = 1e5


class Dense(nn.Module):
    """A linear layer over the first axis, which exports as one Gemm."""

    def __init__(self, input_count: int, output_count: int, bias: float = 0.0, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter((2 * torch.rand(output_count, input_count) - 1) * gain / input_count**0.5)
        self.bias = nn.Parameter(torch.full((output_count, 1), bias))

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.weight, torch.cat(inputs) if len(inputs) > 1 else inputs[0])


class GatedUnit(nn.Module):
    """A minimal gated recurrent unit, whose channels start with time constants from 1 to 100 slots."""

    def __init__(self, input_count: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.dense = Dense(input_count + width, 2 * width)
        with torch.no_grad():
            self.dense.bias[:width, 0] = torch.linspace(-4.5, 1.5, width)[torch.randperm(width)]

    def forward(self, hidden: Tensor, *inputs: Tensor) -> Tensor:
        gate, candidate = torch.split(self.dense(*inputs, hidden), self.width)
        return hidden + torch.sigmoid(gate) * (torch.tanh(candidate) - hidden)


class PredictedThreshold(nn.Module):
    """Soft thresholding whose threshold is predicted for each cell.

    With a threshold of (1 - p)|x|, soft thresholding gives p x. The layer predicts the logit of p.
    """

    def __init__(self, width: int, column_count: int, message_count: int = 0) -> None:
        super().__init__()
        self.update = Dense(width + 2 * column_count + message_count, width)
        self.head = Dense(width, column_count, bias=-3.0)

    def forward(
        self, hidden: Tensor, cells: Tensor, low_rank: Tensor, *messages: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the updated hidden features, and the logit that each cell belongs to the sparse part."""
        hidden = hidden + torch.relu(
            self.update(hidden, torch.tanh(torch.cat([cells, low_rank]) * 0.25), *messages)
        )
        return hidden, self.head(hidden)


def apply_operator(values: Tensor, operator: Tensor) -> Tensor:
    """Multiply each row's part of `values` by that row's matrix of `operator` (rows, source, target).

    The exported nodes also accept several slots side by side, as (channels, slots * series).
    """
    by_row = values.reshape(-1, operator.shape[0], operator.shape[1]).transpose(0, 1)
    return (by_row @ operator).transpose(0, 1).reshape(values.shape[0], -1)


def compute_ratio(values: Tensor, scale: Tensor, limit: float = MAX_RATIO) -> Tensor:
    return (values / scale).clamp(-limit, limit)


def encode_magnitude(ratio: Tensor) -> Tensor:
    """Return a logarithm of the non-negative `ratio`, so that a linear layer can form quotients."""
    return torch.log(ratio + 0.15) * 0.5


def to_mask(condition: Tensor) -> Tensor:
    return condition.to(torch.float32)


def create_column(*values: float) -> Tensor:
    """Return one constant per channel, with shape (channels, 1)."""
    return torch.tensor(values, dtype=torch.float32)[:, None]
