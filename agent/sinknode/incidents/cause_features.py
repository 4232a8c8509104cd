"""The dimensionless features of a fault, from which a classifier names its cause."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sinknode.types import Float64Array

CAUSES = ("spikes", "noise", "stuck", "offset", "drift")

# The features compare the first MAX_FAULT_SLOTS of a fault with the REFERENCE_SLOTS before it.
MAX_FAULT_SLOTS = 192
REFERENCE_SLOTS = 48
# The number of readings whose median gives a level.
LEVEL_READING_COUNT = 5
# A reading this many typical steps from the running median is an outlier.
OUTLYING_STEPS = 5


class CauseFeatures(NamedTuple):
    """Sizes are natural logarithms of ratios. The departure is from the level before the fault."""

    readings: float
    repeats: float
    repeats_before: float
    late_repeats: float
    longest_repeat: float
    small_step: float
    median_step: float
    large_step: float
    step_evenness: float
    step_reversal: float
    outlying: float
    scatter_evenness: float
    departure: float
    one_sidedness: float
    steadiness: float
    roughness: float
    first_jump: float
    first_share: float
    growth: float
    lead_up: float


FEATURE_NAMES = CauseFeatures._fields


def compute_cause_features(before: Float64Array, during: Float64Array) -> Float64Array:
    """Both arrays hold raw readings by slot, NaN where there was none. `during` needs at least one."""
    before, during = (part[np.isfinite(part)] for part in (before[-REFERENCE_SLOTS:], during))
    # Without earlier readings, the first faulty one is the reference.
    before = before if len(before) else during[:1]
    raw, split = np.concatenate([before, during]), len(before)

    steps = np.diff(raw)
    reference_steps, steps = np.abs(steps[: split - 1]), steps[split - 1 :]
    # The step into the fault has its own feature, `first_jump`.
    later_steps = steps[1:] if len(steps) > 1 else steps
    sizes = np.abs(later_steps)
    typical_step = _compute_typical_step(reference_steps, np.abs(steps))
    old_level = np.median(before[-LEVEL_READING_COUNT:])
    departure = during - old_level
    level, spread = np.median(departure), _compute_rms(departure) + typical_step
    side = np.sign(level)
    start, end = np.median(departure[:LEVEL_READING_COUNT]), np.median(departure[-LEVEL_READING_COUNT:])
    scatter = np.abs(raw - _compute_running_median(raw))[split:]
    changes = np.flatnonzero(np.r_[True, later_steps != 0, True])

    def to_log_ratio(value: float) -> float:
        return float(np.log(0.1 + abs(value) / typical_step))

    features = CauseFeatures(
        readings=np.log(len(departure)),
        repeats=np.mean(later_steps == 0),
        repeats_before=np.mean(reference_steps == 0) if len(reference_steps) else 0,
        late_repeats=np.mean(later_steps[len(later_steps) // 2 :] == 0),
        longest_repeat=(np.diff(changes).max() - 1) / len(later_steps),
        small_step=to_log_ratio(np.quantile(sizes, 0.25)),
        median_step=to_log_ratio(np.median(sizes)),
        large_step=to_log_ratio(np.quantile(sizes, 0.9)),
        step_evenness=(sizes.mean() + typical_step / 10) / (_compute_rms(sizes) + typical_step / 10),
        step_reversal=float(
            later_steps[1:] @ later_steps[:-1] / (later_steps @ later_steps + typical_step**2)
        ),
        outlying=float(np.mean(scatter > OUTLYING_STEPS * typical_step)),
        scatter_evenness=np.quantile(scatter, 0.6) / (_compute_rms(scatter) + typical_step / 10),
        departure=to_log_ratio(level),
        one_sidedness=abs(np.sign(departure).mean()),
        steadiness=abs(level) / spread,
        roughness=np.log(0.01 + _compute_rms(later_steps) / spread),
        first_jump=to_log_ratio(steps[0]),
        first_share=side * start / spread,
        growth=side * (end - start) / spread,
        lead_up=side * (old_level - np.median(before[:LEVEL_READING_COUNT])) / spread,
    )
    return np.array(features, float)


def _compute_typical_step(reference_steps: Float64Array, fault_steps: Float64Array) -> float:
    """Return the mean of `reference_steps`, or the smallest of `fault_steps` if the former are all 0."""
    if reference_steps.any():
        # Clipped, because a fault is often noticed only after its first few jumps.
        nonzero_steps = reference_steps[reference_steps > 0]
        return float(
            np.minimum(reference_steps, 3 * np.median(nonzero_steps)).mean() + nonzero_steps.min() / 4
        )
    return float(fault_steps[fault_steps > 0].min()) if fault_steps.any() else 1.0


def _compute_running_median(values: Float64Array) -> Float64Array:
    padded = np.pad(values, LEVEL_READING_COUNT // 2, mode="reflect")
    return np.asarray(np.median(sliding_window_view(padded, LEVEL_READING_COUNT), axis=1))


def _compute_rms(values: Float64Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
