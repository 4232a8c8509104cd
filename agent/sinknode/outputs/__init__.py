"""Encodes engine outputs as MQTT messages and CSV."""
