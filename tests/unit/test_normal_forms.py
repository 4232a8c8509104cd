"""Names that differ only in Unicode normal form."""

import json
from unicodedata import normalize

import pytest

from sinknode.api.engine_setup import EngineSetup
from sinknode.incidents.rules import SeriesRule
from sinknode.records import Reading
from sinknode.sources.config import build_source_settings, load_sources
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError
from sinknode.traces.locations import read_locations
from sinknode.traces.reader import TraceFormat, open_trace_files, read_trace
from support.engine import create_engine, get_rows, get_time, make_readings, run_engine
from support.traces import collect_series

NFC_NAME, NFD_NAME = (normalize(form, "kühl") for form in ("NFC", "NFD"))

each_form_pair = pytest.mark.parametrize(
    ("written", "published"),
    [(NFC_NAME, NFD_NAME), (NFD_NAME, NFC_NAME), (NFD_NAME, NFD_NAME)],
    ids=["NFC-NFD", "NFD-NFC", "NFD-NFD"],
)


def decode_series(table, node, quantity):
    decoder = Decoder(load_sources({"default": table}))
    readings = decoder.decode(f"sensors/{node}", json.dumps({quantity: 1}).encode(), False, 0)
    return [(reading.node, *reading.values) for reading in readings]


@each_form_pair
def test_source_config_matches_either_form(written, published):
    table = {"aliases": {f"{written}*": "fridge"}, "rename": {written: "t"}, "only": [written]}
    assert decode_series(table, published, published) == [("fridge", "t")]
    assert decode_series({"ignore_nodes": [written]}, published, "t") == []


@each_form_pair
def test_source_settings_match_either_form(written, published):
    table = {
        "ranges": {written: [0, 9]},
        "units": {written: "K"},
        "kinds": {f"{written}*": "switching"},
        "passthrough": [written],
    }
    settings = build_source_settings(load_sources({"default": table}))["default"]
    assert settings.get_range(published) == (0, 9)
    assert (settings.get_unit(published), settings.get_kind(published)) == ("K", "switching")
    assert settings.is_passthrough(published)


def test_decoder_keeps_the_published_form_that_stored_state_has():
    assert decode_series({}, NFD_NAME, NFD_NAME) == [(NFD_NAME, NFD_NAME)]


def test_topic_filter_keeps_its_bytes():
    table = {"topics": [f"{NFD_NAME}/{{node}}"]}
    decoder = Decoder(load_sources({"barn": table}))
    assert decoder.filters == [f"{NFD_NAME}/+"]
    assert len(decoder.decode(f"{NFD_NAME}/a", b'{"t": 1}', False, 0)) == 1
    with pytest.raises(DecodeError, match="no source has a pattern"):
        decoder.decode(f"{NFC_NAME}/a", b'{"t": 1}', False, 0)


@each_form_pair
@pytest.mark.parametrize("slot_count", [1, 5], ids=["pending", "admitted"])
def test_node_command_matches_either_form(written, published, slot_count):
    engine = create_engine(clock="wall")
    engine.receive_all([Reading(get_time(slot), published, {"t": 1.0}) for slot in range(slot_count)])
    assert len(engine.describe_nodes()) == 1
    engine.forget_node(written)
    assert engine.describe_nodes() == []


def test_trace_names_become_nfc(tmp_path):
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    for index, name in enumerate((NFD_NAME, NFC_NAME)):
        paths[index].write_text(f"time,node,{name},{name}2\n2026-03-14T00:0{index}:00Z,{name},{index},7\n")
    trace_format = TraceFormat(ignore=[f"{NFC_NAME}2"])
    trace = read_trace(open_trace_files(paths, trace_format), trace_format)
    assert collect_series(trace) == {(NFC_NAME, NFC_NAME): [0, 1]}


def test_location_names_become_nfc(tmp_path):
    path = tmp_path / "locations.csv"
    path.write_text(f"node,x,y\n{NFD_NAME},1,2\n")
    assert read_locations(path) == {NFC_NAME: (1, 2)}
    assert EngineSetup(None, None, None, {NFD_NAME: (1, 2)}, None).settings.locations == {NFC_NAME: (1, 2)}


@each_form_pair
def test_rule_matches_either_form(written, published):
    assert SeriesRule(node=written, quantity=f"{written}*").matches_series(published, published)
    assert SeriesRule(node=f"{written}[1]").matches_series(f"{published}[1]", "t")


def test_location_applies_to_node_published_in_nfd():
    def get_margins(name, locations):
        readings = [
            Reading(reading.time, name if reading.node == "z" else reading.node, reading.values)
            for reading in make_readings("abz", range(60))
            if reading.node != "z" or reading.time < get_time(50)
        ]
        return [row.margin for row in get_rows(run_engine(readings, locations=locations), name)]

    locations = {"a": (0, 0), "b": (9, 0)}
    expected = get_margins(NFC_NAME, locations | {NFC_NAME: (1, 0)})
    assert (
        get_margins(NFD_NAME, locations | {NFC_NAME: (1, 0)}) == expected != get_margins(NFC_NAME, locations)
    )
