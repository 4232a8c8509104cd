"""The topics that a site's agent publishes."""

from typing import NamedTuple

from sinknode.outputs.payloads import encode_topic_level


class MqttMessage(NamedTuple):
    topic: str
    payload: bytes
    retain: bool


class Topics:
    def __init__(self, site: str) -> None:
        self.base = f"sinknode/{site}"
        self.events = f"{self.base}/events"
        self.alerts = f"{self.base}/alerts"
        self.incidents = f"{self.base}/incidents"
        self.influx = f"{self.base}/influx"
        self.status = f"{self.base}/status"
        self.sync = f"{self.base}/sync"
        self.ping = f"{self.base}/ping"
        self.pong = f"{self.base}/pong"

    def format_clean_topic(self, node: str) -> str:
        return f"{self.base}/clean/{encode_topic_level(node)}"

    def format_late_topic(self, node: str) -> str:
        return f"{self.base}/late/{encode_topic_level(node)}"
