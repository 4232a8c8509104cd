import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinknode.discovery.device_summary import summarize_devices
from sinknode.discovery.source_inference import CapturedMessage, infer_sources
from sinknode.sources.config import get_preset_names, load_sources
from support.source_cases import START, read_case_steps


def capture_messages(*messages):
    return [
        CapturedMessage(
            topic,
            (payload if isinstance(payload, str) else json.dumps(payload)).encode(),
            False,
            START + 30 * n,
        )
        for n, (topic, payload) in enumerate(messages)
    ]


def find_series(messages):
    devices = summarize_devices(load_sources(infer_sources(messages)), messages).devices
    return {node: sorted(device.times) for (_, node), device in devices.items()}


@pytest.mark.parametrize("preset", [name for name in get_preset_names() if name != "default"])
def test_preset_is_inferred_without_extra_sources(preset):
    messages = [
        CapturedMessage(step.topic, step.payload, step.retained, step.now) for step in read_case_steps(preset)
    ]
    assert infer_sources(messages) == {preset: {}}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([("farm/a/data", {"t": 1}), ("farm/b/data", {"t": 2, "ts": START})], {"a": ["t"], "b": ["t"]}),
        (
            [("home/hall/temp", "20"), ("home/loft/hum", "40"), ("home/loft/lamp/set", "ON")],
            {"hall": ["temp"], "loft": ["hum"]},
        ),
        ([("hall/temp", "20"), ("loft/temp/state", "9")], {"hall": ["temp"], "loft": ["temp"]}),
        ([("all", {"device": "a", "t": 1}), ("all", {"device": "b", "t": 1})], {"a": ["t"], "b": ["t"]}),
        ([("sensors/lp", "air,node=a t=1"), ("sensors/b", {"t": 1})], {"a": ["t"], "b": ["t"]}),
        ([("up/gw", [{"bn": "a:", "n": "t", "v": 1}])], {"a": ["t"]}),
        (
            [
                ("z2m/barn/north", {"temperature": 7, "linkquality": 9}),
                ("z2m/bridge/info", {"pid": 5}),
                ("z2m/bulb/set", {"brightness": 5}),
            ],
            {"barn/north": ["temperature"]},
        ),
    ],
)
def test_custom_layout_gets_working_source(messages, expected):
    assert find_series(capture_messages(*messages)) == expected


def test_interval_ignores_retained_messages():
    messages = [
        CapturedMessage("sensors/a/t", b"1", True, START - 1),
        *capture_messages(*[("sensors/a/t", "1")] * 2),
    ]
    assert summarize_devices(load_sources(), messages).devices["default", "a"].get_median_interval() == 30


LEVELS = st.sampled_from(
    ["a", "b", "", " ", "sensors", "state", "{node}", "tasmota", '"', "é", "\n", "x" * 200]
)
PAYLOADS = st.sampled_from(
    ["1", {"v": 1}, {"node": "n", "v": 1}, {"linkquality": 1}, [{"n": "a", "v": 1}], "m v=1", [], "x"]
)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.tuples(st.lists(LEVELS, min_size=1, max_size=3).map("/".join), PAYLOADS), max_size=4))
def test_inferred_sources_are_always_valid(messages):
    if tables := infer_sources(capture_messages(*messages)):
        assert list(load_sources(tables)) == list(tables)
