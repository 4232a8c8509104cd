import json

import msgspec
import pytest

from sinknode.outputs.messages import OutputEncoder
from sinknode.records import LateReading, Reading
from support.outputs import make_good, make_message, make_slot

ENCODER = OutputEncoder("barn")


@pytest.mark.parametrize(
    ("severity", "levels"),
    [("info", ["events"]), ("warning", ["events", "alerts"]), ("critical", ["events", "alerts"])],
)
def test_alerts_topic_carries_warnings_and_above(severity, levels):
    message = msgspec.structs.replace(make_message("event", "open", ["a"]), severity=severity)
    expected = [(f"sinknode/barn/{level}", msgspec.json.encode(message)) for level in levels]
    assert ENCODER.encode_output(message) == expected


def test_key_is_shared_only_by_redeliveries():
    def get_keys():
        slot = make_slot(0, {"a": make_good(1.0), "b": make_good(1.0)})
        late = [LateReading(Reading(0.0, "a", values)) for values in ({"t": 1.0}, {"t": 2.0}, {"h": 1.0})]
        return [
            json.loads(payload)["key"]
            for clock_step_count in (0, 1)
            for output in (slot, *late)
            for _, payload in ENCODER.encode_output(output, clock_step_count)
        ]

    assert len(set(get_keys())) == 10
    assert get_keys() == get_keys()
