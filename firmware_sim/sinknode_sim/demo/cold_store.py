"""A simulated cold store, with defrosts that are routine and failures that are not."""

import numpy as np

from sinknode.types import Float64Array
from sinknode_sim.injection.injector import InjectionResult, Injector
from sinknode_sim.signals import apply_lag, generate_smooth_noise
from sinknode_sim.site import SiteDataset

PERIOD_SECONDS = 300.0
SLOTS_PER_HOUR = 12
START_TIME = 1_709_510_400.0  # a Monday, at midnight UTC
DEFROST_INTERVAL_HOURS = 8
FREEZERS = [f"freezer-{number}" for number in range(1, 5)]
ROOM_SENSORS = [f"hall-{number}" for number in range(1, 7)]
_DECIMAL_PLACES = 2


def generate_cold_store(rng: np.random.Generator, slot_count: int) -> SiteDataset:
    """Return the temperature in four healthy freezers, and the climate of the hall around them."""
    hall_temperature, hall_humidity = _generate_hall_climate(rng, slot_count)
    freezer_temperature = _generate_freezer_temperature(rng, slot_count)
    grids = {
        "temperature": np.hstack([freezer_temperature, hall_temperature]).round(_DECIMAL_PLACES),
        "humidity": np.hstack([np.full_like(freezer_temperature, np.nan), hall_humidity]).round(
            _DECIMAL_PLACES
        ),
    }
    locations = {node: (2.0 + 5 * index, 0.0) for index, node in enumerate(FREEZERS)}
    locations |= {
        node: (3.0 + 6.5 * (index % 3), 4.0 + 4 * (index // 3)) for index, node in enumerate(ROOM_SENSORS)
    }
    return SiteDataset(PERIOD_SECONDS, START_TIME, FREEZERS + ROOM_SENSORS, grids, locations)


def _generate_freezer_temperature(rng: np.random.Generator, slot_count: int) -> Float64Array:
    """Return -20 °C with a compressor cycle of about an hour, and a defrost of about 9 °C."""
    count, slots = len(FREEZERS), np.arange(slot_count)[:, None]
    phase = slots / rng.uniform(10, 16, count) + 0.2 * generate_smooth_noise(rng, slot_count, count, 60, 2)
    defrost_slots = DEFROST_INTERVAL_HOURS * SLOTS_PER_HOUR
    is_defrosting = (slots + rng.integers(defrost_slots, size=count)) % defrost_slots < 4
    heat = 2.0 * (phase % 1 < 0.5) + is_defrosting * rng.normal(12, 1, phase.shape)
    return np.asarray(rng.normal(-21, 0.5, count) + apply_lag(heat, 2.5) + rng.normal(0, 0.03, phase.shape))


def _generate_hall_climate(rng: np.random.Generator, slot_count: int) -> tuple[Float64Array, Float64Array]:
    count = len(ROOM_SENSORS)
    daily_cycle = -np.cos(2 * np.pi * (np.arange(slot_count)[:, None] / (24 * SLOTS_PER_HOUR) - 0.15))

    def generate_variation() -> Float64Array:
        shared, local = (generate_smooth_noise(rng, slot_count, columns, 20, 2) for columns in (1, count))
        return 0.3 * shared + 0.05 * local + rng.normal(0, 0.015, local.shape)

    deviation = daily_cycle * rng.uniform(1.6, 2.0, count) + generate_variation() + rng.normal(0, 0.5, count)
    return 16 + deviation, 55 - 2 * deviation + 3 * generate_variation()


def inject_failures(site: SiteDataset, rng: np.random.Generator, first_slot: int) -> InjectionResult:
    """Add two freezer failures and three sensor faults in the 24 hours after `first_slot`."""

    def sample_slot(hour: int) -> int:
        return first_slot + hour * SLOTS_PER_HOUR + int(rng.integers(SLOTS_PER_HOUR))

    injector, temperature = Injector(site, rng), site.grids["temperature"]
    open_freezer, failed_freezer = rng.permutation(len(FREEZERS))[:2].tolist()

    open_slots = 3 * SLOTS_PER_HOUR
    warming = apply_lag(np.repeat([14.0, 0.0], open_slots), 4)
    injector.add_deviation("door left open", "temperature", open_freezer, sample_slot(5), warming, open_slots)

    # The cycle stops, and the freezer approaches the hall's temperature with a time constant of 16 hours.
    start = sample_slot(14)
    healthy = temperature[start:, failed_freezer]
    failed = 16 + (healthy[0] - 16) * np.exp(-np.arange(len(healthy)) / (16 * SLOTS_PER_HOUR))
    failed += rng.normal(0, 0.03, len(failed))
    injector.add_deviation(
        "dead compressor", "temperature", failed_freezer, start, failed - healthy, len(failed)
    )

    sensors = (len(FREEZERS) + rng.permutation(len(ROOM_SENSORS))).tolist()
    for cause, hour, sensor in zip(("spikes", "stuck", "offset"), (2, 9, 17), sensors, strict=False):
        injector.add_fault(cause, 4 * SLOTS_PER_HOUR, sensor, sample_slot(hour))
    for grid in injector.reported.values():
        grid.round(_DECIMAL_PLACES, out=grid)
    return injector.build_result()
