"""Generates readings, feeds them to an engine, and converts its outputs to plain rows."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from sinknode.engine.core import Engine
from sinknode.engine.settings import Settings, SourceSettings
from sinknode.records import QUALITY_NAMES, CleanSlot, IncidentMessage, LateReading, Reading
from support.bundled_models import load_bundled_models

T0 = 1_800_000_000.0  # a multiple of every period used here
PERIOD = 30.0


class Row(NamedTuple):
    time: float
    node: str
    quantity: str
    value: float | None
    raw: float | None
    margin: float | None
    quality: str

    @property
    def slot(self):
        return round((self.time - T0) / PERIOD)


def get_time(slot, second=1.0):
    return T0 + slot * PERIOD + second


def create_settings(source=None, **options):
    sources = {"default": SourceSettings(**source)} if source else {}
    return Settings(**{"period": PERIOD, "sources": sources} | options)


def create_engine(source=None, **options):
    return Engine(create_settings(source, **options), load_bundled_models())


def compute_temperature(node, slot):
    """Return a slowly varying temperature that depends only on `node` and `slot`."""
    noise = np.random.default_rng([abs(slot), *node.encode()]).normal(0, 0.02)
    return round(20 + sum(node.encode()) % 7 * 0.3 + math.sin(slot / 200) + noise, 3)


def make_readings(nodes, slots):
    return [
        Reading(get_time(slot), node, {"t": compute_temperature(node, slot)})
        for slot in slots
        for node in nodes
    ]


def merge_readings(*lists):
    return sorted((reading for item in lists for reading in item), key=lambda reading: reading.time)


def feed_readings(engine, readings):
    return engine.receive_all(readings)


def run_engine(readings, source=None, **options):
    engine = create_engine(source, **options)
    return feed_readings(engine, readings) + engine.finish()


def tick_until(engine, now):
    """Tick as the gateway does: at each deadline."""
    outputs = []
    while (deadline := engine.get_next_deadline()) is not None and deadline <= now:
        outputs += engine.tick(deadline)
    return outputs


def feed_live(engine, readings, arrival=lambda reading: reading.time):
    return [
        output
        for reading in readings
        for output in tick_until(engine, arrival(reading)) + engine.receive(reading)
    ]


def get_rows(outputs, node=None):
    def to_optional_numbers(column):
        return [None if math.isnan(number) else number for number in column.tolist()]

    return [
        Row(slot.time, *cells, QUALITY_NAMES[quality])
        for slot in outputs
        if isinstance(slot, CleanSlot)
        for quality, *cells in zip(
            slot.quality,
            slot.nodes,
            slot.quantities,
            *map(to_optional_numbers, (slot.value, slot.raw, slot.margin)),
            strict=True,
        )
        if node in (None, cells[0])
    ]


def get_messages(outputs, kind=None):
    return [item for item in outputs if isinstance(item, IncidentMessage) and kind in (None, item.kind)]


def get_late_readings(outputs):
    return [item.reading for item in outputs if isinstance(item, LateReading)]


def make_comparable(outputs):
    """Return every field of each output, encoded so that NaN equals NaN."""
    return [msgspec.json.encode(output, enc_hook=np.ndarray.tolist) for output in outputs]


def get_node_counts(engine):
    return {group.period: group.node_count for group in engine.get_group_summaries()}
