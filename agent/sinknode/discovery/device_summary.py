"""Summarizes the devices that a set of sources finds in captured messages."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from sinknode.discovery.source_inference import CapturedMessage
from sinknode.engine.period_inference import BURST_SECONDS, get_wakeup_times
from sinknode.sources.config import SourceConfig
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError


@dataclass
class DeviceSummary:
    times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """By quantity. Retained messages name a quantity, but add no time."""

    def get_report_times(self) -> list[float]:
        most_frequent = max(self.times.values(), key=len)
        return get_wakeup_times(most_frequent, BURST_SECONDS)

    def get_median_interval(self) -> float | None:
        intervals = [later - earlier for earlier, later in pairwise(self.get_report_times())]
        return statistics.median_low(intervals) if intervals else None


@dataclass
class DiscoverySummary:
    devices: dict[tuple[str, str], DeviceSummary] = field(default_factory=lambda: defaultdict(DeviceSummary))
    """By source and node."""
    error_counts: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)
    """The first reason given for each cause."""

    def record_error(self, error: DecodeError) -> None:
        self.error_counts[error.cause] += 1
        self.reasons.setdefault(error.cause, str(error))


def summarize_devices(
    sources: dict[str, SourceConfig], messages: Iterable[CapturedMessage]
) -> DiscoverySummary:
    summary = DiscoverySummary()
    decoder = Decoder(sources, on_error=summary.record_error)
    for message in messages:
        try:
            readings = decoder.decode(message.topic, message.payload, False, message.time)
        except DecodeError as error:
            summary.record_error(error)
            continue
        for reading in readings:
            times = summary.devices[reading.source, reading.node].times
            for quantity in reading.values:
                times[quantity] += [] if message.retained else [reading.time]
    return summary
