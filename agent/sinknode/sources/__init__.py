"""Decodes MQTT messages into readings."""
