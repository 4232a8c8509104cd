import os
import platform
import tempfile
import time
from pathlib import Path

import click

from benchmarks import files, live, status_page, training
from benchmarks.harness import TABLE_HEADER, BenchmarkContext

DEFAULT_BENCHMARKS = {
    "intel": files.measure_intel_lab,
    "small-site": files.measure_small_site,
    "large-site": files.measure_large_site,
    "clean-trace": files.measure_clean_trace,
    "growth": files.measure_growth,
    "periods": files.measure_distinct_periods,
    "startup": files.measure_startup,
    "throughput": live.measure_throughput,
    "latency": live.measure_latency,
    "idle": live.measure_idle,
    "replay": live.measure_replay,
    "page": status_page.measure_page,
    "evaluate": training.measure_evaluate,
    "train": training.measure_train,
}
SLOW_BENCHMARKS = {
    "scale": live.measure_scale,
    "page-large": status_page.measure_large_page,
    "train-large": training.measure_train_large,
    "solvers": files.measure_solvers,
}
BENCHMARKS = DEFAULT_BENCHMARKS | SLOW_BENCHMARKS
DIRECTORY = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command(epilog=f"The default is all but the slow ones: {', '.join(SLOW_BENCHMARKS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--data",
    "data_directory",
    envvar="SINKNODE_DATA",
    type=DIRECTORY,
    help="The directory of public data sets. Without it, traces of the same shapes are generated.",
)
@click.option(
    "--baseline",
    "baseline_checkout",
    type=DIRECTORY,
    help="Another checkout of sinknode, installed in its .venv, to compare with.",
)
@click.option(
    "--fraction",
    type=click.FloatRange(0.01, 1),
    default=1.0,
    help="Use this fraction of each input, to check that everything runs.",
)
def run_benchmarks(
    names: tuple[str, ...], data_directory: Path | None, baseline_checkout: Path | None, fraction: float
) -> None:
    """Run the named benchmarks and print a Markdown table."""
    baseline_program = baseline_checkout and baseline_checkout / ".venv/bin/sinknode"
    if baseline_program and not baseline_program.exists():
        raise click.BadParameter(f"{baseline_program} does not exist", param_hint="--baseline")
    start_time = time.monotonic()
    click.echo(TABLE_HEADER)
    with tempfile.TemporaryDirectory() as directory:
        context = BenchmarkContext(Path(directory), data_directory, baseline_program, fraction)
        for name in names or DEFAULT_BENCHMARKS:
            for row in BENCHMARKS[name](context):
                click.echo(row.format_markdown())
    cpu_model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    click.echo(
        f"\n{cpu_model or platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[1]:.1f}, "
        f"Python {platform.python_version()}, {fraction:.0%} of each input, "
        f"{time.monotonic() - start_time:.0f} s in all"
    )


run_benchmarks()
