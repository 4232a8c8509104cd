"""`sinknode links`: predict the links that were never measured, and rank each source's targets."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sinknode.cli.options import INPUT_FILE, OUTPUT_FILE, decimal_option, seed_option
from sinknode.cli.output_paths import check_output_paths
from sinknode.errors import InputError
from sinknode.names import describe_unknown_name
from sinknode.traces.cells.numbers import DecimalMark
from sinknode_export.links.table import RankOrder, read_links
from sinknode_export.reporting import print_progress

if TYPE_CHECKING:
    from sinknode_export.links.prediction import ValidationResult

# With fewer links, the held-out error has too much variance to rely on.
MIN_RELIABLE_HELD_OUT_COUNT = 20


@click.command()
@click.argument("table", type=INPUT_FILE)
@click.option(
    "--out", type=OUTPUT_FILE, help="The CSV of all links. [default: TABLE's name + -predicted.csv]"
)
@click.option("--heatmap", type=OUTPUT_FILE, help="A .png, .svg or .pdf file. [default: --out's name + .png]")
@click.option("--rank-by", metavar="METRIC", help="The metric that orders targets. [default: the first]")
@click.option(
    "--best",
    type=click.Choice(["highest", "lowest"]),
    help="Which values of that metric are best. [default: inferred from its name, or else both are shown]",
)
@click.option(
    "--top", type=click.IntRange(min=1), default=3, show_default=True, help="Targets shown per source."
)
@click.option(
    "--mesh/--no-mesh",
    default=None,
    help="Whether a source and a target of one name are one node. [default: if most names are both]",
)
@decimal_option
@seed_option
def links(
    table: Path,
    out: Path | None,
    heatmap: Path | None,
    rank_by: str | None,
    best: RankOrder | None,
    top: int,
    mesh: bool | None,
    decimal: DecimalMark | None,
    seed: int,
) -> None:
    """Predict unmeasured links from TABLE, whose rows are a source, a target and one or more metrics."""
    from sinknode_export.links.heatmap import draw_heatmap
    from sinknode_export.links.prediction import predict_all_links
    from sinknode_export.links.ranking import format_top_targets, infer_rank_order, write_predictions

    out = out or Path(f"{Path(table.name.removesuffix('.gz')).stem}-predicted.csv")
    heatmap = heatmap or out.with_suffix(".png")
    if heatmap.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--heatmap {heatmap} must end in .png, .svg or .pdf")
    check_output_paths({"--out": out, "--heatmap": heatmap})
    dataset = read_links(table, print_progress, decimal, mesh)
    if rank_by and rank_by not in dataset.metrics:
        raise InputError(describe_unknown_name("metric", rank_by, dataset.metrics))
    metric = dataset.metrics.index(rank_by) if rank_by else 0
    order = best or infer_rank_order(dataset.metrics[metric])
    orders: list[RankOrder] = [order] if order else ["highest", "lowest"]

    if dataset.mesh:
        nodes = f"a mesh of {len(dataset.sources):,} nodes"
    else:
        nodes = f"{len(dataset.sources):,} sources and {len(dataset.targets):,} targets"
    print_progress(f"{dataset.get_pair_mask().sum():,} measured links in {nodes}")
    prediction = predict_all_links(dataset, seed, print_progress)
    write_predictions(out, prediction, metric, orders[0])
    draw_heatmap(heatmap, prediction)

    for order in orders:
        click.echo("\n".join(format_top_targets(prediction, metric, order, top)))
    for name, validation in zip(dataset.metrics, prediction.validations, strict=True):
        click.echo(f"Held-out error of {name}: {_format_validation(validation)}")
    click.echo(f"Wrote {out} and {heatmap}")


def _format_validation(validation: ValidationResult | None) -> str:
    if not validation:
        return "unknown, as too few links were measured to hold any out"
    network, medians = (
        f"MAE {mae:.3g}, RMSE {rmse:.3g}" for mae, rmse in (validation.network, validation.medians)
    )
    caveat = (
        ", too few for a reliable score" if validation.held_out_count < MIN_RELIABLE_HELD_OUT_COUNT else ""
    )
    return (
        f"GCN-M {network}; source and target medians {medians} "
        f"(held-out links: {validation.held_out_count:,}{caveat}). "
        f"Using {'the medians' if validation.prefers_medians else 'GCN-M'}."
    )
