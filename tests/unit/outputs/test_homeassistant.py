import json
import re
from dataclasses import replace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinknode.engine.settings import Settings
from sinknode.outputs.homeassistant import HomeAssistantDiscovery
from sinknode.records import Quality
from sinknode.sources.config import build_source_settings, get_preset_names, load_sources
from support.outputs import (
    MISSING,
    NAN,
    make_filled,
    make_good,
    make_message,
    make_rejected,
    make_replaced,
    make_slot,
)

jinja2 = pytest.importorskip("jinja2")

SETTINGS = Settings(sources=build_source_settings(load_sources(get_preset_names())))
STATUS = "sinknode/barn/status"


class FakeHomeAssistant:
    """A broker's retained messages, read by the rules of Home Assistant's MQTT discovery."""

    def __init__(self):
        self.discovery = HomeAssistantDiscovery("sinknode/barn", SETTINGS)
        self.retained = {STATUS: b"online"}
        self.events = []

    def receive(self, messages):
        for topic, payload, retain in messages:
            if not retain:
                self.events.append((topic, json.loads(payload)))
            elif payload:
                self.retained[topic] = payload
            else:
                self.retained.pop(topic, None)
        return messages

    def observe_outputs(self, *outputs):
        return [sent for output in outputs for sent in self.receive(self.discovery.build_messages(output))]

    def get_entities(self):
        configs = [json.loads(item) for topic, item in self.retained.items() if topic.endswith("/config")]
        return {
            (config["device"]["name"].removesuffix(" (clean)"), entity["name"]): entity
            for config in configs
            for entity in config["components"].values()
        }

    def get_state(self, *key):
        entity = self.get_entities()[key]
        checks = [
            self._render_payload(item["topic"], item.get("value_template")) for item in entity["availability"]
        ]
        assert len(checks) == 1 or entity["availability_mode"] == "all"
        if set(checks) != {"online"}:
            return "unavailable"
        attributes = self._render_payload(entity["json_attributes_topic"], entity["json_attributes_template"])
        return self._render_payload(entity["state_topic"], entity["value_template"]), json.loads(attributes)

    def _render_payload(self, topic, template):
        payload = self.retained[topic].decode()
        if template is None:
            return payload
        return jinja2.Template(template, undefined=jinja2.StrictUndefined).render(
            value_json=json.loads(payload)
        )


@pytest.mark.parametrize(
    ("cell", "state"),
    [
        (make_good(0.0), ("0.0", {"quality": "good"})),
        (make_replaced(20.5, 85), ("20.5", {"quality": "replaced", "raw": 85, "margin": 0.25})),
        (make_filled(21), ("21.0", {"quality": "filled", "margin": 0.25})),
        (make_rejected(-127), "unavailable"),
        (MISSING, "unavailable"),
        ((85, 85, NAN, Quality.SUSPECT), ("85.0", {"quality": "suspect"})),
    ],
)
def test_sensor_state_has_clean_value_and_quality(cell, state):
    home = FakeHomeAssistant()
    home.observe_outputs(make_slot(0, {"shed": make_good(1)}), make_slot(1, {"shed": cell}))
    assert home.get_state("shed", "temperature") == state


def test_silent_node_is_unavailable_and_has_problem():
    home = FakeHomeAssistant()
    home.observe_outputs(make_slot(0, {"a": make_filled(1), "b": make_filled(1), "c": make_good(1)}))
    home.observe_outputs(
        make_message("silent", "open", ["a", "b"], text="no readings"),
        make_message("event", "open", ["c"], id="e"),
    )
    assert home.get_state("a", "temperature") == home.get_state("b", "temperature") == "unavailable"
    assert home.get_state("a", "Problem") == ("ON", {"reasons": ["no readings"], "severity": "warning"})
    assert home.get_state("c", "Problem")[0] == "OFF"

    home.observe_outputs(
        make_message("silent", "update", ["b"]), make_message("fault", "open", ["b"], id="f")
    )
    assert (home.get_state("a", "temperature")[0], home.get_state("b", "temperature")) == (
        "1.0",
        "unavailable",
    )
    home.observe_outputs(make_message("silent", "closed", ["a", "b"]))
    assert (home.get_state("b", "temperature")[0], home.get_state("b", "Problem")[0]) == ("1.0", "ON")

    entity = home.get_entities()["sinknode barn", "Incident"]
    event_types = [event["event_type"] for topic, event in home.events if topic == entity["state_topic"]]
    assert event_types == ["silent", "event", "fault", "silent_closed"]
    assert set(event_types) <= set(entity["event_types"])

    home.retained[STATUS] = b"offline"
    assert {home.get_state(*key) for key in home.get_entities()} == {"unavailable"}


def test_only_changes_are_published_and_new_quantity_is_added():
    home = FakeHomeAssistant()
    home.observe_outputs(make_slot(0, {"a": make_good(1)}))
    assert home.observe_outputs(make_slot(1, {"a": make_good(1)})) == []
    assert len(home.observe_outputs(make_slot(2, {"a": make_good(2)}))) == 1
    home.observe_outputs(make_slot(0, {("a", "energy"): make_good(9)}, period=600.0))
    assert {("a", "temperature"), ("a", "energy")} <= home.get_entities().keys()


@pytest.mark.parametrize(
    ("source", "quantity", "value", "expected"),
    [
        ("zigbee2mqtt", "temperature", 20, "sensor °C temperature measurement"),
        ("shelly_gen1", "temperature", 68, "sensor - - measurement"),
        ("zigbee2mqtt", "humidity", 40, "sensor % humidity measurement"),
        ("zigbee2mqtt", "battery", 90, "sensor % battery measurement"),
        ("zigbee2mqtt", "voltage", 2950, "sensor mV voltage measurement"),
        ("zigbee2mqtt", "voltage", 230, "sensor V voltage measurement"),
        ("zigbee2mqtt", "energy", 12, "sensor kWh energy total_increasing"),
        ("zigbee2mqtt", "pressure", 1013, "sensor hPa atmospheric_pressure measurement"),
        ("zigbee2mqtt", "contact", 1, "binary_sensor - - -"),
        ("zigbee2mqtt", "water_leak", 0, "binary_sensor - moisture -"),
        ("tasmota", "ENERGY.Total", 3, "sensor kWh energy total_increasing"),
        ("tasmota", "ENERGY.Yesterday", 3, "sensor kWh energy -"),
        ("tasmota", "Switch1", 1, "binary_sensor - - -"),
        ("tasmota/on_change", "ZbReceived.0x1.Contact", 1, "binary_sensor - - -"),
        ("esphome/on_change", "hatch.state", 1, "binary_sensor - - -"),
        ("shelly_gen1", "relay.0.power", 1, "sensor W power measurement"),
        ("shelly_gen1", "relay.0.energy", 0, "sensor - - -"),
        ("shelly_gen1", "relay.0", 0, "binary_sensor - - -"),
        ("shelly_gen2", "devicepower:0.battery.percent", 80, "sensor % battery measurement"),
        ("shelly_gen2", "switch:0.aenergy.total", 0, "sensor Wh energy total_increasing"),
        ("shelly_gen2", "switch:0.output", 1, "binary_sensor - - -"),
        ("default", "wind_direction", 0, "sensor - - -"),
        ("default", "count", 1, "sensor - - -"),
    ],
)
def test_entity_is_classified_by_its_own_source(source, quantity, value, expected):
    home = FakeHomeAssistant()
    home.observe_outputs(replace(make_slot(0, {("a", quantity): make_good(value)}), source=source))
    entity = home.get_entities()["a", quantity]
    keys = "platform", "unit_of_measurement", "device_class", "state_class"
    assert " ".join(entity.get(key, "-") for key in keys) == expected


def test_switch_is_on_or_off_until_it_has_another_value():
    home, states = FakeHomeAssistant(), []
    for index, value in enumerate([1, 0, 3, 1]):
        home.observe_outputs(make_slot(index, {("a", "occupancy"): make_good(value)}))
        states.append(home.get_state("a", "occupancy")[0])
    assert states == ["ON", "OFF", "3.0", "1.0"]


@pytest.mark.parametrize("kind", ["event", "limit"])
def test_alert_entities_follow_severity(kind):
    home, states = FakeHomeAssistant(), []
    home.observe_outputs(make_slot(0, {"a": make_good(1)}))
    steps = "open info", "update warning", "update warning", "update critical", "closed critical"
    for state, severity in map(str.split, steps):
        home.observe_outputs(msgspec.structs.replace(make_message(kind, state, ["a"]), severity=severity))
        states.append(home.get_state("a", "Alert")[0])
        assert home.get_state("a", "Problem")[0] == "OFF"
    assert states == ["ok", "warning", "warning", "critical", "ok"]
    for name, expected in (
        ("Alert", ["warning", "critical", "closed"]),
        ("Incident", [kind, f"{kind}_closed"]),
    ):
        entity = home.get_entities()["sinknode barn", name]
        assert [
            event["event_type"] for topic, event in home.events if topic == entity["state_topic"]
        ] == expected
        assert set(expected) <= set(entity["event_types"])


def test_birth_message_republishes_everything():
    home = FakeHomeAssistant()
    home.observe_outputs(
        make_slot(0, {"a": make_good(1), "b": make_good(2)}), make_message("fault", "open", ["b"])
    )
    before, home.retained = home.retained, {STATUS: b"online"}
    assert home.discovery.build_birth_messages(b"offline") == []
    sent = home.receive(home.discovery.build_birth_messages(b"online"))
    assert home.retained == before
    assert [item.topic.endswith("/config") for item in sent] == [True] * 3 + [False] * 4


def test_restored_incident_sets_problem_without_event():
    home = FakeHomeAssistant()
    home.discovery.restore_incidents([make_message("fault", "open", ["a"])])
    home.observe_outputs(make_slot(0, {"a": make_replaced(1, 9)}))
    assert (home.get_state("a", "Problem")[0], home.events) == ("ON", [])


def test_remove_node_clears_retained_messages():
    home = FakeHomeAssistant()
    home.observe_outputs(make_slot(0, {"kept": make_good(1)}))
    before = home.retained.copy()
    home.observe_outputs(make_slot(1, {"removed": make_good(1)}), make_message("silent", "open", ["removed"]))
    home.receive(home.discovery.remove_node("removed"))
    home.observe_outputs(make_message("silent", "closed", ["removed"]))
    assert home.retained == before


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sets(st.text("a_/+#{}'\" é", min_size=1, max_size=4) | st.just("health"), min_size=2, max_size=4))
def test_any_names_give_distinct_ids_and_plain_topics(names):
    home = FakeHomeAssistant()
    sent = home.observe_outputs(
        make_slot(0, {(node, quantity): make_good(1) for node in names for quantity in names})
    )
    for topic, _, _ in sent:
        assert re.fullmatch(
            r"homeassistant/device/[\w-]+/config|sinknode/barn/homeassistant(/[\w-]+){2}", topic, re.A
        )
    assert (
        len({entity["unique_id"] for entity in home.get_entities().values()})
        == len(names) * (len(names) + 2) + 2
    )
    assert home.get_state(min(names), max(names))[0] == "1.0"
