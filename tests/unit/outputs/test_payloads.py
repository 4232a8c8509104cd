import json
import math
from datetime import UTC, datetime
from urllib.parse import unquote

import msgspec
import numpy as np
import pytest

from sinknode.outputs.payloads import (
    encode_clean_payloads,
    encode_late_payload,
    encode_message_payload,
    encode_topic_level,
)
from sinknode.records import CleanSlot, IncidentMessage, LateReading, Quality, Reading

NAN = math.nan


def test_clean_slot_gives_one_payload_per_node():
    slot = CleanSlot(
        time=60.0,
        period=30.0,
        nodes=["a", "a", "b", "b"],
        quantities=["h", "t", "h", "t"],
        value=np.array([-40.5, 20.1, 50.0, NAN]),
        raw=np.array([-40.5, 85.0, 50.0, NAN]),
        margin=np.array([NAN, 0.25, NAN, NAN]),
        quality=np.array([Quality.GOOD, Quality.REPLACED, Quality.SUSPECT, Quality.MISSING], np.uint8),
        fault_probability=np.full(4, NAN),
        is_held=np.array([False, False, True, False]),
    )
    payloads = {node: json.loads(payload) for node, payload in encode_clean_payloads(slot)}
    assert payloads["a"] == {
        "time": "1970-01-01T00:01:00Z",
        "node": "a",
        "values": {"h": -40.5, "t": 20.1},
        "quality": {"h": "good", "t": "replaced"},
        "raw": {"h": -40.5, "t": 85.0},
        "margin": {"t": 0.25},
    }
    assert [payloads["b"][key] for key in ("values", "raw", "held")] == [
        {"h": 50, "t": None},
        {"h": 50},
        ["h"],
    ]


def test_late_payload_has_the_time_of_its_reading():
    assert json.loads(encode_late_payload(LateReading(Reading(61.5, "a", {"t": 20.0, "h": NAN})))) == {
        "time": "1970-01-01T00:01:01.500000Z",
        "node": "a",
        "values": {"t": 20.0, "h": None},
        "quality": {"t": "unchecked", "h": "missing"},
        "raw": {"t": 20.0},
        "margin": {},
    }


def test_message_always_encodes_its_severity_and_defaults_to_warning():
    time = datetime(2026, 1, 1, tzinfo=UTC)
    fields = json.loads(
        encode_message_payload(IncidentMessage("1", "silent", "open", time, time, [], [], 0, ""))
    )
    assert fields.pop("severity") == "warning"
    assert msgspec.convert(fields, IncidentMessage).severity == "warning"


@pytest.mark.parametrize("name", ["barn/north", "#", "a+b", "100%2F", "cold room"])
def test_name_is_encoded_as_one_topic_level(name):
    assert not set(encode_topic_level(name)) & set("/+#")
    assert unquote(encode_topic_level(name)) == name
