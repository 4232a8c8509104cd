"""Trains GCN-M on measured links and predicts others."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from sinknode.types import BoolArray, Float64Array
from sinknode_export.links.network import LEVEL_COUNT, GcnM, Neighborhoods
from sinknode_export.links.table import LinkDataset
from sinknode_export.reporting import ProgressCallback

HUBS_PER_STEP = 48
LINKS_PER_HUB = 40
LINKS_PER_TRAINING_STEP = 120
MIN_STEPS, MAX_STEPS = 300, 3000
# With few links the result varies with the seed, and training is cheap, so several networks are averaged.
MAX_NETWORK_COUNT = 3
LEARNING_RATE = 1e-2
WEIGHT_DECAY = 0.1
LEVEL_LOSS_WEIGHT = 0.5
UNMASKED_FRACTION = 0.3
PROGRESS_REPORT_COUNT = 5


def predict_links(
    links: LinkDataset, query_mask: BoolArray, seed: int, on_progress: ProgressCallback
) -> Float64Array:
    """Return values [source, target, metric], NaN where `query_mask[source, target]` is False."""
    torch.manual_seed(seed)
    # The side with fewer names has more measurements for each, so it is the one to learn embeddings.
    is_transposed = len(links.targets) < len(links.sources)
    minimum = np.nanmin(links.values, axis=0)
    deviation = np.nanstd(links.values - minimum, axis=0)
    scaled = replace(links, values=(links.values - minimum) / np.where(deviation, deviation, 1))
    graph = _Graph(scaled.transpose() if is_transposed else scaled)
    steps = int(np.clip(len(graph.spoke) // LINKS_PER_TRAINING_STEP, MIN_STEPS, MAX_STEPS))
    count = max(MAX_NETWORK_COUNT * MIN_STEPS // steps, 1)
    networks = [
        _train_network(graph, steps, on_progress, f"network {index + 1} of {count}") for index in range(count)
    ]
    by_hub = _predict_values(graph, networks, torch.tensor(query_mask if is_transposed else query_mask.T))[
        ..., : len(links.metrics)
    ]
    values: Float64Array = (by_hub if is_transposed else by_hub.transpose(0, 1)).numpy() * deviation + minimum
    return values


class _Graph:
    """The measured links by hub. Targets are the hubs and sources the spokes."""

    def __init__(self, links: LinkDataset) -> None:
        matrices = [links.to_matrix(metric).T for metric in range(len(links.metrics))]
        if links.mesh:
            # A radio link is correlated with its reverse, so each metric gets a second graph.
            matrices += [matrix.T for matrix in matrices]
        tensor = np.stack(matrices, axis=-1, dtype=np.float32)
        hub, spoke = np.nonzero(np.isfinite(tensor).any(axis=-1))
        order = np.lexsort((torch.rand(len(hub)).numpy(), hub))
        values = tensor[hub[order], spoke[order]]
        levels = np.array([_compute_levels(column) for column in values.T])
        scale = np.linspace(0, 1, LEVEL_COUNT)
        position = [np.interp(column, level, scale) for column, level in zip(values.T, levels, strict=True)]

        self.spoke_count, self.graph_count = tensor.shape[1:]
        self.spoke = torch.tensor(spoke[order])
        self.values = torch.tensor(values)
        self.position = torch.tensor(np.array(position).T).float().where(self.values.isfinite(), torch.nan)
        self.levels = torch.tensor(levels).float()
        self.degree = torch.tensor(np.bincount(hub, minlength=len(tensor)))
        self.first_row = self.degree.cumsum(0) - self.degree

    def sample_neighborhoods(self, hubs: Tensor, max_link_count: int) -> tuple[Neighborhoods, Tensor]:
        """Return up to `max_link_count` links of each hub, from a random offset, and their values."""
        degree = self.degree[hubs, None]
        offsets = torch.arange(min(max_link_count, max(int(degree.max()), 1)))
        rotated = (offsets + (torch.rand(degree.shape) * degree).long()) % degree.clamp(min=1)
        rows = (self.first_row[hubs, None] + rotated).clamp(max=len(self.spoke) - 1)
        position = self.position[rows].where((offsets < degree)[..., None], torch.nan)
        return Neighborhoods(self.spoke[rows], position), self.values[rows]

    def compute_expected_values(self, logits: Tensor) -> Tensor:
        return (logits.softmax(-1) * self.levels).sum(-1)


def _compute_levels(values: Float64Array) -> Float64Array:
    """Return levels that span `values`: dense where values are common, yet with some in a long tail."""
    quantiles = np.nanquantile(values, np.linspace(0, 1, 1001))
    distance = np.concatenate([[0], np.cumsum(np.sqrt(np.abs(np.diff(quantiles))))])
    return np.asarray(np.interp(np.linspace(0, distance[-1], LEVEL_COUNT), distance, quantiles))


def _train_network(graph: _Graph, steps: int, on_progress: ProgressCallback, name: str) -> GcnM:
    network = GcnM(graph.spoke_count, graph.graph_count)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.15)
    connected = graph.degree.nonzero()[:, 0]
    for step in range(1, steps + 1):
        hubs, values = graph.sample_neighborhoods(
            connected[torch.randint(len(connected), [HUBS_PER_STEP])], LINKS_PER_HUB
        )
        measured = hubs.position.isfinite()
        # Some of a link's values stay unmasked, so that the network learns the correlation between metrics.
        is_unmasked = (torch.rand(measured.shape) < UNMASKED_FRACTION) & (measured.sum(-1, keepdim=True) > 1)
        query_mask = measured.any(-1)
        logits = network(hubs, hubs.spokes, query_mask, ~is_unmasked)
        level = (hubs.position[query_mask].nan_to_num() * (LEVEL_COUNT - 1)).round().long()
        losses = nn.functional.huber_loss(
            graph.compute_expected_values(logits), values[query_mask].nan_to_num(), reduction="none"
        )
        losses = losses + LEVEL_LOSS_WEIGHT * nn.functional.cross_entropy(logits.mT, level, reduction="none")
        optimizer.zero_grad()
        torch.autograd.backward((losses * (measured & ~is_unmasked)[query_mask]).mean())
        optimizer.step()
        schedule.step()
        if step == steps or step % max(steps // PROGRESS_REPORT_COUNT, MIN_STEPS) == 0:
            on_progress(f"{name}, step {step} of {steps}")
    return network.eval()


@torch.no_grad()
def _predict_values(graph: _Graph, networks: list[GcnM], query_mask: Tensor) -> Tensor:
    values = torch.full([*query_mask.shape, graph.graph_count], torch.nan)
    for batch in torch.split(torch.arange(len(query_mask)), 16):
        hubs, _ = graph.sample_neighborhoods(batch, graph.spoke_count)
        query_spokes = torch.arange(graph.spoke_count).expand(len(batch), -1)
        no_mask = torch.zeros_like(hubs.position, dtype=torch.bool)
        estimates = [
            graph.compute_expected_values(network(hubs, query_spokes, query_mask[batch], no_mask))
            for network in networks
        ]
        values[batch[0] : batch[-1] + 1][query_mask[batch]] = torch.stack(estimates).mean(0)
    return values
