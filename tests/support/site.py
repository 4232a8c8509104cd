"""A small seeded site, and the outputs of an uninterrupted engine for it."""

import json
import math
import random
from collections import defaultdict

from sinknode.config import Config
from sinknode.engine.core import Engine
from sinknode.outputs.messages import OutputEncoder
from sinknode.records import Reading
from sinknode.times import format_iso_time
from support.bundled_models import load_bundled_models

START = 1_080_000_000.0


def generate_readings(slots, nodes=5, *, period=30.0, start=START, seed=1):
    """In time order, with losses and spikes. One node is silent in slots 100 to 159 of every 200."""
    rng = random.Random(seed)
    for slot in range(slots):
        for node in range(nodes):
            is_silent = 100 <= slot % 200 < 160 and node == slot // 200 % nodes
            if is_silent or (slot > 5 and rng.random() < 0.05):
                continue
            cycle = math.sin(slot / 100)
            temperature = 20 + node / 3 + 2 * cycle + rng.gauss(0, 0.03) + (40 if rng.random() < 0.005 else 0)
            values = {
                "temperature": round(temperature, 2),
                "humidity": round(45 - 5 * cycle + rng.random(), 1),
            }
            yield Reading(round(start + (slot + (node + 1) / (nodes + 2)) * period, 3), f"n{node}", values)


def to_mqtt(reading):
    return f"sensors/{reading.node}", json.dumps({"time": format_iso_time(reading.time)} | reading.values)


def publish_readings(client, readings, *, wait=True):
    readings = list(readings)
    for reading in readings:
        client.publish(*to_mqtt(reading), wait=wait and reading is readings[-1])


def compute_expected_outputs(readings, *, site="default", period=30.0):
    """The payloads on each output topic, in order, under `--clock data`."""
    engine = Engine(Config(clock="data", period=period).build_settings(), load_bundled_models())
    encoder, topics = OutputEncoder(site), defaultdict(list)
    for reading in readings:
        for output in engine.receive(reading):
            for topic, payload in encoder.encode_output(output):
                topics[topic].append(payload)
    return dict(topics)


def get_received_outputs(client):
    """The same shape as `compute_expected_outputs`. Exact repeats are allowed, so they are left out."""
    topics = defaultdict(dict)
    for topic, payload, _ in client.received[:]:
        if topic.startswith("sinknode/") and topic.split("/")[2] in ("clean", "late", "events", "alerts"):
            topics[topic][payload] = None
    return {topic: list(payloads) for topic, payloads in topics.items()}


def has_received_last_outputs(client, expected):
    received = get_received_outputs(client)
    return all(payloads[-1] in received.get(topic, ()) for topic, payloads in expected.items())
