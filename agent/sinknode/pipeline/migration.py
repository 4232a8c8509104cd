"""Converts the pipeline state of state directory format 1. Its series indices and incident ids stay."""

import math
from typing import Any

import msgspec
import numpy as np

from sinknode.incidents.cause import CauseEstimator
from sinknode.incidents.context import SeriesInfo
from sinknode.incidents.event_grouping import EventIncident
from sinknode.incidents.excursion import Excursion
from sinknode.incidents.faults import FaultIncident, SeriesFault
from sinknode.incidents.monitor import MonitorState, OpenIncidents
from sinknode.pipeline.core import PipelineState
from sinknode.pipeline.signal_kind import infer_signal_kind
from sinknode.records import IncidentMessage


class _Format1Series(msgspec.Struct, array_like=True):
    node: str
    quantity: str
    block: int
    column: int


class _Format1CauseEstimator(CauseEstimator, kw_only=True):
    index: int = msgspec.field(name="series")


class _Format1Incident(msgspec.Struct, kw_only=True):
    start: float
    indices: list[int] = msgspec.field(name="series")
    nodes: list[str]
    quantities: list[str]
    last_message: IncidentMessage = msgspec.field(name="told")
    cause_estimator: _Format1CauseEstimator | None = msgspec.field(name="diagnosis")


class Format1PipelineState(msgspec.Struct):
    series: list[_Format1Series | None] = msgspec.field(name="seats")
    arrays: dict[str, dict[str, np.ndarray]] = msgspec.field(name="memory")
    events: list[_Format1Incident]
    faults: list[_Format1Incident]

    def get_statistic(self, group: str, name: str, index: int) -> np.ndarray:
        series = self.series[index]
        assert series is not None
        return np.asarray(self.arrays[group][name][..., series.block, series.column])


def migrate_format_1(state: Format1PipelineState) -> PipelineState:
    """Return a state whose pipeline needs a warm-up, as format 1 has no history that format 2 can use."""
    incidents = OpenIncidents(
        events=[_migrate_event(state, event) for event in state.events],
        faults=[_migrate_fault(fault) for fault in state.faults],
        series_faults={
            index: _migrate_series_fault(state, fault, index)
            for fault in state.faults
            for index in fault.indices
        },
    )
    all_series = [
        SeriesInfo(series.node, series.quantity, kind=infer_signal_kind(series.quantity)) if series else None
        for series in state.series
    ]
    return PipelineState(MonitorState(series=all_series, incidents=incidents))


def _migrate_event(state: Format1PipelineState, event: _Format1Incident) -> EventIncident:
    excursions = []
    for index in event.indices:
        value = float(state.get_statistic("habits", "guide", index))
        baseline = float(state.get_statistic("habits", "trends", index)[-1])  # the mean of about 300 slots
        excursions.append(
            Excursion(
                index=index,
                start=event.start,
                end=event.last_message.time.timestamp(),
                direction=1 if value >= baseline else -1,
                baseline=baseline,
                value=value,
                peak=value,
                scale=float(state.get_statistic("habits", "spread", index)) or 1.0,
                normal_low=math.nan,
                normal_high=math.nan,
            )
        )
    return EventIncident(kind="event", excursions=excursions, **_get_common_fields(event))


def _migrate_fault(fault: _Format1Incident) -> FaultIncident:
    estimator = fault.cause_estimator
    assert estimator is not None
    return FaultIncident(
        kind="fault",
        indices=sorted(fault.indices, key=lambda index: index != estimator.index),
        cause_estimator=CauseEstimator(*msgspec.structs.astuple(estimator)[:-1]),
        **_get_common_fields(fault),
    )


def _migrate_series_fault(state: Format1PipelineState, fault: _Format1Incident, index: int) -> SeriesFault:
    baseline = float(state.get_statistic("habits", "guide", index))
    readings = state.get_statistic("evidence", "recent", index)
    peak = max(
        readings[~np.isnan(readings)].tolist(), key=lambda value: abs(value - baseline), default=baseline
    )
    end = fault.last_message.time.timestamp()
    return SeriesFault(start=fault.start, end=end, baseline=baseline, value=peak, peak=peak, faulty_count=1)


def _get_common_fields(incident: _Format1Incident) -> dict[str, Any]:
    names = ("start", "nodes", "quantities", "last_message")
    return {name: getattr(incident, name) for name in names} | {"severity": incident.last_message.severity}
