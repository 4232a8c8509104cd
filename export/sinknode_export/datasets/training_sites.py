"""The real sites that the bundled model learns from, with their own faults masked."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from sinknode.pipeline.signal_kind import infer_signal_kind, strip_channel_suffix
from sinknode.types import BoolArray, Float64Array
from sinknode_export.datasets.healthy_site import Behavior, Block, HealthySite
from sinknode_export.datasets.public import DATASETS, load_site, load_training_site
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.site import SiteDataset

_PUBLIC_WEIGHTS = {"lab": 7.0, "alps": 2.0, "alps-raw": 2.5, "house": 3.0, "city-air": 2.5}
_BURSTY_SPIKE_STEPS = 12
"""A signal of unknown kind is bursty if its largest one-slot peaks exceed this many mean steps."""
_OUTLIER_STEPS = 6
_FROZEN_SLOTS = 24


@dataclass(frozen=True)
class FieldSite:
    """How to use a `train` site of the field data. The masks are model-labelled, from plots."""

    period_seconds: float
    weight: float = 1.0
    ignored: tuple[str, ...] = ()
    """Quantities that are faulty for much of the time."""
    despiked: tuple[str, ...] = ()
    """Quantities whose isolated outliers are faults."""
    unfrozen: tuple[str, ...] = ()
    """Quantities whose long repeats are faults."""
    valid_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    faulty_slots: tuple[tuple[int, int], ...] = ()


_WEATHER = ("temperature", "humidity", "pressure")
_WATER = ("chlorine", "ph", "turbidity", "conductivity", "water_temperature")
FIELD_SITES = {
    "beehives": FieldSite(900),
    "gas_italy": FieldSite(3600),
    "lake_sparkling": FieldSite(1800, 1.5),
    "solar_inverters": FieldSite(900),
    "purpleair_seattle": FieldSite(60, 1.5),
    "purpleair_noisy": FieldSite(60, 0.5, ignored=("pm25_a",), valid_ranges={"humidity": (0, 100)}),
    "plugs_home": FieldSite(10, 2.0),
    "skab_normal": FieldSite(1),
    "room_hyderabad": FieldSite(31, 1.5),
    "room_climate": FieldSite(4, 0.6),
    "greenhouse_wageningen": FieldSite(
        300, 2.0, valid_ranges={"temperature": (10, 45), "humidity": (35, 100), "co2": (250, 3000)}
    ),
    "city_bern": FieldSite(600, 0.7, unfrozen=("temperature",), valid_ranges={"temperature": (0, 38)}),
    "airports_nyc": FieldSite(
        3600, despiked=("temperature", "dew_point"), valid_ranges={"wind_speed": (0, 100)}
    ),
    "smoke_northwest": FieldSite(3600, 0.6, unfrozen=("pm25",)),
    "vlinder_weather": FieldSite(300, 1.5, ignored=("wind_speed",), unfrozen=_WEATHER),
    "beach_buoys": FieldSite(
        3600,
        0.7,
        ignored=("turbidity", "battery"),
        despiked=("water_temperature", "depth"),
        valid_ranges={"water_temperature": (8, 40), "depth": (0.5, 3)},
    ),
    "glacier_station": FieldSite(600, 0.8, ignored=("boom_height",)),
    "canary_water": FieldSite(
        1200, ignored=("toc",), despiked=_WATER, valid_ranges={"chlorine": (1.5, 6), "ph": (6, 9)}
    ),
    "ufz_stream": FieldSite(
        900,
        2.0,
        ignored=("sac254",),
        despiked=("level", "water_temperature"),
        valid_ranges={"level": (30, 300)},
    ),
    "ufz_soil": FieldSite(900, 0.4, faulty_slots=((3400, 11_800),)),
    "ufz_temperatures": FieldSite(600, faulty_slots=((17_000, 53_000),)),
    "tree_dendrometer": FieldSite(600, 0.5, despiked=("stem_radius",), faulty_slots=((0, 8000),)),
    "tide_kotzebue": FieldSite(
        3600, 0.3, despiked=("level",), unfrozen=("level",), valid_ranges={"level": (-1.5, 1.8)}
    ),
}
SITE_NAMES = (*DATASETS, *FIELD_SITES)


def get_site_file(name: str) -> tuple[str, float]:
    """Return a site's path in the data directory, and the leading fraction of it that is trained on."""
    return (
        (f"field/{name}.csv.gz", 1.0)
        if name in FIELD_SITES
        else (DATASETS[name].file, DATASETS[name].train_fraction)
    )


def load_healthy_sites(data_directory: Path, names: list[str]) -> Iterator[HealthySite]:
    for name in names:
        if name in FIELD_SITES:
            spec = FIELD_SITES[name]
            site = load_site(data_directory, get_site_file(name)[0], spec.period_seconds)
            grids = {
                quantity: _mask_faults(quantity, grid, spec)
                for quantity, grid in site.grids.items()
                if quantity not in spec.ignored
            }
            yield build_healthy_site(replace(site, grids=grids), spec.weight)
        else:
            yield build_healthy_site(load_training_site(data_directory, name), _PUBLIC_WEIGHTS[name])


def build_healthy_site(site: SiteDataset, weight: float = 1.0) -> HealthySite:
    """Group the series of `site` into blocks as the agent does, and shorten gaps of the whole site."""
    has_reading = np.any([~np.isnan(grid).all(axis=1) for grid in site.grids.values()], axis=0)
    is_kept = ndimage.maximum_filter1d(has_reading, 300)
    blocks = []
    for stem in dict.fromkeys(map(strip_channel_suffix, site.grids)):
        values = np.hstack(
            [grid[is_kept] for quantity, grid in site.grids.items() if strip_channel_suffix(quantity) == stem]
        )
        columns = np.flatnonzero(~np.isnan(values).all(axis=0))
        if len(columns):
            kind = infer_signal_kind(stem)
            behavior = {"inertial": Behavior.SMOOTH, "switching": Behavior.SWITCHING, None: None}[kind]
            behaviors = np.full(
                len(columns), _classify_behavior(values[:, columns]) if behavior is None else behavior
            )
            blocks.append(Block(values[:, columns], columns % len(site.nodes), behaviors, kind is not None))
    return HealthySite(site.period, blocks, site.coordinates, weight)


def _classify_behavior(values: Float64Array) -> Behavior:
    filled = forward_fill(values)
    steps = np.abs(np.diff(filled, axis=0))
    spikes = np.abs(filled - ndimage.median_filter(filled, (3, 1)))
    is_bursty = steps.any() and np.quantile(spikes, 0.9998) > _BURSTY_SPIKE_STEPS * steps[steps > 0].mean()
    return Behavior.BURSTY if is_bursty else Behavior.SMOOTH


def _mask_faults(quantity: str, grid: Float64Array, spec: FieldSite) -> Float64Array:
    low, high = spec.valid_ranges.get(quantity, (-np.inf, np.inf))
    filled = np.nan_to_num(forward_fill(grid))
    is_faulty: BoolArray = (grid < low) | (grid > high)
    if quantity in spec.despiked:
        deviation = np.abs(filled - ndimage.median_filter(filled, (9, 1)))
        is_faulty |= (
            deviation > _OUTLIER_STEPS * np.quantile(np.abs(np.diff(filled, axis=0)), 0.95, axis=0) + 1e-9
        )
    is_faulty = ndimage.maximum_filter1d(is_faulty, 5, axis=0)
    if quantity in spec.unfrozen:
        is_repeat = np.diff(filled, axis=0, prepend=np.nan) == 0
        is_faulty |= ndimage.binary_opening(is_repeat, np.ones((_FROZEN_SLOTS, 1), bool))
    for start, stop in spec.faulty_slots:
        is_faulty[start:stop] = True
    return np.where(is_faulty, np.nan, grid)
