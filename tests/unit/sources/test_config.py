import re
import tomllib
from pathlib import Path

import pytest

from sinknode.errors import InputError
from sinknode.sources.config import SourceConfig, build_source_settings, get_preset_names, load_sources

SOURCES_PAGE = (Path(__file__).parents[3] / "docs" / "sources.md").read_text()


def load_toml(text):
    return load_sources(tomllib.loads(text)["sources"])


def test_table_extends_exclusions_and_overrides_other_keys():
    preset = load_sources("zigbee2mqtt")["zigbee2mqtt"]
    barn = load_toml(
        """
        [sources.barn]
        preset = "zigbee2mqtt"
        topics = "barn/{node}"
        ignore = ["battery"]
        units = { temperature = "°F" }
        """
    )["barn"]
    assert barn.topics == ("barn/{node}",)
    assert barn.ignore == (*preset.ignore, "battery")
    assert barn.units == preset.units | {"temperature": "°F"}


def test_settings_are_per_source():
    sources = load_toml(
        """
        [sources.tasmota]
        period = "5m"
        ranges = { "DS18B20.Temperature" = [-55, 84] }
        [sources.zigbee2mqtt]
        heartbeat = "2h"
        """
    )
    tasmota, tasmota_zigbee, zigbee = build_source_settings(sources).values()
    assert (tasmota.period, tasmota.on_change, tasmota.ranges) == (
        300,
        False,
        {"DS18B20.Temperature": (-55, 84)},
    )
    assert (tasmota_zigbee.on_change, tasmota_zigbee.heartbeat) == (True, 25 * 3600)
    assert (zigbee.period, zigbee.on_change, zigbee.heartbeat) == (None, True, 7200)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sources = ["tasmotta"]', "did you mean 'tasmota'"),
        ("[sources.tasmotta]", "did you mean 'tasmota'"),
        ("sources = []", "expected a list of preset names"),
        ('[[sources]]\npreset = "tasmota"', r"\[sources.NAME\] tables"),
        ('[sources.tasmota]\nperoid = "5m"', "sources.tasmota: unknown key 'peroid'; did you mean 'period'"),
        ('[sources.tasmota]\nperiod = "often"', "period: 'often' is not a duration"),
        ('[sources.tasmota]\non_change = "yes"', "Expected `bool`.*on_change"),
        ('[sources.tasmota]\ntimezone = "Mars/Olympus"', "timezone: .* is not a time zone"),
        ("[sources.tasmota]\nranges = { t = [5, 1] }", "ranges.t"),
        ('[sources.tasmota]\naliases = { a = "" }', "aliases: the name is empty"),
        ('[sources.a]\ntopics = "a/#/{node}"', "not a topic pattern"),
        ('[sources.a]\ntopics = "a/dev-{node}"', "not a topic pattern"),
        ('[sources.a]\ntopics = "a/+"', "has no {node}"),
        ('[sources.tasmota]\nkinds = { t = "smooth" }', "kinds.t: .*inertial.*'smooth'"),
    ],
)
def test_invalid_config_error_names_key(text, message):
    with pytest.raises(InputError, match=message):
        load_toml(text)


def test_docs_cover_every_key_and_preset():
    assert [
        name
        for name in (*SourceConfig.__struct_fields__, *get_preset_names())
        if f"`{name}`" not in SOURCES_PAGE
    ] == []


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", SOURCES_PAGE, re.DOTALL))
def test_docs_example_loads(example):
    assert load_toml(example)


def test_kinds_and_units_of_a_table_override_the_preset():
    text = '[sources.zigbee2mqtt]\nkinds = { "flow*" = "switching" }\nunits = { "*temperature" = "°F" }'
    settings = build_source_settings(load_toml(text))["zigbee2mqtt"]
    assert (settings.get_kind("flow_1"), settings.get_kind("level")) == ("switching", None)
    assert (settings.get_unit("local_temperature"), settings.get_unit("power")) == ("°F", "W")
