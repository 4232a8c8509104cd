"""Training rows: concatenated healthy sites, augmented, with injected events, faults and loss, and labels."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sinknode.types import BoolArray, Float32Array, Float64Array
from sinknode_export.datasets.healthy_site import Behavior, Block, HealthySite
from sinknode_export.datasets.synthetic import generate_site
from sinknode_export.training.block_stream import BlockStream
from sinknode_export.training.real_changes import add_real_changes
from sinknode_export.training.sensor_faults import add_sensor_faults
from sinknode_sim.injection.events import embed_columns
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.signals import sample_log_uniform

COLUMN_COUNT = 64
LABEL_SCALE = 100
"""A fault target of 1 is stored as this integer."""


class Row(NamedTuple):
    """Series of unrelated sites that share one block-diagonal row of the model."""

    values: Float32Array
    """(slots, 2, columns): the reported and the true values, NaN where absent."""
    labels: np.ndarray
    """(slots, 5, columns) of uint8: fault target, onset size, is event, is unscored, is held."""
    constants: Float32Array
    """(fields of `ColumnConstants`, columns)."""


class ColumnConstants[Array](NamedTuple):
    block: Array
    node: Array
    x: Array
    y: Array
    mean_step: Array
    is_inertial: Array
    is_switching: Array
    lookahead_slots: Array
    period_seconds: Array


def generate_row(
    seed: tuple[int, int], sites: list[HealthySite], slot_count: int, real_fraction: float
) -> Row:
    """Return a row of COLUMN_COUNT series, of which about `real_fraction` are sampled from `sites`."""
    rng = np.random.default_rng(seed)
    parts: list[Row] = []
    column_count = 0
    node_range = [(36, 56), (8, 30), (2, 8), (1, 1)][rng.choice(4, p=[0.3, 0.33, 0.2, 0.17])]
    while column_count < COLUMN_COUNT:
        free_count = COLUMN_COUNT - column_count
        node_count = min(int(rng.integers(node_range[0], node_range[1] + 1)), free_count)
        site = _sample_site(rng, sites, slot_count, node_count, free_count, real_fraction)
        part = _generate_stream(rng, site)
        # Block and node numbers are unique within the row. A site's node may have no column.
        for numbers in part.constants[:2]:
            numbers[:] = column_count + np.unique(numbers, return_inverse=True)[1]
        parts.append(part)
        column_count += part.constants.shape[1]
    return Row._make(
        np.concatenate(arrays, axis=-1)[..., :COLUMN_COUNT] for arrays in zip(*parts, strict=True)
    )


def _sample_site(
    rng: Generator,
    sites: list[HealthySite],
    slot_count: int,
    node_count: int,
    free_count: int,
    real_fraction: float,
) -> HealthySite:
    block_count = min(int(rng.choice([1, 1, 1, 2, 2, 3, 4, 6])), free_count // node_count)
    if not sites or rng.random() >= real_fraction:
        has_twins = node_count <= 3 and rng.random() < 0.2
        return generate_site(rng, slot_count, node_count, block_count, has_twins)
    weights = np.array([site.weight * min(1.5 * site.node_count / node_count, 1) ** 4 for site in sites])
    return _crop_site(
        rng, sites[rng.choice(len(sites), p=weights / weights.sum())], slot_count, node_count, block_count
    )


def _crop_site(
    rng: Generator, site: HealthySite, slot_count: int, node_count: int, block_count: int
) -> HealthySite:
    """Return part of a real site, as if sampled more slowly, or by coarser or noisier sensors."""
    stride = min(int(rng.choice([1, 1, 1, 1, 1, 2, 3, 5, 15])), max(3 * site.slot_count // slot_count, 1))
    start = int(rng.integers(max(site.slot_count - slot_count * stride // 2, 0) + 1))
    nodes = rng.permutation(site.node_count)[:node_count]
    blocks: list[Block] = []
    for index in rng.permutation(len(site.blocks)).tolist():
        block = site.blocks[index]
        values = block.values[start::stride][:slot_count]
        columns = np.flatnonzero(
            np.isin(block.nodes, nodes) & ((~np.isnan(values)).sum(axis=0) > len(values) / 20)
        )
        if not len(columns) or len(blocks) == block_count:
            continue
        values = np.pad(values[:, columns], ((0, slot_count - len(values)), (0, 0)), "symmetric")
        step = float(np.median(np.abs(np.diff(forward_fill(values), axis=0)).mean(axis=0))) + 1e-9
        if rng.random() < 0.12 and not block.behaviors.any():
            values = values + rng.normal(0, step * sample_log_uniform(rng, 0.3, 4), values.shape)
        if rng.random() < 0.2:
            values = _round_values(values, step * sample_log_uniform(rng, 0.5, 12))
        renumbered = (block.nodes[columns, None] == nodes).argmax(axis=1)
        blocks.append(Block(values, renumbered, block.behaviors[columns], block.is_named))
    if not blocks:
        return generate_site(rng, slot_count, node_count, block_count, has_twins=False)
    return HealthySite(site.period_seconds * stride, blocks, site.coordinates[nodes])


def _generate_stream(rng: Generator, site: HealthySite) -> Row:
    streams = [BlockStream(_saturate_block(rng, block)) for block in site.blocks]
    has_coordinates = not np.isnan(site.coordinates).any()
    layout = site.coordinates if has_coordinates else _embed_nodes(rng, streams[0], site.node_count)
    add_real_changes(rng, streams, layout, site.period_seconds)
    is_on_change = rng.random() < (0.12 if site.node_count < 24 else 0.02)
    add_sensor_faults(rng, streams, site.period_seconds, is_on_change)
    is_lost = _sample_loss(rng, site.slot_count, site.node_count) & (not is_on_change)
    coordinates = site.coordinates if rng.random() < 0.65 else np.full_like(site.coordinates, np.nan)
    lookahead_slots = rng.choice(3, p=[0.33, 0.12, 0.55] if site.node_count < 24 else [0.1, 0.05, 0.85])
    period_seconds = site.period_seconds * rng.lognormal(0, 0.2)
    parts = []
    for index, stream in enumerate(streams):
        block = stream.block
        # Sensors round faults and events too. Otherwise their precision would leak the label.
        resolution = stream.resolution if rng.random() < 0.85 else 0.0
        reported, true_values = (
            _round_values(values, resolution) for values in (stream.reported, stream.true_values)
        )
        is_held = (
            _find_held_values(rng, reported, stream) if is_on_change else np.zeros_like(stream.is_present)
        )
        is_sent = stream.is_present & ~is_lost[:, block.nodes] & ~is_held
        values = np.stack(
            [
                np.where(is_sent, reported, np.nan),
                np.where(stream.is_present & ~is_held, true_values, np.nan),
            ],
            axis=1,
        )
        is_smooth = not block.behaviors.any()
        values *= rng.choice([1, 1, 1, -1]) if is_smooth else 1
        labels = [
            stream.fault_target * LABEL_SCALE,
            np.ceil(stream.onset_size).clip(0, 255),
            stream.is_event,
            stream.is_unscored,
            is_held,
        ]
        is_named = block.is_named and rng.random() < 0.7
        constants = ColumnConstants[Any](
            index,
            block.nodes,
            coordinates[block.nodes, 0],
            coordinates[block.nodes, 1],
            (stream.scales.step + stream.scales.step.mean()) / 2,
            is_named and is_smooth,
            is_named and (block.behaviors == Behavior.SWITCHING).all(),
            lookahead_slots,
            period_seconds,
        )
        parts.append(
            Row(
                values.astype(np.float32),
                np.stack(labels, axis=1, dtype=np.uint8, casting="unsafe"),
                np.array(np.broadcast_arrays(*constants), np.float32),
            )
        )
    return Row._make(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))


def _saturate_block(rng: Generator, block: Block) -> Block:
    """With probability 0.1, clip some series at the top or bottom, as outdoor humidity is at 100%."""
    if rng.random() > 0.1:
        return block
    filled = np.nan_to_num(forward_fill(block.values))
    levels = [rng.uniform(0, 0.25), rng.uniform(0.8, 1)]
    low, high = np.quantile(filled, levels, axis=0 if rng.random() < 0.5 else None)
    is_clipped = rng.random((2, filled.shape[1])) < rng.uniform(0, 1.2, (2, 1))
    values = np.clip(
        block.values, np.where(is_clipped[0], low, -np.inf), np.where(is_clipped[1], high, np.inf)
    )
    # A floor is often exactly 0, as for water under ice.
    return replace(block, values=values - low * (rng.random() < 0.6))


def _embed_nodes(rng: Generator, stream: BlockStream, node_count: int) -> Float64Array:
    """Return coordinates at which correlated nodes are close together."""
    coordinates = rng.normal(0, 1e-3, (node_count, 2))
    if (embedding := embed_columns(stream.true_values, stride=8)) is not None:
        coordinates[stream.block.nodes] += embedding
    return coordinates


def _round_values(values: Float64Array, resolution: float) -> Float64Array:
    return np.round(values / resolution) * resolution if resolution else values


def _find_held_values(rng: Generator, reported: Float64Array, stream: BlockStream) -> BoolArray:
    """Return True where an on-change sensor sends nothing: within a deadband, between heartbeats."""
    deadband = stream.scales.step * sample_log_uniform(rng, 1, 15)
    has_heartbeat = np.arange(len(reported)) % int(sample_log_uniform(rng, 20, 1000)) == 0
    last_sent = reported.copy()
    for is_heartbeat, (previous, current) in zip(has_heartbeat[1:], pairwise(last_sent), strict=True):
        if not is_heartbeat:
            np.copyto(current, previous, where=np.abs(current - previous) < deadband)
    return np.asarray((np.diff(last_sent, axis=0, prepend=np.nan) == 0) & ~has_heartbeat[:, None])


def _sample_loss(rng: Generator, slot_count: int, node_count: int) -> BoolArray:
    """Return True for each node's lost packets: single losses, outages, and an outage of the network."""
    has_heavy_loss = rng.random() < 0.5
    rate = rng.uniform(0.03, 0.2) if has_heavy_loss else rng.choice([0, 0, 0, rng.uniform(0, 0.6)])
    is_lost = rng.random((slot_count, node_count)) < rate * rng.uniform(0.5, 1.3, node_count)
    max_outage_slots = sample_log_uniform(rng, 15, 300)
    for _ in range(
        rng.poisson((1 if has_heavy_loss else 0.05) * node_count * slot_count / (5 * max_outage_slots))
    ):
        start = rng.integers(slot_count)
        is_lost[
            start : start + int(max_outage_slots * rng.uniform(0.05, 1)) + 1, rng.integers(node_count)
        ] = True
    if rng.random() < 0.25:
        start = rng.integers(slot_count)
        is_lost[start : start + int(sample_log_uniform(rng, 10, 300))] = True
    return is_lost
