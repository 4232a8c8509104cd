"""Every value is returned or counted, and distinct sensors never share a series."""

import json
import tracemalloc
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinknode.sources.config import load_sources
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError
from sinknode.storage.database import Store
from sinknode.storage.scope_store import ScopeStore
from support.source_cases import START

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)

SOURCES = load_sources(
    {
        "zigbee2mqtt": {"rename": {"humidity": "temperature"}, "ignore_nodes": ["lab"]},
        "tasmota": {},
        "senml": {"ignore": ["linkquality"]},
        "influx": {"only": ["temperature", "a"]},
    }
)
NODES = st.sampled_from(["a", "b", "lab", "x" * 200])
NAMES = st.sampled_from(["temperature", "humidity", "linkquality", "a", "a.a", "ZbReceived.a", "n" * 200])
FIELDS = st.lists(NAMES, min_size=1, max_size=4, unique=True)


def encode_message(source, node, records):
    if source == "senml":
        pack = [{"n": name, "v": value} for record in records for name, value in record.items()]
        return f"senml/{node}", json.dumps(pack)
    if source == "influx":
        fields = (",".join(f"{name}={value}" for name, value in record.items()) for record in records)
        return "influx/lp", "\n".join(f"m,node={node},row={row} {text}" for row, text in enumerate(fields))
    nested = [record | ({"a": {"a": record["a"]}} if "a" in record else {}) for record in records]
    return f"tele/{node}/SENSOR" if source == "tasmota" else f"zigbee2mqtt/{node}", json.dumps(nested)


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(SOURCES)), NODES, st.lists(FIELDS, min_size=1, max_size=3), st.booleans()
        )
    )
)
def test_every_value_is_returned_or_counted(messages):
    errors, sent, returned = [], Counter(), Counter()
    decoder = Decoder(SOURCES, on_error=errors.append)
    for source, node, name_lists, retained in messages:
        records = [{name: len(name) + 0.5 for name in names} for names in name_lists]
        sent.update(value for record in records for value in record.values())
        topic, payload = encode_message(source, node, records)
        try:
            for reading in decoder.decode(topic, payload.encode(), retained, START):
                returned.update(reading.values.values())
        except DecodeError as error:
            errors.append(error)
    assert returned <= sent
    assert (
        returned.total() + sum(error.count for error in errors) + decoder.skip_counts.total() == sent.total()
    )


def test_unlisted_quantity_is_reported_once_and_always_counted():
    errors = []
    decoder = Decoder(load_sources("zigbee2mqtt"), on_error=errors.append)
    for second in range(3):
        decoder.decode(
            "zigbee2mqtt/a", b'{"temperature": 1, "radon": 2, "linkquality": 3}', False, 10 * second
        )
    assert [str(error) for error in errors] == [
        "'zigbee2mqtt/a': not among the source's `only` or `include`: 'radon'"
    ]
    assert decoder.skip_counts == {"not_listed": 2, "ignored": 3}


def test_include_overrides_the_lists_of_a_preset():
    decoder = Decoder(load_sources({"zigbee2mqtt": {"include": ["radon", "linkquality"]}}))
    [reading] = decoder.decode("zigbee2mqtt/a", b'{"temperature": 1, "radon": 2, "linkquality": 3}', False, 0)
    assert reading.values == {"temperature": 1, "radon": 2, "linkquality": 3}


def test_ignored_tag_does_not_split_a_series():
    decoder = Decoder(load_sources({"influx": {"ignore_tags": ["firmware"]}}))
    readings = decoder.decode("influx/lp", b"m,node=a,firmware=1 t=1\nm,node=a,firmware=2 t=2", False, 0)
    assert [reading.node for reading in readings] == ["a", "a"]


PARTS = st.sampled_from(["a", "b", "default", "a/b"])
SENSORS = st.tuples(PARTS, PARTS, st.dictionaries(st.sampled_from(["node", "room", "topic", "tag"]), PARTS))


@seeded
@given(st.lists(SENSORS, min_size=2, max_size=8))
def test_distinct_series_keys_get_distinct_stable_nodes(sensors):
    decoder, nodes = Decoder(load_sources("influx")), {}
    for topic, measurement, tags in sensors * 2:
        key = ",".join([measurement, *(f"{name}={value}" for name, value in sorted(tags.items()))])
        [reading] = decoder.decode(f"influx/{topic}", f"{key} t=1".encode(), False, START)
        assert nodes.setdefault((topic, key), reading.node) == reading.node
    assert len(set(nodes.values())) == len(nodes)


def test_series_keeps_its_owner_across_restarts(tmp_path):
    nodes = []
    for types in ["indoor"], ["outdoor", "attic"], ["attic", "outdoor", "indoor"]:
        with closing(Store(tmp_path)) as store:
            store.migrate()
            scope_store = ScopeStore()
            scope_store.load_entries(store.db)
            decoder = Decoder(load_sources("thin_edge"), scopes=scope_store.registry)
            for name in types:
                nodes += [
                    r.node for r in decoder.decode(f"te/device/a///m/{name}", b'{"t": 1}', False, START)
                ]
                scope_store.write_outputs(store.db, [])
    assert nodes == ["a", "a/outdoor", "a/attic", "a/attic", "a/outdoor", "a"]


@pytest.mark.parametrize(
    ("topic", "payload"),
    [("influx/a", b"x\n" * 20_000), ("zigbee2mqtt/a", b"[%s1]" % (b"1," * 19_999))],
    ids=["influx", "json"],
)
def test_invalid_records_are_counted_in_bounded_memory(topic, payload):
    decoder = Decoder(SOURCES)
    tracemalloc.start()
    with pytest.raises(DecodeError) as raised:
        decoder.decode(topic, payload, False, START)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (raised.value.cause, raised.value.count) == ("malformed", 20_000)
    assert peak_bytes < 20 * len(payload)
