"""The public data sets that the bundled models are trained and scored on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sinknode.errors import InputError
from sinknode.traces.locations import read_locations
from sinknode.traces.reader import read_trace
from sinknode.types import Float64Array
from sinknode_sim.injection.signal_scales import forward_fill
from sinknode_sim.site import SiteDataset


@dataclass(frozen=True)
class DatasetSpec:
    file: str
    period: float
    quantities: tuple[str, ...]
    train_fraction: float = 0.6
    """The leading fraction of the slots that may be trained on."""


DATASETS = {
    "lab": DatasetSpec(
        "intel-lab/52-motes-5-days.txt.gz", 30, ("temperature", "humidity", "light", "voltage")
    ),
    "alps": DatasetSpec("sites/alps.csv.gz", 120, ("temperature",)),
    "alps-raw": DatasetSpec(
        "sites/alps-raw.csv.gz", 120, ("temperature", "surface_temperature", "humidity"), 1.0
    ),
    "house": DatasetSpec("sites/house.csv.gz", 600, ("temperature", "humidity")),
    "city-air": DatasetSpec("sites/city-air.csv.gz", 3600, ("pm25", "no2", "o3")),
}
SCORED_DATASETS = tuple(name for name, spec in DATASETS.items() if spec.train_fraction < 1)


def find_data_file(data_directory: Path, name: str) -> Path:
    if not (data_directory / name).is_file():
        raise InputError(f"the data directory {data_directory} has no {name}")
    return data_directory / name


def load_site(data_directory: Path, file: str, period: float) -> SiteDataset:
    return SiteDataset.from_readings(read_trace(find_data_file(data_directory, file)), period)


def load_labelled_fault_sites(data_directory: Path) -> dict[str, SiteDataset]:
    """Return de Bruijn and others' sites with injected faults and a `label` grid. None is trained on."""
    periods = {"lab": 30, "alps": 120}
    return {
        name: load_site(data_directory, f"labelled/faults-{name}.csv.gz", periods[name]) for name in periods
    }


def load_dataset(data_directory: Path, name: str) -> SiteDataset:
    """Return a data set without its known faults, which would otherwise be learnt as healthy."""
    spec = DATASETS[name]
    site = load_site(data_directory, spec.file, spec.period).select_quantities(*spec.quantities)
    if name == "lab":
        site = replace(
            site, locations=read_locations(find_data_file(data_directory, "intel-lab/mote_locs.txt"))
        )
        # Mote 18's battery fails, and motes without coordinates are corrupt packets.
        site = site.select_nodes(
            i for i, node in enumerate(site.nodes) if node in site.locations and node != "18"
        )
        is_corrupt = np.abs(site.grids["temperature"] - 27.5) > 17.5
        grids = {quantity: np.where(is_corrupt, np.nan, grid) for quantity, grid in site.grids.items()}
        return replace(site, grids=grids)
    if name == "alps-raw":
        return replace(
            site, grids={quantity: _mask_suspect_readings(grid) for quantity, grid in site.grids.items()}
        )
    return site


def load_training_site(data_directory: Path, name: str) -> SiteDataset:
    """Return the slots before the held-out ones, less one as a margin for rounding of the split index."""
    site, first_held_out_slot = load_held_out_site(data_directory, name)
    return site.slice_slots(0, first_held_out_slot - 1)


def load_held_out_site(data_directory: Path, name: str) -> tuple[SiteDataset, int]:
    """Return a data set and the index of its first slot that no bundled model was trained on."""
    site = load_dataset(data_directory, name)
    return site, int(DATASETS[name].train_fraction * site.slot_count)


def _mask_suspect_readings(grid: Float64Array) -> Float64Array:
    """Set readings far from the median of all nodes, or frozen, to NaN, with 20 slots on each side."""
    filled = forward_fill(grid)
    offset_from_median = np.abs(filled - np.nanmedian(filled, axis=1, keepdims=True))
    is_frozen = np.ptp(np.lib.stride_tricks.sliding_window_view(filled, 20, axis=0), axis=-1) == 0
    is_suspect = offset_from_median > 4 * np.nanquantile(offset_from_median, 0.75)
    is_suspect[19:] |= is_frozen
    is_suspect &= ~np.isnan(grid)
    is_near_suspect = np.apply_along_axis(np.convolve, 0, is_suspect, np.ones(41), "same") > 0
    return np.where(is_near_suspect, np.nan, grid)
