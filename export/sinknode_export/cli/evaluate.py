"""`sinknode evaluate`: how well the models do on the user's own trace."""

from pathlib import Path

import click

from sinknode.cli import options
from sinknode.cli.options import seed_option
from sinknode.cli.output_paths import check_output_paths
from sinknode.cli.trace_options import load_trace, locations_option, trace_options
from sinknode.engine.settings import Settings
from sinknode.models import Models
from sinknode.traces.reader import TraceFormat
from sinknode.types import Locations
from sinknode_export.datasets.trace import build_site
from sinknode_export.evaluation.evaluator import Evaluator
from sinknode_export.evaluation.report import tabulate_scores
from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_export.reporting import print_progress

_MIN_SLOT_COUNT = 300


@click.command()
@click.argument("trace", type=options.INPUT_FILE)
@trace_options
@options.period_option
@options.lag_option
@locations_option
@options.models_option
@click.option("--plot", type=options.OUTPUT_FILE, help="Draw the scores here, as PNG.")
@seed_option
def evaluate(
    trace: Path,
    trace_format: TraceFormat,
    period: float | None,
    lag: int | None,
    locations: Locations,
    models_dir: Path | None,
    plot: Path | None,
    seed: int,
) -> None:
    """Hide readings of TRACE, inject faults and events, and score the models beside tuned baselines."""
    if plot:
        from sinknode_export.evaluation.plot import plot_scores

    check_output_paths({"--plot": plot})
    models = Models.load(models_dir)
    site = build_site(load_trace(trace, trace_format), period, locations, _MIN_SLOT_COUNT)
    evaluator, lag = Evaluator(site, site.slot_count // 4, seed), Settings(lag=lag).get_lag(site.period)
    print_progress(
        f"Scoring {len(evaluator.site.nodes)} nodes over the last {evaluator.site.slot_count:,} slots"
    )
    scores = {
        "sinknode": evaluator.score(build_pipeline_method(models, lag)),
        "tuned baselines": evaluator.score_baselines(),
    }
    click.echo(tabulate_scores(f"{trace.name}, period {site.period:g} s, lag {lag}", scores).to_markdown())
    if plot:
        plot_scores(plot, scores)
