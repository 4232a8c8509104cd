"""A data directory with the layout of the public one, holding a few hundred generated slots per file."""

import csv
import gzip

import numpy as np
import pytest

from sinknode.times import format_iso_time
from sinknode_export.experiments import field
from sinknode_export.experiments.labelled import FIRST_BATTERY_FAILURE_TIME

SLOT_COUNT = 300
FAULT_SLOTS = slice(200, 240)
START_TIME = FIRST_BATTERY_FAILURE_TIME - 30 * FAULT_SLOTS.start


def write_table(path, header, rows):
    path.parent.mkdir(exist_ok=True)
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_site(path, period, **grids):
    values = np.stack(list(grids.values()), axis=-1).round(2)
    rows = (
        [format_iso_time(START_TIME + slot * period), node, *values[slot, node]]
        for slot, node in np.ndindex(values.shape[:2])
    )
    write_table(path, ["time", "node", *grids], rows)


def generate_temperatures(rng, node_count=4, slot_count=SLOT_COUNT):
    return 20 + np.sin(np.arange(slot_count) / 50)[:, None] + rng.normal(0, 0.03, (slot_count, node_count))


def write_field_sites(directory, rng):
    labelled_names = [*field.LABELLED_FAULT_SITES, field.FAILURE_SITE]
    names = [*field.HEALTHY_SITES, *labelled_names]
    write_table(directory / "index.csv", ["name", "period_s"], [[name, 900] for name in names])
    span = [format_iso_time(START_TIME + 900 * slot) for slot in (FAULT_SLOTS.start, FAULT_SLOTS.stop - 1)]
    for name in names:
        grid = generate_temperatures(rng, slot_count=SLOT_COUNT if name in labelled_names else 96)
        if name in labelled_names:
            grid[FAULT_SLOTS, 0] = 7999
            header = ["start", "end", "node", "quantity"]
            write_table(directory / f"{name}.labels.csv.gz", header, [[*span, "0", "temperature"]])
        write_site(directory / f"{name}.csv.gz", 900, temperature=grid)


def write_labelled_sites(directory, rng):
    label = np.zeros((SLOT_COUNT, 8))
    label[FAULT_SLOTS, 0] = 1
    grid = generate_temperatures(rng, 8)
    write_site(directory / "kettle.csv.gz", 5, humidity=grid + 20 * label, temperature=grid, label=label)
    label[FAULT_SLOTS] = 0
    for node in range(8):
        for start in (60, 200):
            slots = slice(start + 10 * node, start + 10 * node + 10)
            label[slots, node] = 4 if node % 2 else 8
            grid[slots, node] = 500 if node % 2 else grid[slots, node] + 200
    for name, period in (("lab", 30), ("alps", 120)):
        write_site(directory / f"faults-{name}.csv.gz", period, temperature=grid, label=label)


def write_intel_lab(directory, rng):
    grid = generate_temperatures(rng, 49)
    grids = dict.fromkeys(["temperature", "humidity", "light", "voltage"], grid)
    write_site(directory / "52-motes-5-days.txt.gz", 30, **grids)
    (directory / "mote_locs.txt").write_text(
        "".join(f"{node} {node % 7} {node // 7}\n" for node in range(49))
    )
    grid[FAULT_SLOTS.start :, 0] = 122.15
    write_site(directory / "9-motes-whole-life.txt.gz", 30, temperature=grid[:, :4])


def write_paper_datasets(directory, rng):
    links = [[source, target, *rng.random(2)] for source, target in np.ndindex(10, 10)]
    write_table(
        directory / "intel-lab/connectivity.txt", ["source", "target", "prr"], [row[:3] for row in links]
    )
    write_table(directory / "qos/wsdream-5-percent.csv.gz", ["user", "service", "rt", "throughput"], links)
    for name, prefix in (("plain", ""), ("vpn", "VPN-")):
        rows = [[*rng.normal(3 * (index % 4), 1, 3), prefix + "abcd"[index % 4]] for index in range(120)]
        write_table(directory / f"drift/flows-{name}.csv.gz", ["x", "y", "z", "class"], rows)
    traffic = rng.uniform(1, 2, (300, 4, 4))
    traffic[::7, 0, 1] = np.nan
    (directory / "traffic").mkdir()
    np.savez(directory / "traffic/geant.npz", traffic=traffic)


@pytest.fixture(scope="session")
def generated_data_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    write_field_sites(directory / "field", rng)
    write_labelled_sites(directory / "labelled", rng)
    write_intel_lab(directory / "intel-lab", rng)
    write_paper_datasets(directory, rng)
    grid = generate_temperatures(rng, slot_count=500)
    write_site(directory / "sites/house.csv.gz", 600, temperature=grid, humidity=2 * grid)
    return directory
