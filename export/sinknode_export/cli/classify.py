"""`sinknode classify`: adapt the cause classifier, or any other, with a few new labels."""

from pathlib import Path

import click

from sinknode.cli.options import INPUT_FILE, OUTPUT_FILE, decimal_option, models_option, seed_option
from sinknode.cli.output_paths import check_output_paths
from sinknode.errors import InputError
from sinknode.files import open_atomic
from sinknode.models import Models, write_models
from sinknode.models.manifest import CAUSES_FILE
from sinknode.traces.cells.numbers import DecimalMark
from sinknode_export.classify.incidents import CAUSE_COLUMN, write_incidents
from sinknode_export.classify.prediction import TABLE_CLASSIFIER_FILE, load_classifier, predict_table
from sinknode_export.cli.options import find_existing_models, models_out_option
from sinknode_export.reporting import print_progress

table_option = click.option("--out", type=OUTPUT_FILE, required=True, help="The CSV to write.")


@click.group()
def classify() -> None:
    """Learn fault causes, or any labels, from many old examples and a few new ones."""


@classify.command()
@click.argument("events", type=INPUT_FILE)
@table_option
def incidents(events: Path, out: Path) -> None:
    """List the closed faults in EVENTS, a file of messages, for you to enter their true causes."""
    check_output_paths({"--out": out})
    if out.is_file() and out.stat().st_size:
        raise InputError(f"{out} already exists, and may hold your corrections. Choose another --out")
    count = write_incidents(events, out)
    print_progress(
        f"Wrote {count:,} incidents to {out}. Fill in its '{CAUSE_COLUMN}' column where you know it."
    )


@classify.command()
@click.argument("tables", nargs=-1, required=True, type=INPUT_FILE, metavar="INCIDENTS | OLD NEW")
@models_out_option
@click.option("--label", metavar="COLUMN", help="The label column. [default: inferred]")
@click.option(
    "--ignore",
    metavar="COLUMN",
    multiple=True,
    help="A numeric column that is not a feature. May be repeated.",
)
@models_option
@decimal_option
@seed_option
def fit(
    tables: tuple[Path, ...],
    out: Path,
    label: str | None,
    ignore: tuple[str, ...],
    models_dir: Path | None,
    decimal: DecimalMark | None,
    seed: int,
) -> None:
    """Adapt the cause classifier to corrected INCIDENTS, or learn from any OLD and NEW labelled tables."""
    from sinknode_export.classify.training import fit_causes, fit_tables

    if len(tables) > 2:
        raise click.UsageError("give a table of incidents, or an old and a new table")
    if models_dir if len(tables) == 2 else label or ignore:
        raise click.UsageError(
            "--models goes with a table of incidents, and --label and --ignore with two tables"
        )
    conflicting_path = out / (CAUSES_FILE if len(tables) == 2 else TABLE_CLASSIFIER_FILE)
    if conflicting_path.exists():
        raise InputError(f"{out} already holds another kind of classifier, {conflicting_path.name}")

    if len(tables) == 2:
        result = fit_tables(tables, label, ignore, decimal, seed, print_progress)
        _write_table_classifier(out, result.graph)
    else:
        base = models_dir or find_existing_models(out)
        Models.load(base)
        result = fit_causes(tables[0], decimal, seed, print_progress)
        provenance = {
            "method": result.selection.best,
            "corrected incidents": result.new_row_count,
            "seed": seed,
        }
        write_models(out, base, {CAUSES_FILE: result.graph}, provenance)
    click.echo(
        f"Accuracy on the {result.new_row_count:,} new rows, "
        f"cross-validated with {result.old_row_count:,} old ones:"
    )
    for method, accuracy in result.selection.accuracy.items():
        click.echo(f"  {accuracy:6.1%}  {method}")
    click.echo(f"Kept: {result.selection.best}. Use it with --models {out}")


@classify.command()
@click.argument("table", type=INPUT_FILE)
@table_option
@models_option
@decimal_option
def predict(table: Path, out: Path, models_dir: Path | None, decimal: DecimalMark | None) -> None:
    """Add a predicted label and a confidence to each row of TABLE."""
    check_output_paths({"--out": out})
    correct_count, label_count = predict_table(load_classifier(models_dir), table, out, decimal)
    if label_count:
        accuracy = correct_count / label_count
        print_progress(f"{correct_count:,} of the table's {label_count:,} labels match ({accuracy:.1%}).")
    print_progress(f"Wrote {out}")


@classify.command()
@models_out_option
def retrain(out: Path) -> None:
    """Train the bundled cause classifier from scratch, on injected faults."""
    from sinknode_export.classify.synthetic_faults import EXAMPLE_COUNT, SEED
    from sinknode_export.classify.training import fit_bundled_classifier

    provenance = {"examples": EXAMPLE_COUNT, "seed": SEED}
    write_models(out, find_existing_models(out), {CAUSES_FILE: fit_bundled_classifier()}, provenance)
    print_progress(f"Wrote {out}")


def _write_table_classifier(directory: Path, graph: bytes) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {directory}: {error.strerror}") from error
    with open_atomic(directory / TABLE_CLASSIFIER_FILE) as file:
        file.write(graph)
