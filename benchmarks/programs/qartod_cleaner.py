"""Cleans a trace with ioos_qc's range, spike and flat-line tests, then interpolates: `TRACE PERIOD OUTPUT`.

Its output has a row for each slot, node and quantity, as that of `sinknode process --clean` has.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from ioos_qc import qartod

from benchmarks.workloads import read_table


def clean_series(raw: pd.Series, period: int) -> pd.DataFrame:
    """Test one series on the slot grid, with thresholds from its own quantiles."""
    low, high = raw.quantile([0.01, 0.99])
    step = max(raw.diff().abs().quantile(0.9), 1e-9)
    values, times = raw.to_numpy(), raw.index.tz_localize(None).to_numpy()
    flags = qartod.qartod_compare(
        [
            qartod.gross_range_test(values, fail_span=(2 * low - high, 2 * high - low)),
            qartod.spike_test(values, suspect_threshold=5 * step, fail_threshold=10 * step),
            qartod.flat_line_test(values, times, 30 * period, 60 * period, tolerance=step / 100),
        ]
    )
    flags = np.asarray(flags)
    clean = raw.mask(flags == qartod.QartodFlags.FAIL).interpolate(limit_area="inside")
    return pd.DataFrame({"value": clean, "quality": flags, "raw": raw})


def clean_file(trace_path: str, period: str, output_path: str) -> None:
    results = {}
    for node, rows in read_table(Path(trace_path)).groupby("node"):
        grid = rows.drop(columns="node").resample(f"{period}s", on="time").median()
        for quantity, raw in grid.items():
            if raw.count() > 2:
                results[node, quantity] = clean_series(raw, int(period))
    table = pd.concat(results, names=["node", "quantity", "time"])
    table.reorder_levels(["time", "node", "quantity"]).sort_index().to_csv(output_path)


if __name__ == "__main__":
    clean_file(*sys.argv[1:])
