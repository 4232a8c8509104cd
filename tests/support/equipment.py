"""Simulated equipment with varied physics, healthy until an optional failure. One value per minute."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

DAY = 1440


class Equipment(NamedTuple):
    quantity: str
    simulate: Callable
    """(rng, minute_count, failure, failure_minute) -> values."""
    deadlines: dict[str, int]
    """By failure: the minutes within which an alert is useful."""


def generate_pulses(rng, minute_count, per_day, median_minutes, hours=(7, 22)):
    """Return 1 during random daytime pulses with a log-normal length, and 0 elsewhere."""
    pulses = np.zeros(minute_count)
    for day in range(minute_count // DAY + 1):
        for hour in rng.uniform(*hours, rng.poisson(per_day)):
            start = int(day * DAY + hour * 60)
            pulses[start : start + 1 + int(median_minutes * rng.lognormal(0, 0.5))] = 1
    return pulses


def filter_low_pass(values, time_constant):
    state, outputs = values[0], []
    for value in values.tolist():
        state += (value - state) / time_constant
        outputs.append(state)
    return np.array(outputs)


def generate_weather(rng, minute_count):
    fronts = filter_low_pass(np.r_[0, rng.normal(0, 260, minute_count - 1)], 2 * DAY)
    return 8 + filter_low_pass(fronts, 120) - 4 * np.cos(2 * np.pi * (np.arange(minute_count) - 180) / DAY)


def add_sensor_noise(rng, values, resolution):
    noisy = values + rng.normal(0, resolution / 2, len(values))
    return (np.round(noisy / resolution) * resolution).round(3)


def run_thermostat(set_point, band, ambient, conductance, drive, sign):
    """Return the level and the on/off state of a first-order plant under two-point control.

    `sign` is 1 for a heater and -1 for a cooler. The other arguments but `band` are arrays by minute.
    """
    level, is_on, levels, states = set_point[0], False, [], []
    for target, outside, rate, power in np.column_stack([set_point, ambient, conductance, drive]).tolist():
        error = sign * (target - level)
        is_on = error > band or (is_on and error > -band)
        level += rate * (outside - level) + sign * power * is_on
        levels.append(level)
        states.append(is_on and power > 0)
    return np.array(levels), np.array(states)


def run_cooler(rng, minute_count, failure, failure_minute, set_point):
    minutes = np.arange(minute_count)
    age = minutes - failure_minute
    door = generate_pulses(rng, minute_count, rng.uniform(2, 12), 1.5)
    door[(age >= 0) & (age < 150) & (failure == "door left open")] = 1
    conductance = 1 / rng.uniform(250, 500)
    drive = np.full(minute_count, conductance * (21 - set_point) * rng.uniform(2.2, 3))
    is_defrosting = (minutes + rng.integers(DAY)) % rng.choice([360, 480, 720]) < rng.integers(15, 30)
    drive[is_defrosting] = 0
    if failure == "dead compressor":
        drive[age >= 0] = 0
    if failure == "refrigerant leak":
        drive *= np.where(age >= 0, np.clip(0.4 - age / (4 * DAY), 0, 1), 1)
    target = np.where((age >= 0) & (failure == "stuck thermostat"), -99, set_point)
    losses = conductance * (1 + 7 * door + 2 * is_defrosting)
    return run_thermostat(target, rng.uniform(0.7, 1.5), 21 + np.sin(minutes / 229), losses, drive, -1)


def simulate_freezer(rng, *arguments):
    return add_sensor_noise(rng, filter_low_pass(run_cooler(rng, *arguments, -20)[0], 3), 0.1)


def simulate_fridge(rng, *arguments):
    return add_sensor_noise(rng, filter_low_pass(run_cooler(rng, *arguments, 4)[0], 3), 0.1)


def simulate_compressor_power(rng, minute_count, *arguments):
    is_on = run_cooler(rng, minute_count, *arguments, -20)[1]
    return (0.8 + is_on * rng.normal(120, 4, minute_count)).round(1)


def simulate_water_heater(rng, minute_count, failure, failure_minute):
    has_failed = np.arange(minute_count) >= failure_minute
    conductance = 1 / 1500 + generate_pulses(rng, minute_count, 4, 6) / 25
    drive = np.where(has_failed & (failure == "dead element"), 0, 0.5)
    target = np.where(has_failed & (failure == "stuck relay"), 95, 58)
    levels, _ = run_thermostat(target, 2.5, np.full(minute_count, 14), conductance, drive, 1)
    return add_sensor_noise(rng, levels, 0.5)


def simulate_heated_room(rng, minute_count, failure, failure_minute):
    minutes = np.arange(minute_count)
    target = np.where((minutes % DAY > 360) & (minutes % DAY < 1320), 21, 18)
    conductance = (1 + 6 * generate_pulses(rng, minute_count, 0.7, 8)) / 900
    drive = np.where((minutes >= failure_minute) & (failure == "dead heating"), 0, 0.05)
    levels, _ = run_thermostat(target, 0.3, generate_weather(rng, minute_count) - 6, conductance, drive, 1)
    return add_sensor_noise(rng, levels, 0.1)


def simulate_aquarium(rng, minute_count, failure, failure_minute):
    minutes = np.arange(minute_count)
    has_failed = minutes >= failure_minute
    target = np.where(has_failed & (failure == "stuck heater"), 40, 25.5)
    drive = np.where(has_failed & (failure == "dead heater"), 0, 0.025)
    conductance = np.full(minute_count, 1 / 600)
    levels, _ = run_thermostat(target, 0.25, 20 + np.sin(minutes / 229), conductance, drive, 1)
    return add_sensor_noise(rng, levels, 0.0625)


def simulate_sump_level(rng, minute_count, failure, failure_minute):
    drive = np.where((np.arange(minute_count) >= failure_minute) & (failure == "dead pump"), 0, 6)
    inflow = np.exp(generate_weather(rng, minute_count) / 12) / 1200
    levels, _ = run_thermostat(np.full(minute_count, 30), 10, np.full(minute_count, 300), inflow, drive, -1)
    return add_sensor_noise(rng, levels, 0.5)


def simulate_bathroom(rng, minute_count, failure, failure_minute):
    showers = filter_low_pass(generate_pulses(rng, minute_count, 1.5, 9), 35)
    leak = filter_low_pass(1.0 * (np.arange(minute_count) >= failure_minute) * (failure == "leak"), 90)
    humidity = 42 + generate_weather(rng, minute_count) * 0.7 + 140 * showers + 35 * leak
    return add_sensor_noise(rng, np.minimum(humidity, 99), 1)


def simulate_office_co2(rng, minute_count, failure, failure_minute):
    minutes = np.arange(minute_count)
    occupancy = generate_pulses(rng, minute_count, 5, 60, (8, 17)) * (minutes // DAY % 7 < 5)
    occupancy *= rng.uniform(0.5, 1.3, minute_count // DAY + 1)[minutes // DAY]
    leak = (minutes >= failure_minute) * (failure == "gas leak")
    return add_sensor_noise(rng, 420 + filter_low_pass(700 * occupancy + 2500 * leak, 50), 10)


def simulate_oven_power(rng, minute_count, failure, failure_minute):
    is_on = generate_pulses(rng, minute_count, 0.9, 30)
    is_on[failure_minute:] += failure == "left on"
    return (1.2 + (is_on > 0) * rng.normal(2000, 30, minute_count)).round(1)


def simulate_outdoors(rng, minute_count, failure, failure_minute):
    return add_sensor_noise(rng, generate_weather(rng, minute_count), 0.1)


EQUIPMENT = {
    "freezer": Equipment(
        "temperature",
        simulate_freezer,
        {"dead compressor": 240, "refrigerant leak": 960, "door left open": 90},
    ),
    "fridge": Equipment(
        "temperature",
        simulate_fridge,
        {"dead compressor": 360, "stuck thermostat": 240, "door left open": 120},
    ),
    "compressor": Equipment("power", simulate_compressor_power, {"dead compressor": 240}),
    "water heater": Equipment(
        "temperature", simulate_water_heater, {"dead element": 1440, "stuck relay": 60}
    ),
    "room": Equipment("temperature", simulate_heated_room, {"dead heating": 720}),
    "aquarium": Equipment("temperature", simulate_aquarium, {"dead heater": 240, "stuck heater": 120}),
    "sump": Equipment("level", simulate_sump_level, {"dead pump": 120}),
    "bathroom": Equipment("humidity", simulate_bathroom, {"leak": 480}),
    "office": Equipment("co2", simulate_office_co2, {"gas leak": 120}),
    "oven": Equipment("power", simulate_oven_power, {"left on": 360}),
    "outdoors": Equipment("temperature", simulate_outdoors, {}),
}
