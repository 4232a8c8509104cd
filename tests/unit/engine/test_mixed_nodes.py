"""Nodes that have a periodic part and an on-change part, which are in different groups."""

import pytest

from sinknode.engine.core import Engine
from sinknode.engine.settings import Settings
from sinknode.incidents.rules import AlertRules, SuppressionRule
from sinknode.sources.config import build_source_settings, load_sources
from sinknode.sources.decoder import Decoder
from support.bundled_models import load_bundled_models
from support.engine import PERIOD, get_messages, get_rows, get_time, make_comparable


class Site:
    def __init__(self, preset="esphome", **options):
        sources = load_sources(preset)
        self.items = []
        self._decoder = Decoder(sources, on_availability=self.items.append)
        self._settings = Settings(period=PERIOD, sources=build_source_settings(sources), **options)

    def publish(self, slot, topic, payload):
        self.items.extend(self._decoder.decode(topic, payload.encode(), False, get_time(slot)))

    def publish_esphome(self, slots, nodes=("shed", "barn")):
        for slot in slots:
            for node in nodes:
                self.publish(slot, f"{node}/sensor/temperature/state", str(20 + slot % 3))
                if slot - slots[0] < 2:
                    self.publish(slot, f"{node}/binary_sensor/door/state", "ON")

    def run_engine(self):
        """Return the outputs, which must not depend on batching or on a restart."""
        models = load_bundled_models()
        expected = Engine(self._settings, models).receive_all(self.items)
        engine, outputs = Engine(self._settings, models), []
        for index, item in enumerate(self.items):
            outputs += engine.receive(item)
            if index % 25 == 0:
                engine = Engine.restore(engine.create_snapshot(), self._settings, models)
        assert make_comparable(outputs) == make_comparable(expected)
        return outputs


def get_silences(outputs):
    return [(message.state, message.nodes, message.quantities) for message in get_messages(outputs, "silent")]


@pytest.mark.parametrize("will_slot", [11, 45], ids=["before timeout", "after timeout"])
def test_will_of_mixed_node_gives_one_incident(will_slot):
    site = Site()
    site.publish_esphome(range(10))
    site.publish_esphome(range(10, will_slot), ["barn"])
    site.publish(will_slot, "shed/status", "offline")
    site.publish_esphome(range(will_slot, 60), ["barn"])
    site.publish(60, "shed/status", "online")
    site.publish_esphome(range(60, 70))
    outputs = site.run_engine()
    assert get_silences(outputs) == [
        (state, ["shed"], ["door", "temperature"]) for state in ("open", "closed")
    ]
    door_rows = [row for row in get_rows(outputs, "shed") if row.quantity == "door"]
    assert [row.quality for row in door_rows if will_slot - 2 < row.slot < 59] == ["missing"]


def test_will_of_node_with_only_binary_sensors_opens_an_incident():
    site = Site()
    for slot in range(3):
        site.publish(slot, "gate/binary_sensor/door/state", "ON")
    site.publish(3, "gate/status", "offline")
    assert get_silences(site.run_engine()) == [("open", ["gate"], ["door"])]


@pytest.mark.parametrize(("quantity", "expected"), [("temperature", "warning"), ("?*", "info")])
def test_suppression_must_cover_both_parts(quantity, expected):
    site = Site(rules=AlertRules(suppressions=(SuppressionRule(quantity=quantity),)))
    site.publish_esphome(range(10))
    site.publish(10, "shed/status", "offline")
    assert [message.severity for message in get_messages(site.run_engine(), "silent")] == [expected]


def test_on_change_part_times_out_while_periodic_part_reports():
    site = Site({"tasmota": {"heartbeat": "10m"}})
    for slot in range(40):
        site.publish(slot, "tele/bridge/SENSOR", '{"ESP32": {"Temperature": 40}}')
        if slot < 3:
            site.publish(slot, "tele/bridge/SENSOR", '{"ZbReceived": {"shed": {"Temperature": 5}}}')
    assert get_silences(site.run_engine()) == [("open", ["bridge"], ["ZbReceived.shed.Temperature"])]
