"""A simulated office floor, for tests."""

import numpy as np

from sinknode.types import Float64Array
from sinknode_sim.signals import compute_gaussian_kernel, generate_smooth_noise
from sinknode_sim.site import SiteDataset

PERIOD_SECONDS = 30.0
START_TIME = 1_709_510_400.0  # midnight UTC
NODE_SPACING_METRES = 4.5


def generate_lab_site(rng: np.random.Generator, slot_count: int, node_count: int) -> SiteDataset:
    """Return temperature and humidity with a daily cycle and four zones, with a fifth of the packets lost."""
    column_count = int(np.ceil(np.sqrt(1.5 * node_count)))
    lattice = np.stack(np.divmod(np.arange(node_count), column_count)[::-1], axis=1)
    coordinates = NODE_SPACING_METRES * (lattice + rng.random((node_count, 2)) / 2)
    zone_centers = coordinates[rng.integers(node_count, size=4)]
    zone_weights = compute_gaussian_kernel(coordinates, zone_centers, 3 * NODE_SPACING_METRES)
    daily_cycle = -np.cos(2 * np.pi * (np.arange(slot_count)[:, None] * PERIOD_SECONDS / 86_400 - 0.15))
    # The noise has unit variance at any length, which would make a short trace change too quickly.
    noise_gain = min(1.0, slot_count / 1500)

    def generate_variation() -> Float64Array:
        by_zone = generate_smooth_noise(rng, slot_count, 4, 250, order=2) @ zone_weights
        by_node = generate_smooth_noise(rng, slot_count, node_count, 60, order=2)
        return np.asarray(noise_gain * (0.3 * by_zone + 0.04 * by_node))

    deviation = daily_cycle * rng.uniform(2.2, 3.0, node_count) + generate_variation()
    deviation += rng.normal(0, 0.6, node_count)
    grids = {
        "temperature": 21.5 + deviation + rng.normal(0, 0.008, deviation.shape),
        "humidity": 41 - 1.6 * deviation + 2 * generate_variation() + rng.normal(0, 0.03, deviation.shape),
    }
    is_lost = rng.random(deviation.shape) < rng.uniform(0.05, 0.35, node_count)
    nodes = [str(number) for number in range(1, node_count + 1)]
    locations = {node: (x, y) for node, (x, y) in zip(nodes, coordinates.round(1).tolist(), strict=True)}
    observed = {quantity: np.where(is_lost, np.nan, grid.round(2)) for quantity, grid in grids.items()}
    return SiteDataset(PERIOD_SECONDS, START_TIME, nodes, observed, locations)
