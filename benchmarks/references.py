"""The rates of other methods, in values per CPU second."""

import math
import sys
import time
from importlib.metadata import version

import numpy as np
from river import anomaly, preprocessing

from benchmarks.harness import BenchmarkContext, measure_command
from benchmarks.workloads import Workload

RIVER_NAME = f"River {version('river')} half-space trees"
QARTOD_NAME = f"ioos_qc {version('ioos_qc')} and pandas, file to file"
SOLVER_WINDOW_SLOTS = 64


def measure_river_rate(workload: Workload, reading_count: int) -> float:
    """Score and learn the first `reading_count` readings, already parsed, with one call for each."""
    rows = workload.table.iloc[:reading_count, 2:].to_dict("records")
    readings = [{name: value for name, value in row.items() if not math.isnan(value)} for row in rows]
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    start_time = time.process_time()
    for values in readings:
        model.score_one(values)
        model.learn_one(values)
    return sum(map(len, readings)) / (time.process_time() - start_time)


def measure_qartod_rate(context: BenchmarkContext, workload: Workload) -> float:
    program = [sys.executable, "-m", "benchmarks.programs.qartod_cleaner"]
    usage = measure_command(*program, workload.path, workload.period, context.create_path("clean.csv"))
    return workload.value_count / usage.cpu_seconds


def measure_solver_rate(workload: Workload, window_count: int) -> float:
    """Run ISTA and ADMM to convergence on `window_count` windows of each quantity, as if at every slot."""
    # Imported here, since no other benchmark needs torch in this process.
    import torch

    from sinknode_export.experiments.unrolling.solvers import solve_admm, solve_ista

    table = workload.table.assign(time=workload.table["time"].dt.floor(f"{workload.period}s"))
    cpu_seconds = value_count = 0.0
    for quantity in table.columns[2:]:
        grid = table.pivot_table(quantity, "time", "node", "median").to_numpy()
        for end in np.linspace(SOLVER_WINDOW_SLOTS, len(grid), window_count, dtype=int):
            window = grid[end - SOLVER_WINDOW_SLOTS : end].T
            window = window[~np.isnan(window).all(axis=1)]
            centred = window - np.nanmean(window, axis=1, keepdims=True)
            matrix = torch.tensor(np.nan_to_num(centred / (np.nanstd(centred) or 1)), dtype=torch.float32)
            start_time = time.process_time()
            solve_ista(matrix)
            solve_admm(matrix)
            cpu_seconds += time.process_time() - start_time
            value_count += np.count_nonzero(~np.isnan(window)) / SOLVER_WINDOW_SLOTS
    return value_count / cpu_seconds
