"""Infers source configs from captured MQTT messages."""
