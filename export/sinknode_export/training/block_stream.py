"""One block of a training stream, as events and faults are added to it."""

import numpy as np

from sinknode.types import BoolArray, Float64Array
from sinknode_export.datasets.healthy_site import Block
from sinknode_sim.injection.signal_scales import compute_scales, estimate_resolution, forward_fill

_CORRELATION_HORIZON_SLOTS = 60


class BlockStream:
    """Arrays are (slots, series) or (series,). Gaps are forward-filled, and `is_present` marks readings."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.is_present: BoolArray = ~np.isnan(block.values)
        self.true_values: Float64Array = np.nan_to_num(forward_fill(block.values))
        self.scales = compute_scales(block.values)
        self.resolution = estimate_resolution(block.values)
        self.large_step = np.quantile(np.abs(np.diff(self.true_values, axis=0)), 0.997, axis=0)
        """The 99.7% quantile of the absolute first differences of the healthy signal."""
        self.large_second_difference = np.quantile(
            np.abs(np.diff(self.true_values, 2, axis=0)), 0.997, axis=0
        )
        """The same for second differences."""
        self.peer_correlation = _compute_peer_correlation(self.true_values)
        self.reported = self.true_values
        shape = block.values.shape
        self.fault_target = np.zeros(shape, np.float32)
        """The probability with which the cleaner should reject each reading."""
        self.onset_size = np.zeros(shape, np.float32)
        """Where an event is new, its size so far in local variations; elsewhere 0."""
        self.is_event = np.zeros(shape, bool)
        self.is_step = np.zeros(shape, bool)
        """Where the true level jumps, which at first cannot be distinguished from a fault."""
        self.is_unscored = np.zeros(shape, bool)
        """Where the detector's onset loss is masked, since the label of a real change is ambiguous."""


def _compute_peer_correlation(values: Float64Array) -> Float64Array:
    """Return, for each series, the largest correlation of its 60-slot differences with those of another."""
    differences = (values[_CORRELATION_HORIZON_SLOTS:] - values[:-_CORRELATION_HORIZON_SLOTS])[::7]
    differences = differences / (np.linalg.norm(differences, axis=0) + 1e-30)
    return np.asarray((differences.T @ differences - np.eye(values.shape[1])).max(axis=0))
