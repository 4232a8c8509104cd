"""Benchmarks of `process` and `clean_trace`."""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import pandas as pd

import sinknode
from benchmarks import references
from benchmarks.harness import (
    BASELINE_NAME,
    SINKNODE_COMMAND,
    BenchmarkContext,
    ResourceUsage,
    ResultRow,
    measure_command,
)
from benchmarks.workloads import (
    INTEL_LAB,
    LARGE_SITE,
    SMALL_SITE,
    TraceSpec,
    Workload,
    generate_site,
    load_workload,
    write_trace,
)

RIVER_READING_COUNT = 20_000
ROUND_COUNT = 3


def measure_process(
    context: BenchmarkContext, trace_path: Path, command: tuple[str, ...] = SINKNODE_COMMAND
) -> ResourceUsage:
    clean_path = context.work_directory / "clean.csv"
    return measure_command(
        *command,
        "process",
        trace_path,
        "--clean",
        clean_path,
        "--events",
        clean_path.with_name("events.jsonl"),
    )


def measure_intel_lab(context: BenchmarkContext) -> Iterator[ResultRow]:
    return _compare_with_peers(context, INTEL_LAB)


def measure_large_site(context: BenchmarkContext) -> Iterator[ResultRow]:
    return _compare_with_peers(context, LARGE_SITE)


def measure_small_site(context: BenchmarkContext) -> Iterator[ResultRow]:
    return _compare_with_peers(context, SMALL_SITE, with_baseline=True)


def measure_solvers(context: BenchmarkContext) -> Iterator[ResultRow]:
    workload = load_workload(context, INTEL_LAB)
    solver_rate = references.measure_solver_rate(workload, context.scale_count(20))
    rate = _measure_process_rate(context, workload)
    yield ResultRow(_describe_rate("`process`", workload), rate, solver_rate, "ISTA and ADMM to convergence")


def _describe_rate(interface: str, workload: Workload) -> str:
    return f"{interface}, {workload.description}: values per CPU second"


def _measure_process_rate(
    context: BenchmarkContext, workload: Workload, command: tuple[str, ...] = SINKNODE_COMMAND
) -> float:
    return workload.value_count / measure_process(context, workload.path, command).cpu_seconds


def _measure_best_rates(*measures: Callable[[], float]) -> list[float]:
    """Return the highest result of each of `measures`. They alternate, as a machine's speed drifts."""
    rounds = [[measure() for measure in measures] for _ in range(ROUND_COUNT)]
    return [max(rates) for rates in zip(*rounds, strict=True)]


def _compare_with_peers(
    context: BenchmarkContext, spec: TraceSpec, *, with_baseline: bool = False
) -> Iterator[ResultRow]:
    workload, reading_count = load_workload(context, spec), context.scale_count(RIVER_READING_COUNT)
    measure_rate = partial(_measure_process_rate, context, workload)
    peers = {
        references.RIVER_NAME: partial(references.measure_river_rate, workload, reading_count),
        references.QARTOD_NAME: partial(references.measure_qartod_rate, context, workload),
    }
    if with_baseline and context.baseline_program:
        peers[BASELINE_NAME] = partial(measure_rate, context.get_commands()[-1])
    rate, *peer_rates = _measure_best_rates(measure_rate, *peers.values())
    for name, peer_rate in zip(peers, peer_rates, strict=True):
        yield ResultRow(_describe_rate("`process`", workload), rate, peer_rate, name)
    peak_megabytes = measure_process(context, workload.path).peak_megabytes
    yield ResultRow(f"`process`, {workload.description}: peak MB", peak_megabytes)


def _measure_clean_trace_rate(workload: Workload) -> float:
    start_time = time.process_time()
    sinknode.clean_trace(workload.table)
    return workload.value_count / (time.process_time() - start_time)


def measure_clean_trace(context: BenchmarkContext) -> Iterator[ResultRow]:
    for spec in (SMALL_SITE, LARGE_SITE):
        workload = load_workload(context, spec)
        rates = _measure_best_rates(
            partial(_measure_clean_trace_rate, workload), partial(_measure_process_rate, context, workload)
        )
        yield ResultRow(_describe_rate("`clean_trace` on a DataFrame", workload), *rates, "`process`")


@cache
def _write_minimal_trace(context: BenchmarkContext) -> Path:
    return write_trace(context, generate_site(3, 10))


def measure_startup(context: BenchmarkContext) -> Iterator[ResultRow]:
    commands, path = context.get_commands(), _write_minimal_trace(context)
    yield ResultRow(
        "`--help`: CPU seconds", *(measure_command(*command, "--help").cpu_seconds for command in commands)
    )
    yield ResultRow(
        "`process`, 10 slots: CPU seconds",
        *(measure_process(context, path, command).cpu_seconds for command in commands),
    )


def _measure_without_startup(context: BenchmarkContext, *tables: pd.DataFrame) -> list[ResourceUsage]:
    """Return the fastest run on each of `tables`, less the fastest on a minimal trace. The runs alternate."""
    paths = [_write_minimal_trace(context), *(write_trace(context, table) for table in tables)]
    rounds = [[measure_process(context, path) for path in paths] for _ in range(ROUND_COUNT)]
    startup, *usages = map(min, zip(*rounds, strict=True))
    return [usage._replace(cpu_seconds=usage.cpu_seconds - startup.cpu_seconds) for usage in usages]


def measure_growth(context: BenchmarkContext) -> Iterator[ResultRow]:
    node_count, slot_count = context.scale_count(200, 3), context.scale_count(2000)
    large, small = _measure_without_startup(
        context, *(generate_site(factor * node_count, 150) for factor in (10, 1))
    )
    description = f"`process`, {10 * node_count:,} nodes, 150 slots: CPU seconds less start-up"
    yield ResultRow(description, large.cpu_seconds, small.cpu_seconds, f"{node_count:,} nodes")

    large, small = _measure_without_startup(
        context, *(generate_site(20, factor * slot_count) for factor in (10, 1))
    )
    description, reference_name = f"`process`, 20 nodes, {10 * slot_count:,} slots", f"{slot_count:,} slots"
    yield ResultRow(
        f"{description}: CPU seconds less start-up", large.cpu_seconds, small.cpu_seconds, reference_name
    )
    yield ResultRow(f"{description}: peak MB", large.peak_megabytes, small.peak_megabytes, reference_name)


def measure_distinct_periods(context: BenchmarkContext) -> Iterator[ResultRow]:
    """Compare 160 nodes with periods of 30 to 189 s against 160 with one period and as many readings."""
    periods, duration_seconds = range(30, 190), context.scale_count(24_000, 3000)
    tables = [
        generate_site(1, duration_seconds // period, period, seed=period).assign(node=f"n{period}")
        for period in periods
    ]
    distinct = pd.concat(tables).sort_values("time", kind="stable")
    equal = generate_site(len(periods), duration_seconds // 90, 90)
    usages = _measure_without_startup(context, distinct, equal)
    costs = [
        1e6 * usage.cpu_seconds / len(table) for usage, table in zip(usages, (distinct, equal), strict=True)
    ]
    yield ResultRow("`process`, 160 nodes with 160 periods: CPU µs per reading", *costs, "one period")
