"""One slot as the three networks see it: the open readings, the running statistics and their scales."""

from typing import NamedTuple

import torch
from torch import Tensor

from sinknode.pipeline.peer_fit import WARM_UP_READING_COUNT, PeerOperators
from sinknode_export.networks.layers import apply_operator, to_mask
from sinknode_export.networks.tensors import (
    OPEN_SLOT_COUNT,
    Attributes,
    Counters,
    Extremes,
    Fractions,
    Levels,
    References,
    Scales,
    State,
    Sums,
    split_channels,
    unstack_fields,
)

MAX_OFFSET, MIN_SCALE = 1e18, 1e-18
"""Their quotient is finite in single precision."""
RECENT_AGE_SLOTS = 8
"""A series speaks for its surroundings for this long after its last trusted reading."""


class SlotInputs(NamedTuple):
    """Field names are inputs of the graph. Each has one channel per open slot."""

    readings: Tensor
    """In double precision; 0 where `is_observed` is 0."""
    is_observed: Tensor
    is_held: Tensor
    """1 where an on-change source was silent, so that the value is known to be unchanged."""
    is_error_code: Tensor


class SiteInputs(NamedTuple):
    """Inputs of the graph that are constant between two peer refits."""

    attributes: Tensor
    node_membership: Tensor
    """(groups, series of the group, nodes): 1 where the series belongs to the node."""
    operators: PeerOperators


class SlotContext:
    """Attributes named `is_*` are masks of 0 and 1. Offsets are relative to the anchor."""

    def __init__(self, slot: SlotInputs, site: SiteInputs, state: State) -> None:
        self.site, self.operators, self.state = site, site.operators, state
        members = site.operators.block_members
        self.block_mean = members / members.sum(1, keepdim=True)
        """The operator that averages over a block's reporting series."""
        self.attributes = unstack_fields(Attributes, site.attributes)
        self.references = unstack_fields(References, state.references)
        self.levels = unstack_fields(Levels, state.levels)
        self.sums = unstack_fields(Sums, state.sums)
        self.scales = unstack_fields(Scales, state.scales)
        self.extremes = unstack_fields(Extremes, state.extremes)
        self.counters = unstack_fields(Counters, state.counters)
        self.fractions = unstack_fields(Fractions, state.fractions)
        self.is_held = slot.is_held
        self.is_judged = to_mask(self.counters.reading_count >= WARM_UP_READING_COUNT)
        self.is_recent = to_mask(self.counters.age <= RECENT_AGE_SLOTS)
        self.range = self.levels.high - self.levels.low
        self.anchor = self.references.anchor.to(torch.float32)
        self.own_scale = self.scales.steps[:1] + self.extremes.resolution * 0.25
        self.has_scale = torch.sign(self.own_scale)
        self._read_open_slots(slot)
        # A series that has never moved is measured against the move in view.
        fallback_scale = (self.changes.abs().amax(0, keepdim=True) + self.anchor.abs() * 1e-7).clamp(
            min=MIN_SCALE
        )
        self.scale = torch.where(self.own_scale > MIN_SCALE, self.own_scale, fallback_scale)
        self.trend_scales = self.scales.trend_deviations + self.scale * 0.5
        self.trend_deviations = self.levels.level - self.levels.trends
        self._pool_block()

    def _read_open_slots(self, slot: SlotInputs) -> None:
        anchor, last_raw, previous_raw = self.references
        # An error code counts as absent unless the series has been near that value.
        distance = (slot.readings - anchor).to(torch.float32).abs()
        is_far = to_mask(distance > self.range + 10 * self.own_scale)
        self.is_error_code = slot.is_error_code * is_far
        self.is_observed = slot.is_observed - self.is_error_code
        filled = [last_raw]
        for reading, mask in zip(
            split_channels(slot.readings, 1), split_channels(self.is_observed > 0, 1), strict=True
        ):
            filled.append(torch.where(mask, reading, filled[-1]))
        self.raw = filled[1]
        """The reading being settled, or else the last one."""
        minuends = torch.cat([*filled[1:], *filled[1:], last_raw])
        subtrahends = torch.cat([anchor, anchor, anchor, *filled[:-1], previous_raw])
        differences = (minuends - subtrahends).to(torch.float32).clamp(-MAX_OFFSET, MAX_OFFSET)
        self.offsets, self.raw_steps, self.previous_raw_step = split_channels(
            differences, [OPEN_SLOT_COUNT, OPEN_SLOT_COUNT, 1]
        )
        self.changes = self.offsets - self.levels.level
        self.offset, self.change, self.raw_step = self.offsets[:1], self.changes[:1], self.raw_steps[:1]
        self.is_repeat = self.is_observed - torch.sign(self.raw_steps).abs()
        self.second_difference = self.raw_step - self.previous_raw_step

    def _pool_block(self) -> None:
        """Set the block's mean level, and the geometric means of its step and trend scales."""
        log_scales = torch.log(torch.cat([self.scale, self.trend_scales[1:2]]))
        absolute_level = (self.anchor + self.levels.level).clamp(-MAX_OFFSET, MAX_OFFSET)
        pooled = apply_operator(
            torch.cat([absolute_level, self.has_scale, log_scales * self.has_scale]),
            self.block_mean,
        )
        center, weight, pooled_logs = split_channels(pooled, [1, 1, 2])
        self.center_offset = center - self.anchor
        self.block_scales = torch.exp((pooled_logs + log_scales * 1e-3) / (weight + 1e-3))

    def average_siblings(self, values: Tensor) -> Tensor:
        """Return the mean of `values` over the other quantities of each series' node."""
        membership = self.site.node_membership
        totals = apply_operator(apply_operator(values, membership), membership.mT)
        return (totals - values) / self.attributes.sibling_count.clamp(min=1)
