"""Chooses the Home Assistant platform, device class, state class and unit of a series."""

import math

from sinknode.engine.settings import SourceSettings
from sinknode.sources.name_filter import compile_globs

# Device class, the units that Home Assistant accepts for it, and globs of quantities. The first match wins.
_SENSOR_CLASSES = [
    (device_class, units.split(), compile_globs(globs.split()))
    for device_class, units, globs in [
        ("temperature", "°C °F K", "*"),
        ("humidity", "%", "*hum* rh *.rh"),
        ("moisture", "%", "*moi*"),
        ("battery", "%", "*batt*"),
        ("atmospheric_pressure", "hPa mbar inHg", "*"),
        ("pressure", "Pa kPa bar psi", "*"),
        ("illuminance", "lx", "*"),
        ("carbon_dioxide", "ppm", "*co2* *carbondioxide"),
        ("voltage", "V mV", "*"),
        ("current", "A mA", "*"),
        ("power", "W kW", "*"),
        ("apparent_power", "VA", "*"),
        ("energy", "Wh kWh MWh", "*"),
        ("frequency", "Hz", "*"),
    ]
]
# Contacts and doors get no class: sources disagree on whether 1 means open or closed.
_BINARY_CLASSES = {
    "motion": "motion",
    "occupancy": "occupancy",
    "presence": "occupancy",
    "water_leak": "moisture",
    "flood": "moisture",
    "smoke": "smoke",
    "carbon_monoxide": "carbon_monoxide",
    "tamper": "tamper",
    "battery_low": "battery",
}
_SWITCH_NAMES = ["state", "contact", "door", "open", "output", "battery_ok", *_BINARY_CLASSES]
_is_switch_name = compile_globs(
    [
        "switch",
        "switch?",
        "relay",
        "relay?",
        "relay.?",
        *_SWITCH_NAMES,
        *(f"*.{name}" for name in _SWITCH_NAMES),
    ]
)
_MIN_MILLIVOLTS = 1000


def is_binary_value(value: float) -> bool:
    return value in (0, 1) or math.isnan(value)


def describe_series(quantity: str, source: SourceSettings, value: float) -> dict[str, str]:
    """Return the discovery options that classify a series, given one of its values."""
    unit, is_passthrough = source.get_unit(quantity), source.is_passthrough(quantity)
    if is_passthrough and not unit and _is_switch_name(quantity) and is_binary_value(value):
        name = quantity.lower().removesuffix(".state").rpartition(".")[2]
        return _drop_empty(platform="binary_sensor", device_class=_BINARY_CLASSES.get(name))
    if not unit and quantity == "voltage" and not math.isnan(value):
        # Zigbee devices use this one name for mains volts and for battery millivolts.
        unit = "mV" if value >= _MIN_MILLIVOLTS else "V"
    device_class = next(
        (name for name, units, matches in _SENSOR_CLASSES if unit in units and matches(quantity)), None
    )
    if device_class == "energy":
        state_class = None if "yesterday" in quantity.lower() else "total_increasing"
    else:
        # `measurement` makes Home Assistant compute means, which are meaningless for a counter or an angle.
        state_class = "measurement" if device_class or not is_passthrough else None
    return _drop_empty(
        platform="sensor", unit_of_measurement=unit, device_class=device_class, state_class=state_class
    )


def _drop_empty(**options: str | None) -> dict[str, str]:
    return {key: value for key, value in options.items() if value}
