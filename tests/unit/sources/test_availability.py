import json
from contextlib import suppress

import pytest

from sinknode.sources.config import get_preset_names, load_sources
from sinknode.sources.decoder import Decoder
from sinknode.sources.errors import DecodeError

SHELLY_STATUS = {"src": "shellyht-1", "params": {"temperature:0": {"tC": 4}}}


class NoticeRecorder:
    def __init__(self, sources):
        self._notices = []
        self._decoder = Decoder(load_sources(sources), on_availability=self._notices.append)

    def publish(self, topic, payload, now=0, retained=False):
        """Return the notices as (source, node, is_online)."""
        self._notices.clear()
        with suppress(DecodeError):
            text = payload if isinstance(payload, str) else json.dumps(payload)
            self._decoder.decode(topic, text.encode(), retained, now)
        return [(notice.source, notice.node, notice.is_online) for notice in self._notices]


@pytest.mark.parametrize(
    ("preset", "topic", "offline", "online", "node"),
    [
        ("zigbee2mqtt", "zigbee2mqtt/barn/north/availability", {"state": "offline"}, "online", "barn/north"),
        ("zigbee2mqtt", "zigbee2mqtt/bridge/state", "offline", {"state": "online"}, None),
        ("tasmota", "tele/boiler/LWT", "Offline", "Online", "boiler"),
        ("tasmota", "boiler/tele/LWT", "Offline", "Online", "boiler"),
        ("esphome", "shed/status", "offline", "online", "shed"),
        ("shelly_gen1", "shellies/plug/online", "false", "true", "plug"),
        ("shelly_gen2", "shellyplug-1/online", "false", "true", "shellyplug-1"),
        ("thin_edge", "te/device/a/service/b/status/health", {"status": "down"}, {"status": "up"}, "a/b"),
    ],
)
def test_preset_decodes_its_notices(preset, topic, offline, online, node):
    recorder = NoticeRecorder(get_preset_names())
    assert (preset, node, False) in recorder.publish(topic, offline)
    assert (preset, node, True) in recorder.publish(topic, online)
    assert recorder.publish(topic, "DeepSleep") == recorder.publish(topic, "") == []


def test_notice_applies_aliases_and_reaches_the_on_change_source():
    recorder = NoticeRecorder({"esphome": {"aliases": {"esp-1": "shed"}, "ignore_nodes": ["lab"]}})
    assert recorder.publish("esp-1/status", "offline") == [
        ("esphome", "shed", False),
        ("esphome/on_change", "shed", False),
    ]
    assert recorder.publish("lab/status", "offline") == recorder.publish("a\nb/status", "offline") == []


def test_bridge_notice_follows_the_base_topic():
    recorder = NoticeRecorder(
        {"barn": {"preset": "zigbee2mqtt", "topics": "farm/z2m/{node...}"}, "zigbee2mqtt": {}}
    )
    assert recorder.publish("farm/z2m/bridge/state", "offline") == [("barn", None, False)]
    assert recorder.publish("zigbee2mqtt/bridge/state", "offline") == [("zigbee2mqtt", None, False)]


@pytest.mark.parametrize(
    ("preset", "data_topic", "will_topic"),
    [
        ("rtl_433", "rtl_433/{0}/events", "rtl_433/{0}/availability"),
        ("openmqttgateway", "home/{0}/BTtoMQTT/{1}", "home/{0}/LWT"),
    ],
)
def test_node_is_offline_when_all_of_its_receivers_are(preset, data_topic, will_topic):
    recorder = NoticeRecorder(preset)
    for receiver, node in ("east", "near"), ("east", "both"), ("west", "both"):
        recorder.publish(data_topic.format(receiver, node), {"model": node, "temperature_C": 1})
    assert recorder.publish(will_topic.format("east"), "offline") == [(preset, "near", False)]
    assert recorder.publish(will_topic.format("west"), "offline") == [(preset, "both", False)]


def test_custom_topic_prefix_is_mapped_to_its_node():
    recorder = NoticeRecorder("shelly_gen2")
    recorder.publish("cellar/events/rpc", SHELLY_STATUS)
    assert recorder.publish("cellar/online", "false") == [("shelly_gen2", "shellyht-1", False)]


@pytest.mark.parametrize(
    ("connections", "expected"),
    [
        ([(90, 1), (90, 2)], [False, False]),
        ([(3600, 1)], [True]),
        ([(60, 6), (60, 6), (3600, 6)], [True, False, True]),
    ],
)
def test_will_is_an_outage_unless_the_device_sleeps(connections, expected):
    recorder, outages = NoticeRecorder("shelly_gen2"), []
    for index, (duration, report_count) in enumerate(connections):
        recorder.publish("shellyht-1/online", "true", index * 7200)
        for second in range(report_count):
            recorder.publish("shellyht-1/events/rpc", SHELLY_STATUS, index * 7200 + second)
        outages.append(bool(recorder.publish("shellyht-1/online", "false", index * 7200 + duration)))
    assert outages == expected


def test_retained_offline_counts_for_availability_but_not_for_a_will():
    recorder = NoticeRecorder(["zigbee2mqtt", "shelly_gen1"])
    assert recorder.publish("zigbee2mqtt/a/availability", "offline", retained=True)
    assert not recorder.publish("shellies/a/online", "false", retained=True)
