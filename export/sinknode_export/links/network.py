"""Tan, Zong, Wu and Wang's GCN-M: a graph convolution per metric, a shared autoencoder, a head per metric.

A link joins a spoke, which has an embedding, to a hub, which is described by pooling its measured spokes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

WIDTH = 32
HIDDEN_WIDTH = 96
DROPOUT = 0.05
# A head outputs a weighted mean of this many values of its metric, so predictions stay in range.
LEVEL_COUNT = 24
HARMONIC_COUNT = 6


class Neighborhoods(NamedTuple):
    """Some hubs' measured links. `position[hub, link, graph]` is the value on a scale of 0 to 1, or NaN."""

    spokes: Tensor
    position: Tensor


class GraphLayer(nn.Module):
    """GraphSAGE pooling on one metric's graph, once for each query spoke."""

    POOL_COUNT = 3

    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(WIDTH, WIDTH, bias=False)
        self.spoke = nn.Linear(WIDTH, WIDTH)
        self.value = nn.Linear(HARMONIC_COUNT, WIDTH)

    def forward(
        self, queries: Tensor, spokes: Tensor, position: Tensor, is_own: Tensor, is_other: Tensor
    ) -> Tensor:
        """Concatenate three pools: the query's own link, the mean of the others, and their attention sum."""
        measured = position.isfinite()[:, None]
        angles = position.nan_to_num()[..., None] * torch.pi * torch.arange(1, HARMONIC_COUNT + 1)
        messages = torch.relu(self.spoke(spokes) + self.value(2 * angles.cos()))
        uniform = (is_other & measured).float()
        attention = (self.query(queries) @ spokes.mT).clamp(max=20).exp() * uniform
        pools = [(is_own & measured).float(), uniform, attention]
        # The 1 shrinks a pool of few links towards zero.
        return torch.cat([pool @ messages / (pool.sum(-1, keepdim=True) + 1) for pool in pools], -1)


class GcnM(nn.Module):
    def __init__(self, spoke_count: int, graph_count: int) -> None:
        super().__init__()
        self.embeddings = nn.Embedding(spoke_count, WIDTH)
        nn.init.normal_(self.embeddings.weight, std=0.2)
        self.graphs = nn.ModuleList(GraphLayer() for _ in range(graph_count))
        self.combine = nn.Linear(WIDTH * GraphLayer.POOL_COUNT * graph_count, WIDTH)
        self.autoencoder = nn.Sequential(
            nn.Dropout(DROPOUT),
            nn.Linear(4 * WIDTH, HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH // 2),
            nn.ReLU(),
            nn.Linear(HIDDEN_WIDTH // 2, HIDDEN_WIDTH),
            nn.ReLU(),
        )
        self.heads = nn.Linear(HIDDEN_WIDTH, graph_count * LEVEL_COUNT)

    def forward(
        self, hubs: Neighborhoods, query_spokes: Tensor, query_mask: Tensor, hidden: Tensor
    ) -> Tensor:
        """Return logits [pair, graph, level] for the pairs in `query_mask[hub, query]`.

        A query's own link is masked where `hidden[hub, link, graph]` is set.
        """
        queries, spokes = self.embeddings(query_spokes), self.embeddings(hubs.spokes)
        is_own = query_spokes[:, :, None] == hubs.spokes[:, None]
        pools = [
            graph(queries, spokes, hubs.position[..., index], is_own & ~hidden[:, None, :, index], ~is_own)
            for index, graph in enumerate(self.graphs)
        ]
        spoke, hub = queries[query_mask], self.combine(torch.cat(pools, -1)[query_mask])
        features = torch.cat([spoke * hub, spoke - hub, spoke, hub], -1)
        logits: Tensor = self.heads(self.autoencoder(features))
        return logits.view(len(logits), len(self.graphs), LEVEL_COUNT)
