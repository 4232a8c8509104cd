"""The input behind tests/data/stores/format-N-populated.db.gz, which fills every stored structure."""

import math
import random

from sinknode.config import Config
from sinknode.records import Reading

START, PERIOD = 1_080_000_000.0, 30.0
CONFIG = Config(clock="data", period=PERIOD, lag=4)
NODE_COUNT, STORED_SLOT_COUNT = 10, 620
SILENT_NODE, FAULTY_NODE, MUTED_NODE, SPIKE_NODE = "n0", "n1", "n2", "n3"
EVENT_NODES = ("n8", "n9")
PENDING_NODE = "pending"
MUTE_SLOT = 550
SPIKE_SLOT = STORED_SLOT_COUNT - 5
"""Scored before the snapshot and final only after it."""


def generate_slot_readings(slot):
    """Return one slot's readings. The silence, the fault and the event end with the stored slots."""
    rng, is_stored, readings = random.Random(slot), slot < STORED_SLOT_COUNT, []
    for index in range(NODE_COUNT):
        node, value = f"n{index}", 20 + index / 3 + 2 * math.sin(slot / 100) + rng.gauss(0, 0.03)
        if is_stored and node == SILENT_NODE and slot >= 560:
            continue
        if is_stored and node in EVENT_NODES and slot >= 600:
            value += 3 * (1 - math.exp((599 - slot) / 4))
        if (is_stored and node == FAULTY_NODE and slot >= 580) or (node, slot) == (SPIKE_NODE, SPIKE_SLOT):
            value = 999.0
        readings.append(Reading(START + slot * PERIOD + index + 1, node, {"temperature": round(value, 2)}))
    if slot >= STORED_SLOT_COUNT - 1:
        readings.append(Reading(START + slot * PERIOD + 20, PENDING_NODE, {"level": float(slot)}))
    return readings


UNDATED_READING = Reading(START + (STORED_SLOT_COUNT - 1) * PERIOD + 21, "n4", {"battery": 87.0})
"""Part of a backlog that had not ended."""
UNDATED_DELIVERY_ID = 4711
EARLY_READING = Reading(START + 9000 * PERIOD, "n5", {"temperature": 21.5})
"""Dated so far ahead that the data clock holds it back."""
