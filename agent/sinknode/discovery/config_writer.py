"""Formats inferred sources as a config file."""

from typing import Any

import tomli_w

from sinknode.discovery.source_inference import SourceTables

_HOME_ASSISTANT_LINE = "homeassistant.enabled = false  # true announces the clean values to Home Assistant\n"


def format_config(broker_settings: dict[str, Any], tables: SourceTables) -> str:
    """Return TOML, with the short forms `broker = URL` and `sources = [NAME, ...]` where they suffice."""
    config = {
        "broker": broker_settings["url"] if broker_settings.keys() == {"url"} else broker_settings,
        "sources": tables if any(tables.values()) else list(tables),
    }
    return _HOME_ASSISTANT_LINE + tomli_w.dumps(config)
