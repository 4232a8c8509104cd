"""The benchmarks' inputs: public traces and generated sites."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import BenchmarkContext

QUANTITIES = ["temperature", "humidity", "light", "voltage"]
PERIOD_SECONDS = 30
START_TIME = 1_700_000_010


class TraceSpec(NamedTuple):
    name: str
    relative_path: str
    period: int
    node_count: int
    slot_count: int


INTEL_LAB = TraceSpec("Intel Lab's five days", "intel-lab/52-motes-5-days.txt.gz", 30, 52, 14_400)
SMALL_SITE = TraceSpec("3 airports' year", "field/airports_nyc.csv.gz", 3600, 3, 8730)
LARGE_SITE = TraceSpec("28 weather stations' 15 days", "field/vlinder_weather.csv.gz", 300, 28, 4320)


class Workload(NamedTuple):
    description: str
    path: Path
    period: int
    table: pd.DataFrame
    value_count: int


@cache
def load_workload(context: BenchmarkContext, spec: TraceSpec, min_slot_count: int = 100) -> Workload:
    """Return the context's fraction of a public trace, or a generated one of its shape."""
    slot_count = context.scale_count(spec.slot_count, min_slot_count)
    if context.data_directory is None:
        name = f"{spec.node_count} generated nodes"
        path = write_trace(context, generate_site(spec.node_count, slot_count, spec.period))
    else:
        name, path = spec.name, context.data_directory / spec.relative_path
    table = read_table(path).sort_values("time", kind="stable")
    if context.data_directory and slot_count < spec.slot_count:
        table = table[table["time"] < table["time"].min() + pd.Timedelta(seconds=slot_count * spec.period)]
        path = write_trace(context, table)
    value_count = int(table.iloc[:, 2:].count().sum())
    return Workload(f"{name} ({value_count:,} values)", path, spec.period, table, value_count)


def read_table(path: Path) -> pd.DataFrame:
    """Return the columns time, node and the quantities, from a CSV or from Intel Lab's text format."""
    if ".txt" in path.suffixes:
        table = pd.read_csv(
            path, sep=" ", names=["date", "time", "epoch", "node", *QUANTITIES], index_col=False
        )
        table["time"] = table.pop("date") + " " + table["time"]
        table = table.drop(columns="epoch")
    else:
        table = pd.read_csv(path)
    return table.assign(time=pd.to_datetime(table["time"], format="ISO8601", utc=True))


def generate_site(
    node_count: int,
    slot_count: int,
    period: int = PERIOD_SECONDS,
    *,
    loss_probability: float = 0.05,
    start_time: float = START_TIME,
    seed: int = 0,
) -> pd.DataFrame:
    """Return readings in time order: a daily cycle, a random walk at each node, noise and loss.

    It shares no code with the generator that the models were trained on.
    """
    rng, shape = np.random.default_rng(seed), (slot_count, node_count, len(QUANTITIES))
    offsets = np.arange(slot_count) * period
    cycle = np.sin(2 * np.pi * offsets / 86_400)[:, None, None] * rng.uniform(0.5, 1.5, shape[1:])
    variation = cycle + rng.normal(0, 0.004, shape).cumsum(axis=0) + rng.normal(0, 0.02, shape)
    values = rng.normal([21, 40, 300, 2.7], [1, 3, 50, 0.05], shape[1:]) + variation * [1, 2, 40, 0.01]
    table = pd.DataFrame(values.reshape(-1, len(QUANTITIES)).round(4), columns=QUANTITIES)
    times = np.datetime_as_string((int(start_time) + offsets).astype("datetime64[s]"), timezone="UTC")
    table.insert(0, "time", times.repeat(node_count))
    table.insert(1, "node", [f"n{index}" for index in range(node_count)] * slot_count)
    return table[rng.random(len(table)) >= loss_probability]


def write_trace(context: BenchmarkContext, table: pd.DataFrame) -> Path:
    path = context.create_path("trace.csv")
    table.to_csv(path, index=False)
    return path
