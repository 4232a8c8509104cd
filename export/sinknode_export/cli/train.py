"""`sinknode train`: adapt the model to the user's own trace."""

import tempfile
from pathlib import Path

import click

from sinknode.cli import options
from sinknode.cli.trace_options import load_trace, locations_option, trace_options
from sinknode.engine.settings import Settings
from sinknode.models import BUNDLED_MODEL_DIRECTORY, PIPELINE_FILE, Models, read_files, write_models
from sinknode.traces.reader import TraceFormat
from sinknode.types import Locations
from sinknode_export.cli.options import find_existing_models, models_out_option
from sinknode_export.datasets.trace import build_site
from sinknode_export.reporting import print_progress
from sinknode_export.training.provenance import describe_data_file

_MIN_SLOT_COUNT = 1000
_TRAINING_FRACTION = 0.75


@click.command()
@click.argument("trace", type=options.INPUT_FILE)
@trace_options
@models_out_option
@options.period_option
@locations_option
@options.models_option
@click.option(
    "--rounds", type=click.IntRange(min=1), default=6, show_default=True, help="Scales the training time."
)
@options.seed_option
def train(
    trace: Path,
    trace_format: TraceFormat,
    out: Path,
    period: float | None,
    locations: Locations,
    models_dir: Path | None,
    rounds: int,
    seed: int,
) -> None:
    """Adapt the model to TRACE, which needs no labels.

    Old and new are scored on its last quarter, and the better one is written to --out.
    Without --models, it starts from the models in --out if there are any.
    """
    from sinknode_export.datasets.training_sites import build_healthy_site
    from sinknode_export.evaluation.evaluator import Evaluator
    from sinknode_export.evaluation.report import tabulate_scores
    from sinknode_export.evaluation.runner import build_pipeline_method
    from sinknode_export.networks.onnx_io import load_weights, replace_weights
    from sinknode_export.training import fine_tuning
    from sinknode_export.training.trainer import train_model

    models_dir = models_dir or find_existing_models(out)
    old, base_files = Models.load(models_dir), read_files(models_dir or BUNDLED_MODEL_DIRECTORY)
    site = build_site(load_trace(trace, trace_format), period, locations, _MIN_SLOT_COUNT)
    write_models(out, models_dir, {}, {})  # fails before training if `out` is not writable
    split = int(_TRAINING_FRACTION * site.slot_count)
    print_progress(
        f"Learning from {split:,} slots of {site.period:g} s, and holding out {site.slot_count - split:,}"
    )
    healthy_site = build_healthy_site(fine_tuning.remove_faulty_readings(site.slice_slots(0, split), old))
    model, config = (
        load_weights(base_files[PIPELINE_FILE]),
        fine_tuning.build_fine_tuning_config(rounds, seed),
    )
    with tempfile.TemporaryDirectory() as directory:
        train_model(model, [healthy_site], config, Path(directory, "checkpoint.pt"), print_progress)
    files = {PIPELINE_FILE: replace_weights(base_files[PIPELINE_FILE], model)}

    print_progress("Scoring old and new on the held-out slots")
    evaluator, lag = Evaluator(site, split, seed), Settings().get_lag(site.period)
    candidates = {"old": old, "new": Models(out, base_files | files)}
    scores = {
        name: evaluator.score(build_pipeline_method(models, lag)) for name, models in candidates.items()
    }
    click.echo(tabulate_scores("On the held-out slots", scores).to_markdown())
    if fine_tuning.is_improvement(scores["old"], scores["new"]):
        provenance = {
            "command": f"sinknode train TRACE --rounds {rounds} --seed {seed}",
            "seed": seed,
            "data": {trace.name: describe_data_file(trace, _TRAINING_FRACTION)},
        }
        write_models(out, models_dir, files, provenance)
        click.echo("The new model is better.")
    else:
        click.echo("The new model is no better, so the old one stays.")
    click.echo(f"To use it: --models {out}")
