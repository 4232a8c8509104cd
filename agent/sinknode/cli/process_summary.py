"""The text that `sinknode process` prints when it ends."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import tzinfo

import numpy as np

from sinknode.outputs.alerts import get_severity_rank
from sinknode.records import QUALITY_NAMES, CleanSlot, IncidentMessage
from sinknode.status.terminal import format_counts
from sinknode.times import format_zoned_time

_MAX_LISTED_ALERT_COUNT = 10


class ProcessSummary:
    """Counts outputs. Times are shown in `zone`."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._start, self._end = math.inf, -math.inf
        self._quality_counts = np.zeros(len(QUALITY_NAMES), np.intp)
        self._nodes_by_period: dict[float, set[str]] = defaultdict(set)
        self._routine_counts = Counter[str]()
        self._alerts: dict[str, IncidentMessage] = {}
        """By id, the first message of each alert at its highest severity."""

    def add_slots(self, slots: Sequence[CleanSlot]) -> None:
        if not slots:
            return
        times = [slot.time for slot in slots]
        self._start, self._end = min(self._start, *times), max(self._end, *times)
        qualities = np.concatenate([slot.quality for slot in slots])
        self._quality_counts += np.bincount(qualities, minlength=len(QUALITY_NAMES))
        # Successive slots with the same rows share their lists.
        for slot in {(id(slot.nodes), slot.period): slot for slot in slots}.values():
            self._nodes_by_period[slot.period].update(slot.nodes)

    def add_message(self, message: IncidentMessage) -> None:
        if message.severity == "info":
            self._routine_counts[message.kind] += message.state == "open"
            return
        previous = self._alerts.get(message.id)
        if previous is None and message.state != "open":
            self._routine_counts[message.kind] -= 1
        if previous is None or get_severity_rank(message) > get_severity_rank(previous):
            self._alerts[message.id] = message

    def format_text(self, drops: Mapping[str, int], bad_line_count: int) -> str:
        periods = {
            f"every {period:g} s": len(nodes) for period, nodes in sorted(self._nodes_by_period.items())
        }
        drop_counts = {f"({cause})": count for cause, count in drops.items()}
        sections = {
            "time": self._format_time_range(),
            "nodes": format_counts(periods),
            "values": format_counts(dict(zip(QUALITY_NAMES, self._quality_counts.tolist(), strict=True))),
            "left out": format_counts(
                drop_counts | {f"bad line{'s' * (bad_line_count > 1)}": bad_line_count}
            ),
            "routine": format_counts(self._routine_counts),
            "alerts": "\n  ".join(
                [format_counts(Counter(alert.kind for alert in self._alerts.values())), *self._list_alerts()]
            ),
        }
        return "\n".join(f"{title + ':':11}{text}" for title, text in sections.items())

    def _format_time_range(self) -> str:
        if self._start > self._end:
            return "none"
        return " to ".join(format_zoned_time(time, self._zone) for time in (self._start, self._end))

    def _list_alerts(self) -> list[str]:
        """Return a line for each of the most severe alerts, in time order."""
        alerts = sorted(self._alerts.values(), key=get_severity_rank, reverse=True)[:_MAX_LISTED_ALERT_COUNT]
        lines = [
            f"{format_zoned_time(alert.start.timestamp(), self._zone)}  {alert.severity:8}  {alert.text}"
            for alert in sorted(alerts, key=lambda alert: alert.start)
        ]
        unlisted_count = len(self._alerts) - len(alerts)
        return lines + [f"and {unlisted_count:,} more; --events and --report have all"] * bool(unlisted_count)
