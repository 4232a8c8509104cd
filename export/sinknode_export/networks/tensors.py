"""The named tensors of one slot. Each has shape (channels, series), with series = rows * columns."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

OPEN_SLOT_COUNT = 3
"""The slot being settled and the two that follow it."""
PAST_SLOT_COUNT = 6
WINDOW_CHANNEL_COUNT = 3
CLEANER_STATE_WIDTH, DETECTOR_STATE_WIDTH = 48, 32


class Attributes(NamedTuple):
    """Properties of a series that no reading changes. One channel each."""

    is_inertial: Tensor
    is_switching: Tensor
    lookahead_slots: Tensor
    has_location: Tensor
    sibling_count: Tensor
    period_seconds: Tensor


class References(NamedTuple):
    """Readings in double precision. Every level is stored as an offset from `anchor`, in single precision."""

    anchor: Tensor
    """The last trusted reading."""
    last_raw: Tensor
    previous_raw: Tensor


class Levels(NamedTuple):
    level: Tensor
    """The anchor, moved along with the peers since."""
    trends: Tensor
    """Exponential moving averages of the level over 3, 10, 30 and 300 slots."""
    mean: Tensor
    low: Tensor
    high: Tensor
    before_jump: Tensor
    """The level before the last large trusted step."""
    rest: Tensor
    """The last value at which the series stayed for a while and was trusted."""
    last_faulty: Tensor


class Sums(NamedTuple):
    innovation_sums: Tensor
    """Moves that the peers did not explain, summed with memories of 4, 32, 256 and 2,000 readings."""
    peer_moves: Tensor
    """How far each expert has moved the series since its anchor."""
    peer_residual: Tensor
    """How far the slowest expert would move the series to agree with its peers."""
    onset_error: Tensor
    onset_step: Tensor
    """The error and the raw step with which the current run of rejected readings began."""
    jump_sum: Tensor
    """The sum of the large raw steps in that run. It returns to about 0 when an offset ends."""
    entry_step: Tensor
    """The raw step that led to the current value."""
    missed_move: Tensor
    """How far the peers have moved while the value has repeated."""


class Scales(NamedTuple):
    """Mean absolute values. Those named `raw` include rejected readings."""

    steps: Tensor
    trend_deviations: Tensor
    spread: Tensor
    innovation_sums: Tensor
    second_difference: Tensor
    local_deviations: Tensor
    """Deviations from three trends less the block's, with a long and a short memory."""
    raw_steps: Tensor
    raw_second_differences: Tensor


class Extremes(NamedTuple):
    peak_step: Tensor
    raw_peak_step: Tensor
    resolution: Tensor
    longest_repeat_count: Tensor


class Counters(NamedTuple):
    reading_count: Tensor
    """Trusted readings."""
    age: Tensor
    """Slots since the last trusted reading, without those in which a value was held."""
    repeat_count: Tensor
    rejected_count: Tensor
    """Rejected readings since the last trusted one."""
    trusted_count: Tensor
    """Trusted readings since the last rejected one."""


class Fractions(NamedTuple):
    rejected: Tensor
    """With memories of 5, 40 and 600 readings."""
    repeated: Tensor
    """With memories of 30 and 600 readings."""
    jumped: Tensor
    trusted_repeated: Tensor
    trusted: Tensor
    """Of all slots."""


class State(NamedTuple):
    """What the graph takes and returns. A new series starts from zeros."""

    references: Tensor
    levels: Tensor
    sums: Tensor
    scales: Tensor
    extremes: Tensor
    counters: Tensor
    fractions: Tensor
    cleaner: Tensor
    window: Tensor
    """For each past slot: the innovation, the peers' move and the trust mask."""
    detector: Tensor


CHANNEL_COUNTS: dict[type, list[int]] = {
    Attributes: [1] * 6,
    References: [1] * 3,
    Levels: [1, 4, 1, 1, 1, 1, 1, 1],
    Sums: [4, 3, 1, 1, 1, 1, 1, 1],
    Scales: [3, 4, 1, 4, 1, 6, 3, 3],
    Extremes: [1] * 4,
    Counters: [1] * 5,
    Fractions: [3, 2, 1, 1, 1],
}


def unstack_fields[Group](group: type[Group], tensor: Tensor) -> Group:
    """Return the channels of `tensor` as the fields of `group`."""
    return group(*split_channels(tensor, CHANNEL_COUNTS[group]))


def split_channels(tensor: Tensor, counts: int | list[int]) -> tuple[Tensor, ...]:
    return torch.split(tensor, counts)


def stack_fields(fields: Iterable[Tensor]) -> Tensor:
    return torch.cat(list(fields))


def create_state(series_count: int, device: torch.device | str = "cpu") -> State:
    widths = [sum(CHANNEL_COUNTS[group]) for group in (Levels, Sums, Scales, Extremes, Counters, Fractions)]
    widths += [CLEANER_STATE_WIDTH, PAST_SLOT_COUNT * WINDOW_CHANNEL_COUNT, DETECTOR_STATE_WIDTH]
    references = torch.zeros(len(References._fields), series_count, dtype=torch.float64, device=device)
    return State(references, *(torch.zeros(width, series_count, device=device) for width in widths))
