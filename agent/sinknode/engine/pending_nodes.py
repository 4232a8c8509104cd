"""Buffers the readings of new nodes until they have reported repeatedly and their period is known."""

import math
import statistics
import struct
import sys
from collections import Counter
from collections.abc import Collection

import msgspec
import numpy as np

from sinknode.engine import drops
from sinknode.engine.node_values import NodeValues
from sinknode.engine.period_inference import (
    BURST_SECONDS,
    compute_gaps,
    get_wakeup_times,
    guess_period,
    infer_period,
)
from sinknode.pipeline import MAX_ESTIMATE_AGE_SLOTS
from sinknode.records import Reading
from sinknode.times import DAY_SECONDS, HOUR_SECONDS

MAX_QUANTITIES_PER_NODE = 256
_MAX_READING_COUNT = 200  # of one node
_WAIT_GAP_COUNT = 20  # median gaps without a reading, after which a node expires
_MIN_WAIT_SECONDS, _MAX_WAIT_SECONDS = HOUR_SECONDS, 35 * DAY_SECONDS  # a monthly reading is not spurious
_MIN_NODE_CAPACITY, _VALUE_CAPACITY_PER_NODE = 5_000, 30
_RETAINED_FRACTION = 31 / 32

_RECORD = struct.Struct("<ddB")
_RECORD_DTYPE = np.dtype([("time", "<f8"), ("value", "<f8"), ("quantity", "u1")])


class PendingNode(msgspec.Struct, gc=False):
    source: str
    node: str
    quantities: list[str] = []
    records: bytearray = msgspec.field(default_factory=bytearray)
    """Each value's time, value and index into `quantities`."""
    reading_count: int = 0
    newest_time: float = -math.inf
    expiry_time: float = math.inf
    is_single_report: bool = True
    """All its readings are of one wake-up, so its id may be corrupt."""
    muted_until: float = -math.inf

    @property
    def value_count(self) -> int:
        return len(self.records) // _RECORD.size

    def add_reading(self, reading: Reading) -> int:
        """Return the number of values stored; quantities beyond MAX_QUANTITIES_PER_NODE are not."""
        previous_count = self.value_count
        indices = {quantity: index for index, quantity in enumerate(self.quantities)}
        for quantity, value in reading.values.items():
            if quantity not in indices and len(indices) < MAX_QUANTITIES_PER_NODE:
                indices[quantity] = len(indices)
                self.quantities.append(sys.intern(quantity))
            if quantity in indices:
                self.records += _RECORD.pack(reading.time, value, indices[quantity])
        self.reading_count += 1
        self.newest_time = max(self.newest_time, reading.time)
        times = self.get_reference_times()
        wakeup_times = get_wakeup_times(times, BURST_SECONDS)
        gaps = compute_gaps(wakeup_times) or [_MAX_WAIT_SECONDS]
        wait_seconds = max(_WAIT_GAP_COUNT * statistics.median_high(gaps), _MIN_WAIT_SECONDS)
        self.expiry_time = wakeup_times[-1] + min(wait_seconds, _MAX_WAIT_SECONDS)
        self.is_single_report = max(times) - min(times) < BURST_SECONDS
        return self.value_count - previous_count

    def get_reference_times(self) -> list[float]:
        """Return when its most frequent quantity was reported. The others may have rates of their own."""
        records = np.frombuffer(self.records, _RECORD_DTYPE)
        times: list[float] = records["time"][records["quantity"] == self._rank_quantities()[0]].tolist()
        return times

    def get_values(self) -> NodeValues:
        records, order = np.frombuffer(self.records, _RECORD_DTYPE), self._rank_quantities()
        columns = np.argsort(order)[records["quantity"]], records["time"].copy(), records["value"].copy()
        return NodeValues(self.source, self.node, [self.quantities[index] for index in order], *columns)

    def get_admission_period(
        self, given_period: float | None, known_periods: Collection[float]
    ) -> float | None:
        """Return the period to admit it with, or None if it must wait for more readings."""
        times, is_full = self.get_reference_times(), self.reading_count >= _MAX_READING_COUNT
        if given_period is None:
            return guess_period(times, known_periods) if is_full else infer_period(times, known_periods)
        # A corrupt id can occur twice, but hardly twice in a row.
        min_gap = min(BURST_SECONDS, given_period / 2)
        is_consecutive = min_gap <= max(times) - min(times) <= MAX_ESTIMATE_AGE_SLOTS * given_period
        is_repeated = is_consecutive or len(get_wakeup_times(times, min_gap)) > 2
        return given_period if is_repeated or is_full else None

    def _rank_quantities(self) -> list[int]:
        """Order by frequency and then name, so that no output depends on the order of a payload's keys."""
        counts = np.bincount(np.frombuffer(self.records, _RECORD_DTYPE)["quantity"]).tolist()
        return sorted(range(len(counts)), key=lambda index: (-counts[index], self.quantities[index]))


class PendingNodeBuffer(msgspec.Struct):
    nodes: dict[tuple[str, str], PendingNode] = {}
    """By source and node."""
    value_count: int = 0
    eviction_count: int = 0

    def add_reading(self, reading: Reading, drop_counts: Counter[str]) -> PendingNode:
        key = (reading.source, reading.node)
        if key not in self.nodes:
            self.nodes[key] = PendingNode(*key)
        stored_count = self.nodes[key].add_reading(reading)
        self.value_count += stored_count
        if stored_count < len(reading.values):
            drop_counts[drops.SERIES_LIMIT] += len(reading.values) - stored_count
        return self.nodes[key]

    def take_node(self, key: tuple[str, str]) -> PendingNode:
        pending_node = self.nodes.pop(key)
        self.value_count -= pending_node.value_count
        return pending_node

    def take_all_nodes(self) -> list[PendingNode]:
        return [self.take_node(key) for key in list(self.nodes)]

    def take_expired_nodes(self, now: float) -> list[PendingNode]:
        return [
            self.take_node(key) for key in [key for key, node in self.nodes.items() if node.expiry_time < now]
        ]

    def take_excess_nodes(self, max_series: int) -> list[PendingNode]:
        """Evict a small fraction of the nodes if the buffer is over capacity.

        Ids with a single report go first, so that a flood cannot evict real nodes. Among equals the order is
        pseudo-random: oldest-first would evict every node of a site that is slightly too large.
        """
        capacity = max(max_series, _MIN_NODE_CAPACITY)
        if self._get_load() <= capacity:
            return []
        self.eviction_count += 1
        keys = list(self.nodes)
        np.random.default_rng(self.eviction_count).shuffle(keys)
        evicted = []
        for key in sorted(keys, key=lambda key: not self.nodes[key].is_single_report):
            evicted.append(self.take_node(key))
            if self._get_load() <= _RETAINED_FRACTION * capacity:
                break
        return evicted

    def _get_load(self) -> float:
        return max(len(self.nodes), self.value_count / _VALUE_CAPACITY_PER_NODE)
