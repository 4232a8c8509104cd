"""MQTT client, connection attempts and flow control."""
