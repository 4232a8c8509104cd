"""Ouyang and Xie's DCAE: a convolutional autoencoder over one slot's source x destination matrix."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from sinknode.types import Float64Array

STRIDES = (1, 2, 1, 2, 1)
KERNEL_SIZE = 5
BATCH_SIZE = 128
LEARNING_RATE, LEARNING_RATE_WIDTH = 1e-3, 3
"""Above this width, the rate falls in inverse proportion. Otherwise a wide network stays where it starts."""
WEIGHT_AVERAGE_DECAY = 0.97


@dataclass(frozen=True)
class DcaeConfig:
    """The defaults are the paper's."""

    width: int = 32
    """The channel count of the first layer."""
    hidden_fraction: float = 0.0
    """The fraction of observed cells removed from each training input. If positive, only they are scored."""
    scales_each_pair: bool = False
    """Whether each pair is standardized separately. Otherwise all pairs share one scale."""
    huber_threshold: float = math.inf
    """In units of the traffic's RMS. A larger error has a linear loss, so that bursts do not dominate."""


class Dcae2d(nn.Module):
    """Five convolutions, each doubling the channel count from `width`, then five transposed ones."""

    def __init__(self, node_count: int, width: int) -> None:
        super().__init__()
        encoder: list[nn.Module] = []
        decoder: list[nn.Module] = []
        channels, size, padding = 1, node_count, KERNEL_SIZE // 2
        for depth, stride in enumerate(STRIDES):
            inner_channels, inner_size = width << depth, -(-size // stride)
            convolution = nn.Conv2d(channels, inner_channels, KERNEL_SIZE, stride, padding)
            transposed = nn.ConvTranspose2d(
                inner_channels, channels, KERNEL_SIZE, stride, padding, output_padding=(size - 1) % stride
            )
            encoder += [convolution, *_build_activation(inner_channels, inner_size)]
            decoder = [transposed, *(_build_activation(channels, size) if depth else []), *decoder]
            channels, size = inner_channels, inner_size
        self.layers = nn.Sequential(*encoder, *decoder)
        # Random biases would dominate the signal within a few layers. The first layer keeps its bias:
        # without one, layer normalization would remove the slot's total load.
        for name, parameter in self.layers[1:].named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
        # Small weights start the output near `initial_estimate`. With zeros, a narrow network often stalls.
        nn.init.normal_(decoder[-1].get_parameter("weight"), std=0.04 / width**0.5)

    def forward(self, matrices: Tensor, initial_estimate: Tensor) -> Tensor:
        """Return `initial_estimate`, which is between 0 and 1, corrected in logit space for each matrix."""
        return torch.sigmoid(self.layers(matrices[:, None])[:, 0] + initial_estimate.logit(eps=1e-6))


def _build_activation(channels: int, size: int) -> list[nn.Module]:
    return [nn.LayerNorm([channels, size, size]), nn.ReLU()]


class DcaeCompleter:
    """Trains a DCAE on `traffic[slot, source, destination]`, NaN where unobserved, on a GPU if any."""

    def __init__(self, traffic: Float64Array, config: DcaeConfig) -> None:
        self._config = config
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._traffic = values = self._to_tensor(traffic)
        self._rms = values.square().nanmean().sqrt()
        epsilon = 1e-6 * self._rms
        self._mean = values.nanmean(0).nan_to_num()
        self._deviation = (values - self._mean).square().nanmean(0).nan_to_num().sqrt() + epsilon
        maximum = values.nan_to_num().amax(0) + epsilon
        self._output_scale = maximum if config.scales_each_pair else maximum.max()
        self._network = Dcae2d(traffic.shape[1], config.width).to(self._device)
        update_average = get_ema_multi_avg_fn(WEIGHT_AVERAGE_DECAY)  # type: ignore[no-untyped-call]
        self._average = AveragedModel(self._network, multi_avg_fn=update_average)
        learning_rate = LEARNING_RATE * min(1, LEARNING_RATE_WIDTH / config.width)
        self._optimizer = torch.optim.Adam(self._network.parameters(), learning_rate, fused=True)

    def train_epoch(self) -> None:
        """Minimize the error, in the traffic's own unit, over one pass through the slots."""
        values = self._traffic[torch.randperm(len(self._traffic), device=self._device)]
        is_hidden = torch.rand_like(values) < self._config.hidden_fraction
        inputs = values.masked_fill(is_hidden, torch.nan)
        targets = values.masked_fill(~is_hidden, torch.nan) if self._config.hidden_fraction else values
        for batch, target in zip(
            torch.split(inputs, BATCH_SIZE), torch.split(targets, BATCH_SIZE), strict=True
        ):
            error = (self._predict_batch(self._network, batch) - target.nan_to_num()) * target.isfinite()
            self._optimizer.zero_grad()
            loss = nn.functional.huber_loss(
                error / self._rms, torch.zeros_like(error), delta=self._config.huber_threshold
            )
            torch.autograd.backward(loss)
            self._optimizer.step()
            self._average.update_parameters(self._network)

    @torch.no_grad()
    def complete(self, traffic: Float64Array) -> Float64Array:
        """Estimate every cell of each slot from that slot's observed cells, with the averaged weights."""
        batches = torch.split(self._to_tensor(traffic), BATCH_SIZE)
        return (
            torch.cat([self._predict_batch(self._average, batch) for batch in batches]).double().cpu().numpy()
        )

    def _predict_batch(self, network: nn.Module, matrices: Tensor) -> Tensor:
        if self._config.scales_each_pair:
            inputs = ((matrices - self._mean) / self._deviation).asinh()
        else:
            inputs = matrices / self._rms
        estimate: Tensor = network(inputs.nan_to_num(), self._mean / self._output_scale)
        return estimate * self._output_scale

    def _to_tensor(self, traffic: Float64Array) -> Tensor:
        return torch.tensor(traffic, dtype=torch.float32, device=self._device)
