"""The service: MQTT, the durable store and systemd."""
