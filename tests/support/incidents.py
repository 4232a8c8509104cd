"""Runs the incident logic on given model outputs, so that its tests do not depend on trained weights."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sinknode.incidents.context import SeriesInfo, SlotEvidence
from sinknode.incidents.monitor import IncidentMonitor
from sinknode.incidents.rules import AlertRules
from sinknode.pipeline.signal_kind import infer_signal_kind
from support.bundled_models import load_bundled_models

START_TIME = 1_799_971_200  # 2027-01-15T00:00:00Z


def create_monitor(series, period=60, rules=None):
    """`series` holds (node, quantity) or (node, quantity, unit)."""
    monitor = IncidentMonitor(load_bundled_models(), period, rules or AlertRules())
    for index, (node, quantity, *units) in enumerate(series):
        unit = next(iter(units), None)
        monitor.set_series(index, SeriesInfo(node, quantity, unit, infer_signal_kind(quantity, unit)))
    return monitor


def build_evidence(values, lookahead=0, **overrides):
    """Return the evidence of a model that accepts all of `values` (slots, series) and finds no onset."""
    values = np.asarray(values, float).reshape(len(values), -1)
    padded = np.pad(values, ((0, lookahead), (0, 0)), constant_values=np.nan)
    no_flags = np.zeros(values.shape, bool)
    evidence = SlotEvidence(
        raw=values,
        lookahead_values=sliding_window_view(padded, 1 + lookahead, axis=0).swapaxes(1, 2)[:, 1:],
        extremes=np.empty((len(values), 0, values.shape[1])),
        is_held=no_flags,
        is_faulty=no_flags,
        is_suspect=no_flags,
        is_checked=~no_flags,
        expected=np.broadcast_to(values[0], values.shape),
        step_scale=np.full(values.shape, 0.1),
        onset_probability=np.zeros(values.shape),
        event_probability=np.zeros(values.shape),
    )
    return evidence._replace(**{name: np.reshape(array, values.shape) for name, array in overrides.items()})


def run_monitor(monitor, evidence, start=0, stop=None, neighbors=()):
    """Return the messages of the slots from `start` to `stop`. Slot 0 is at START_TIME."""
    first_slot = round(START_TIME / monitor.context.period) + start
    by_slot = monitor.process_slots(
        first_slot,
        evidence.slice_slots(start, stop),
        lambda index: [other for other in neighbors if other != index and index in neighbors],
    )
    return [message for messages in by_slot for message in messages]


def select_alerts(messages):
    """Return the first message of each incident whose severity is above `info`."""
    alerts = {}
    for message in messages:
        if message.severity != "info":
            alerts.setdefault(message.id, message)
    return list(alerts.values())


def get_minute(time):
    return (time.timestamp() - START_TIME) / 60
