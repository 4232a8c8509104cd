import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinknode.names import MAX_NAME_LENGTH, validate_name
from sinknode.outputs.payloads import encode_topic_level
from sinknode.sources.config import get_preset_names, load_sources
from sinknode.sources.decoder import MAX_TOPIC_LENGTH, Decoder
from sinknode.sources.errors import DecodeError
from sinknode.sources.parsers.record import MAX_FIELD_COUNT, MAX_NESTING_DEPTH, MAX_PAYLOAD_BYTES
from support.source_cases import CASES, START, read_case_sources, read_case_steps, to_comparable

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def try_decode(decoder, topic, payload, retained=False, now=START):
    try:
        return [to_comparable(reading) for reading in decoder.decode(topic, payload, retained, now)]
    except DecodeError as error:
        return error.cause


def decode_json(payload, topic="sensors/a", **options):
    return try_decode(Decoder(load_sources(), **options), topic, json.dumps(payload).encode())


@pytest.mark.parametrize("case", CASES)
def test_decode_case_returns_expected_readings(case):
    decoder = Decoder(load_sources(read_case_sources(case)))
    for step in read_case_steps(case):
        assert try_decode(decoder, step.topic, step.payload, step.retained, step.now) == step.expected, step


def test_every_preset_has_a_case():
    assert set(get_preset_names()) <= set(CASES)


def test_presets_do_not_overlap():
    decoder = Decoder(load_sources(get_preset_names()))
    for preset in get_preset_names():
        step = read_case_steps(preset)[0]
        assert {reading.source for reading in decoder.decode(step.topic, step.payload, False, START)} == {
            preset
        }


def test_filters_exclude_covered_filters():
    assert Decoder(load_sources(["shelly_gen1", "default"])).filters == [
        "shellies/+/#",
        "sensors/+",
        "sensors/+/+",
    ]
    assert Decoder(load_sources(read_case_sources("own-mapping"))).filters == ["#"]


def build_nested(depth):
    return {"a": build_nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("build", "limit", "cause"),
    [
        (
            lambda size: {"v": 1, "pad": "x" * (size - len('{"v": 1, "pad": ""}'))},
            MAX_PAYLOAD_BYTES,
            "too_large",
        ),
        (build_nested, MAX_NESTING_DEPTH, "too_deep"),
        (lambda count: {f"v{number}": 1 for number in range(count)}, MAX_FIELD_COUNT, "too_large"),
        (lambda length: {"x" * length: 1}, MAX_NAME_LENGTH, "bad_name"),
    ],
)
def test_decode_accepts_limit_and_rejects_one_more(build, limit, cause):
    assert isinstance(decode_json(build(limit)), list)
    assert decode_json(build(limit + 1)) == cause


def test_long_topics_and_node_names_are_rejected():
    assert decode_json({"v": 1}, "sensors/" + "n" * (MAX_NAME_LENGTH + 1)) == "bad_name"
    assert decode_json({"v": 1}, "sensors/" + "n" * MAX_TOPIC_LENGTH) == "too_large"


@pytest.mark.parametrize("topic", ["sensors/a", "senml/a"])
def test_deeply_nested_payload_is_rejected(topic):
    assert try_decode(Decoder(load_sources(["default", "senml"])), topic, b"[" * 200_000) == "too_deep"


@pytest.mark.parametrize("node", ["007", "1e3", "nan", "=A1", "<script>", "Küche", "a b"])
def test_names_stay_text(node):
    assert decode_json({node: 1}, f"sensors/{node}") == [(START, node, {node: 1})]


@pytest.mark.parametrize("node", ["barn/north", "a+b#", "50%", "%2F"])
def test_percent_encoded_node_is_decoded(node):
    assert decode_json({"v": 1}, f"sensors/{encode_topic_level(node)}") == [(START, node, {"v": 1})]


def test_invalid_field_or_time_is_reported_and_other_values_kept():
    errors = []
    readings = decode_json({"time": 12, "a\nb": 1, "v": 2}, on_error=errors.append)
    assert readings == [(START, "a", {"v": 2})]
    assert {error.cause for error in errors} == {"bad_name", "bad_time"}


def test_replay_accepts_old_times_and_rejects_unparsable_ones():
    assert decode_json({"time": "2004-03-04T00:00:26", "v": 1}, replay=True) == [(1078358426, "a", {"v": 1})]
    assert decode_json({"time": "soon", "v": 1}, replay=True) == "bad_time"


def test_error_names_topic_and_cause():
    step = read_case_steps("chirpstack")[1]
    with pytest.raises(DecodeError, match=r"device/0102030405060708.*no 'object'.*codec"):
        Decoder(load_sources("chirpstack")).decode(step.topic, step.payload, False, START)


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_values_are_bit_exact(value):
    assert decode_json({"v": value, "text": repr(value)})[0][2] == {"v": value, "text": value}
    assert decode_json(value, "sensors/a/v")[0][2] == {"v": value}


EXAMPLES = [step for preset in get_preset_names() for step in read_case_steps(preset) if step.payload]
ALL_PRESETS_DECODER = Decoder(load_sources(get_preset_names()))
KEYS = [
    "time",
    "params",
    "ts",
    "src",
    "model",
    "object",
    "value",
    "bn",
    "bt",
    "bv",
    "n",
    "t",
    "v",
    "vb",
    "s",
    "bver",
]
TEXT = st.text(st.characters(exclude_categories=()), max_size=8)
DOCUMENTS = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.just(10**400)
    | TEXT
    | st.datetimes().map(str),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS) | TEXT, inner, max_size=4)
    ),
    max_leaves=10,
)


def assert_valid_result(topic, payload):
    try:
        readings = ALL_PRESETS_DECODER.decode(topic, payload, False, START)
    except DecodeError as error:
        readings, reason = [], str(error)
        assert reason.isprintable()
        assert len(reason) < 500
    for reading in readings:
        assert abs(reading.time - START) <= 366 * 86400
        assert all(validate_name(name) == name for name in [reading.node, *reading.values])
        assert all(type(value) is float and not math.isinf(value) for value in reading.values.values())


@seeded
@given(st.sampled_from(EXAMPLES).map(lambda step: step.topic) | st.text(), st.binary())
def test_arbitrary_bytes_give_valid_result(topic, payload):
    assert_valid_result(topic, payload)


@seeded
@given(DOCUMENTS)
def test_arbitrary_json_gives_valid_result(document):
    for topic in {step.topic for step in EXAMPLES}:
        assert_valid_result(topic, json.dumps(document).encode())
        assert_valid_result(topic, json.dumps([document]).encode())


@seeded
@given(st.sampled_from(EXAMPLES), st.integers(0, 300), st.integers(0, 4), st.binary(max_size=4))
def test_corrupted_message_gives_valid_result(step, offset, length, patch):
    offset %= len(step.payload)
    assert_valid_result(step.topic, step.payload[:offset] + patch + step.payload[offset + length :])


def test_used_arrival_time_covers_relative_times():
    decoder = Decoder(load_sources("senml"))
    for time, expected in (-30, True), (START, False), (0, True):
        decoder.decode("senml/a", json.dumps([{"n": "a", "t": time, "v": 1}]).encode(), False, START)
        assert decoder.used_arrival_time is expected
