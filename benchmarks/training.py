"""Benchmarks of `evaluate` and `train`."""

from collections.abc import Iterator

from benchmarks.harness import SINKNODE_COMMAND, BenchmarkContext, ResultRow, measure_command
from benchmarks.workloads import LARGE_SITE, SMALL_SITE, TraceSpec, load_workload

MIN_SLOT_COUNT = 1200


def measure_evaluate(context: BenchmarkContext) -> Iterator[ResultRow]:
    for spec in (SMALL_SITE, LARGE_SITE):
        yield _measure_subcommand(context, spec, "evaluate")


def measure_train(context: BenchmarkContext) -> Iterator[ResultRow]:
    yield _measure_subcommand(context, SMALL_SITE, "train --rounds 1", "--out", context.create_path("models"))


def measure_train_large(context: BenchmarkContext) -> Iterator[ResultRow]:
    yield _measure_subcommand(context, LARGE_SITE, "train", "--out", context.create_path("models"))


def _measure_subcommand(
    context: BenchmarkContext, spec: TraceSpec, subcommand: str, *options: object
) -> ResultRow:
    workload = load_workload(context, spec, MIN_SLOT_COUNT)
    usage = measure_command(*SINKNODE_COMMAND, *subcommand.split(), workload.path, *options)
    return ResultRow(f"`{subcommand}`, {workload.description}: CPU seconds", usage.cpu_seconds)
