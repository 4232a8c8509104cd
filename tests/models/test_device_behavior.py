"""Device behavior that other software has mishandled, from payload to output."""

import json
from contextlib import suppress

import numpy as np
import pytest

from sinknode.engine.core import Engine
from sinknode.engine.settings import Settings
from sinknode.records import QUALITY_NAMES, CleanSlot, IncidentMessage, LateReading
from sinknode.sources.config import build_source_settings, load_sources
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError
from support.bundled_models import load_bundled_models

START = 1798880400
UNALTERED = {"good", "unchecked"}


class Gateway:
    """A decoder and an engine on a clock that counts minutes."""

    def __init__(self, sources):
        self._sources = load_sources(sources)
        self._engine = Engine(
            Settings(clock="wall", period=60, sources=build_source_settings(self._sources)),
            load_bundled_models(),
        )
        self.outputs = []
        self.restart_decoder()

    def restart_decoder(self):
        self.decoder = Decoder(self._sources, on_availability=self._receive)

    def _receive(self, record):
        self.outputs += self._engine.receive(record)

    def send(self, minute, topic, payload, retained=False):
        self.advance_clock(minute)
        with suppress(DecodeError):
            for reading in self.decoder.decode(
                topic, json.dumps(payload).encode(), retained, START + 60 * minute
            ):
                self._receive(reading)

    def advance_clock(self, minute):
        self.outputs += self._engine.tick(START + 60 * minute)

    def get_series(self, node, quantity):
        """Minute -> (value, quality)."""
        return {
            (slot.time - START) / 60: (slot.value[row], QUALITY_NAMES[slot.quality[row]])
            for slot in self.outputs
            if isinstance(slot, CleanSlot)
            for row, names in enumerate(zip(slot.nodes, slot.quantities, strict=True))
            if names == (node, quantity)
        }

    def get_qualities(self, node, quantity):
        return {quality for _, quality in self.get_series(node, quantity).values()}

    def get_incidents(self):
        return [
            (item.kind, item.state, (item.time.timestamp() - START) / 60)
            for item in self.outputs
            if isinstance(item, IncidentMessage)
        ]


def test_on_change_value_is_held_until_heartbeat_expires():
    gateway = Gateway({"zigbee2mqtt": {"heartbeat": "1h"}})
    for minute in range(0, 101, 10):
        gateway.send(minute, "zigbee2mqtt/hall", {"temperature": 20 + minute // 10 % 3 / 10})
    gateway.advance_clock(400)
    hall = gateway.get_series("hall", "temperature")
    assert all(hall[minute][0] == 20.1 and hall[minute][1] in UNALTERED for minute in range(100, 158))
    assert hall[max(hall)][1] == "missing"
    [(kind, state, minute)] = gateway.get_incidents()
    assert (kind, state) == ("silent", "open")
    assert 160 <= minute <= 165


def test_repeated_cached_field_is_not_a_fault():
    gateway, rng = Gateway(["zigbee2mqtt"]), np.random.default_rng(1)
    temperature = 20.0
    for minute in range(600):
        if minute % 7 == 0 and not 200 <= minute < 500:
            temperature = round(temperature + rng.choice([-0.1, 0.1]), 1)
        gateway.send(minute, "zigbee2mqtt/hall", {"temperature": temperature, "occupancy": minute % 2 == 0})
    assert gateway.get_qualities("hall", "temperature") == UNALTERED
    assert gateway.get_incidents() == []


@pytest.mark.parametrize("replay", ["retained", "resent", "resent with last_seen"])
def test_resent_reading_does_not_prevent_silence(replay):
    gateway = Gateway({"zigbee2mqtt": {"heartbeat": "1h"}})
    for minute in range(0, 31, 10):
        last = {"temperature": 20 + minute / 100}
        if "last_seen" in replay:
            last["last_seen"] = (START + 60 * minute) * 1000
        gateway.send(minute, "zigbee2mqtt/hall", last)
    for minute in range(60, 200, 30):
        gateway.restart_decoder()
        if replay != "retained":
            gateway.send(minute, "homeassistant/status", "online")
        gateway.send(minute + 0.5, "zigbee2mqtt/hall", last, retained=replay == "retained")
    [(kind, state, minute)] = gateway.get_incidents()
    assert (kind, state) == ("silent", "open")
    assert minute <= 95
    hall = gateway.get_series("hall", "temperature")
    assert max(minute for minute, (_, quality) in hall.items() if quality in UNALTERED) <= 91
    assert not any(isinstance(item, LateReading) for item in gateway.outputs)


def test_repeated_frames_count_once_and_alias_applies_after_id_change():
    gateway = Gateway({"rtl_433": {"aliases": {"Acme-TH/2/*": "garden"}}})
    for minute in range(40):
        frame = {"model": "Acme-TH", "channel": 2, "id": 77 if minute < 20 else 201}
        for seconds, temperature in [(1, 3.0), (1.2, 3.0), (1.4, 3.0), (1.6, 3.5)]:
            gateway.send(minute + seconds / 60, "rtl_433/pi/events", frame | {"temperature_C": temperature})
    gateway.advance_clock(43)
    garden = gateway.get_series("garden", "temperature_C")
    assert [garden[minute][0] for minute in range(40)] == [3.5] * 40
    assert gateway.decoder.skip_counts["repeated"] == 2 * 40
    assert gateway.get_incidents() == []


def test_counters_angles_switches_ids_and_link_metrics_are_never_cleaned():
    gateway, sent = Gateway(None), {}
    for minute in [*range(200), *range(205, 260)]:
        is_outlier = minute == 230
        sent[minute] = {
            "energy": 5000 + minute + 900 * (minute >= 230),
            "wind_direction": 1 if is_outlier else 358,
            "pump": is_outlier,
            "id": 9999 if is_outlier else 7,
            "rssi": -120 if is_outlier else -60 - minute % 2,
        }
        gateway.send(minute, "sensors/mast", sent[minute])
    gateway.advance_clock(263)
    for quantity in sent[0]:
        series = gateway.get_series("mast", "pump.state" if quantity == "pump" else quantity)
        shown = {minute: row for minute, row in series.items() if row[1] != "missing"}
        assert shown == {minute: (values[quantity], "unchecked") for minute, values in sent.items()}
    assert gateway.get_incidents() == []


def test_unrelated_sensors_of_one_quantity_are_unaltered():
    gateway, rng, minutes = Gateway(None), np.random.default_rng(1), np.arange(900)
    sauna = np.interp(minutes, [0, 500, 560, 680, 900], [20, 20, 85, 85, 25])
    signals = {
        "freezer": -19 + 1.5 * np.abs(minutes % 50 / 25 - 1),
        "sauna": sauna,
        "garden": 8 + 5 * np.sin(minutes / 1440 * 2 * np.pi),
        "hall": np.full(len(minutes), 20.5),
    }
    for minute in minutes.tolist():
        for node, signal in signals.items():
            gateway.send(
                minute, f"sensors/{node}/temperature", round(signal[minute] + rng.normal(0, 0.03), 2)
            )
    for node in signals:
        assert gateway.get_qualities(node, "temperature") == UNALTERED, node
    assert "fault" not in {kind for kind, _, _ in gateway.get_incidents()}


@pytest.mark.parametrize("topic", ["zigbee2mqtt/freezer/availability", "zigbee2mqtt/bridge/state"])
def test_offline_notice_makes_node_silent_at_once(topic):
    gateway = Gateway(["zigbee2mqtt"])
    for minute in range(0, 31, 10):
        gateway.send(minute, "zigbee2mqtt/freezer", {"temperature": -20 + minute / 100})
    gateway.send(35, topic, {"state": "offline"})
    gateway.advance_clock(60)
    [(kind, state, minute)] = gateway.get_incidents()
    assert (kind, state) == ("silent", "open")
    assert minute <= 39
    freezer = gateway.get_series("freezer", "temperature")
    assert max(minute for minute, (_, quality) in freezer.items() if quality in UNALTERED) <= 36


@pytest.mark.parametrize(
    ("preset", "topic", "payloads", "quantity"),
    [
        ("esphome", "shed/binary_sensor/door/state", ["OFF", "ON"], "door"),
        (
            "tasmota",
            "tele/shed/SENSOR",
            [{"ZbReceived": {"a": {"Contact": v}}} for v in (0, 1)],
            "ZbReceived.a.Contact",
        ),
    ],
)
def test_unchanged_door_of_a_periodic_source_is_held(preset, topic, payloads, quantity):
    gateway = Gateway([preset])
    for minute in range(6):
        gateway.send(minute, topic, payloads[minute % 2])
    gateway.advance_clock(120)
    door = gateway.get_series("shed", quantity)
    assert {door[minute] for minute in range(5, 115)} == {(1, "unchecked")}
    assert gateway.get_incidents() == []


def test_last_will_ends_the_held_switches_of_a_node():
    gateway = Gateway(["esphome"])
    for minute in range(20):
        if minute < 2:
            gateway.send(minute, "shed/binary_sensor/door/state", ["OFF", "ON"][minute])
        gateway.send(minute, "shed/sensor/temperature/state", 4 + minute % 3 / 10)
    gateway.send(20, "shed/status", "offline")
    gateway.advance_clock(60)
    assert set(gateway.get_incidents()) == {("silent", "open", 20)}
    door = gateway.get_series("shed", "door")
    assert (door[15][0], door[max(door)][1]) == (1, "missing")
