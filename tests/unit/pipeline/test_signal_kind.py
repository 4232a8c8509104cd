import pytest

from sinknode.pipeline.signal_kind import infer_signal_kind, strip_channel_suffix


@pytest.mark.parametrize(
    ("quantity", "unit", "expected"),
    [
        ("temperature", None, "inertial"),
        ("DS18B20.Temperature", None, "inertial"),
        ("temperature:0.tC", None, "inertial"),
        ("soil_temp", None, "inertial"),
        ("relativeHumidity", None, "inertial"),
        ("co2", None, "inertial"),
        ("probe", "°F", "inertial"),
        ("flow_temperature", "°C", "inertial"),
        ("ENERGY.Power", None, "switching"),
        ("switch:0.apower", None, "switching"),
        ("light2", None, "switching"),
        ("soil_moisture1", None, "switching"),
        ("illuminance_lux", None, "switching"),
        ("channel", "W", "switching"),
        ("target_temperature", "°C", "switching"),
        ("attempts", None, None),
        ("turbidity", None, None),
        ("x", None, None),
    ],
)
def test_infer_signal_kind(quantity, unit, expected):
    assert infer_signal_kind(quantity, unit) == expected


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("pm25_a", "pm25"),
        ("light2", "light"),
        ("temperature_1", "temperature"),
        ("pm25", "pm25"),
        ("co2", "co2"),
    ],
)
def test_strip_channel_suffix(quantity, expected):
    assert strip_channel_suffix(quantity) == expected
