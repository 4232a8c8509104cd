"""Builders of engine outputs, for testing the components that consume them."""

import numpy as np

from sinknode.engine.summaries import NodeState
from sinknode.records import CleanSlot, IncidentMessage, Quality
from sinknode.status.schemas import ServiceStatus
from sinknode.times import to_datetime

START = 1_080_000_000.0
NAN = float("nan")


def make_good(value):
    return value, value, NAN, Quality.GOOD


def make_unchecked(value):
    return value, value, NAN, Quality.UNCHECKED


def make_suspect(value):
    return value, value, NAN, Quality.SUSPECT


def make_replaced(value, raw, margin=0.25):
    return value, raw, margin, Quality.REPLACED


def make_rejected(raw):
    return NAN, raw, NAN, Quality.REJECTED


def make_filled(value, margin=0.25):
    return value, NAN, margin, Quality.FILLED


MISSING = NAN, NAN, NAN, Quality.MISSING


def make_slot(number, cells, period=30.0):
    """`cells` is keyed by (node, quantity), or by node for a temperature."""
    rows = sorted(
        (key if isinstance(key, tuple) else (key, "temperature"), cell) for key, cell in cells.items()
    )
    nodes, quantities = (list(names) for names in zip(*(key for key, _ in rows), strict=True))
    value, raw, margin, quality = np.array([cell for _, cell in rows], float).T.copy()
    time = START + number * period
    flags = quality.astype(np.uint8), np.full(len(nodes), np.nan), np.zeros(len(nodes), bool)
    return CleanSlot(time, period, nodes, quantities, value, raw, margin, *flags)


def make_message(kind, state, nodes, *, id="one", start=0, at=1, text=None, severity="warning"):
    times = to_datetime(START + 30 * at), to_datetime(START + 30 * start)
    return IncidentMessage(
        id, kind, state, *times, nodes, ["temperature"], 1.0, text or f"{kind} at {nodes[0]}", severity
    )


def make_node_state(name, *, source="default", is_pending=False, muted_until=None):
    return NodeState(name, source, None if is_pending else 30.0, is_pending, muted_until)


def make_service_status(**changes):
    counts = {"received": 7, "readings": 9, "published": 5, "outbox": 2, "drops": {"bad_json": 3}}
    return ServiceStatus(**{"connected": True, "broker": "mqtt://hub:1883"} | counts | changes)
