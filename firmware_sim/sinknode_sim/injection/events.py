"""The time profile and the spatial extent of injected events."""

import numpy as np

from sinknode.types import Float64Array
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.signals import apply_lag, compute_gaussian_kernel, generate_smooth_noise, sample_log_uniform
from sinknode_sim.site import SiteDataset

EVENT_CAUSES = ("bump", "gusts", "runaway")


def generate_event_profile(rng: np.random.Generator, cause: str, slot_count: int) -> Float64Array:
    """Return the event's strength by slot, with a peak of 1: `slot_count` active slots, then the decay."""
    elapsed = np.arange(1, slot_count + 1)
    if cause == "runaway":
        # Either it rises to the end, as a fire does, or it reaches a set point, as an oven does.
        rises_to_end = rng.random() < 0.5 and slot_count < 90
        rise_slots = slot_count if rises_to_end else min(slot_count * rng.uniform(0.2, 1), 80)
        active = np.minimum(elapsed / rise_slots, 1) ** rng.uniform(1, 1.6)
    else:
        # Two time constants: a short one for the air and a long one for the walls.
        time_constant = sample_log_uniform(rng, 1.3, 10)
        slow_fraction = rng.choice([0, 0, rng.uniform(0.2, 0.6)])
        active = 1 - (1 - slow_fraction) * np.exp(-elapsed / time_constant)
        active -= slow_fraction * np.exp(-elapsed / (8 * time_constant))
    decay_slots = sample_log_uniform(rng, 3, 20 if slot_count < 90 else 120)
    profile = np.concatenate([active, active[-1] * np.exp(-np.arange(1, int(5 * decay_slots)) / decay_slots)])
    if cause == "gusts":
        gusts = generate_smooth_noise(rng, len(profile), 1, rng.uniform(1.2, 5), order=2)[:, 0]
        profile = profile * np.minimum(np.exp(rng.uniform(0.1, 0.9) * gusts), rng.uniform(1, 3))
    if rng.random() < 0.5:  # the sensor's response time
        profile = apply_lag(profile, rng.uniform(0.3, 1.5))
    return np.asarray(profile / profile.max())


def estimate_coordinates(site: SiteDataset, rng: np.random.Generator) -> Float64Array:
    """Return the nodes' x and y: their locations, or else two principal components of their changes."""
    if not np.isnan(site.coordinates).any():
        return site.coordinates
    filled = np.nan_to_num(forward_fill(next(iter(site.grids.values()))))
    embedding = embed_columns(filled, stride=max(1, len(filled) // 500))
    if embedding is None:
        return rng.random((len(site.nodes), 2))
    return embedding + rng.normal(0, 1e-3, embedding.shape)


def embed_columns(values: Float64Array, stride: int) -> Float64Array | None:
    """Return two principal components of each column's direction of change, taken every `stride` slots.

    Correlated columns are close together. The result is None for under 3 columns or 3 samples.
    """
    directions = np.sign(values[10:] - values[:-10])[::stride]
    if min(directions.shape) < 3:
        return None
    centered = directions - directions.mean(axis=1, keepdims=True)
    vectors, singular_values, _ = np.linalg.svd(centered.T, full_matrices=False)
    return np.asarray(vectors[:, :2] * singular_values[:2])


def sample_node_weights(
    rng: np.random.Generator, coordinates: Float64Array, is_single_node: bool
) -> Float64Array:
    """Return the fraction of an event's magnitude at each node, around a random centre node."""
    node_count = len(coordinates)
    center = rng.integers(node_count)
    if is_single_node or node_count < 3:
        return np.where(np.arange(node_count) == center, 1.0, 0.0)
    distances = np.sort(np.linalg.norm(coordinates - coordinates[center], axis=1))
    radius = distances[rng.integers(1, min(13, node_count // 2 + 1))] * rng.uniform(0.8, 1.0) + 1e-9
    weights = compute_gaussian_kernel(coordinates, coordinates[[center]], radius)[0]
    return np.asarray(np.where(weights < 0.15, 0, weights))
