"""The `reproduce` commands that score the bundled model, or the one in `--models`."""

from pathlib import Path

import click

from sinknode.cli.options import OUTPUT_FILE, models_option, seed_option
from sinknode.cli.output_paths import check_output_paths
from sinknode.models import Models
from sinknode.pipeline import LOOKAHEAD
from sinknode_export.cli.options import data_option
from sinknode_export.datasets.public import SCORED_DATASETS, load_held_out_site, load_labelled_fault_sites
from sinknode_export.evaluation.evaluator import Evaluator
from sinknode_export.evaluation.report import tabulate_scores
from sinknode_export.evaluation.runner import Method, build_pipeline_method
from sinknode_export.experiments import field, labelled
from sinknode_export.experiments.causes import extract_examples, score_causes
from sinknode_export.experiments.local_events import score_local_events
from sinknode_export.reporting import ResultTable, print_progress

sites_option = click.option(
    "--site",
    "site_names",
    type=click.Choice(SCORED_DATASETS),
    multiple=True,
    default=SCORED_DATASETS,
    help="May be repeated. [default: all]",
)


@click.command()
@data_option
@models_option
def healthy(data: Path, models_dir: Path | None) -> None:
    """Readings altered and alerts sent on healthy real sites."""
    method = build_pipeline_method(Models.load(models_dir))
    click.echo(field.score_healthy_sites(data, method, print_progress).to_markdown())


@click.command()
@data_option
@models_option
def faults(data: Path, models_dir: Path | None) -> None:
    """Real faults that technicians labelled, beside tuned range, spike and flat-line rules."""
    method = build_pipeline_method(Models.load(models_dir))
    click.echo(field.score_labelled_faults(data, method, print_progress).to_markdown())


@click.command()
@data_option
@models_option
def failures(data: Path, models_dir: Path | None) -> None:
    """Alerts on a real machine's failures, beside a tuned z-score."""
    click.echo(field.score_failures(data, build_pipeline_method(Models.load(models_dir))).to_markdown())


@click.command()
@data_option
@models_option
def known(data: Path, models_dir: Path | None) -> None:
    """Dying batteries, steam from a kettle, and a public benchmark of injected faults."""
    methods = _build_methods_by_lag(Models.load(models_dir))
    for score in (labelled.score_battery_failures, labelled.score_kettle, labelled.score_benchmark_faults):
        click.echo(score(data, methods).to_markdown())


@click.command()
@data_option
@models_option
@seed_option
def events(data: Path, models_dir: Path | None, seed: int) -> None:
    """Local events of a known size injected into Intel Lab, beside a tuned z-score."""
    models = Models.load(models_dir)
    methods = {
        "sinknode": build_pipeline_method(models),
        "sinknode without locations": build_pipeline_method(models, uses_locations=False),
    }
    click.echo(score_local_events(data, methods, seed).to_markdown())


@click.command()
@data_option
@sites_option
@models_option
@click.option("--no-locations", is_flag=True, help="Do not give the model the nodes' coordinates.")
@click.option("--plot", type=OUTPUT_FILE, help="Draw the first site's scores here, as PNG.")
@seed_option
def sites(
    data: Path,
    site_names: tuple[str, ...],
    models_dir: Path | None,
    no_locations: bool,
    plot: Path | None,
    seed: int,
) -> None:
    """Gaps, faults and events injected into the held-out end of four sites, beside tuned baselines."""
    if plot:
        from sinknode_export.evaluation.plot import plot_scores

    check_output_paths({"--plot": plot})
    methods = _build_methods_by_lag(Models.load(models_dir), uses_locations=not no_locations)
    for site_name in site_names:
        evaluator = Evaluator(*load_held_out_site(data, site_name), seed)
        scores = {name: evaluator.score(method) for name, method in methods.items()}
        scores["tuned baselines"] = evaluator.score_baselines()
        click.echo(tabulate_scores(site_name, scores).to_markdown())
        if plot and site_name == site_names[0]:
            plot_scores(plot, scores)


@click.command()
@data_option
@models_option
@seed_option
def causes(data: Path, models_dir: Path | None, seed: int) -> None:
    """Predicted causes of labelled faults, and JSD-MTAB-RF from the lab's faults to the Alps'."""
    from sinknode_export.classify.training import MAX_CAUSE_LEAF_COUNT
    from sinknode_export.experiments.transfer import compare_methods

    labelled_sites = load_labelled_fault_sites(data)
    click.echo(score_causes(labelled_sites, Models.load(models_dir)).to_markdown())
    old, new = map(extract_examples, labelled_sites.values())
    table = compare_methods("Lab to Alps faults", old, new, MAX_CAUSE_LEAF_COUNT, seed, print_progress)
    click.echo(table.to_markdown())


@click.command()
@data_option
@sites_option
@seed_option
def ablation(data: Path, site_names: tuple[str, ...], seed: int) -> None:
    """The pipeline with each network replaced by its classical counterpart."""
    from sinknode_export.experiments.ablation import Ablation

    experiment = Ablation()
    for site_name in site_names:
        rows = list(experiment.score_site(Evaluator(*load_held_out_site(data, site_name), seed)))
        click.echo(ResultTable(site_name, ["", "network", "classical"], rows).to_markdown())


def _build_methods_by_lag(models: Models, uses_locations: bool = True) -> dict[str, Method]:
    return {f"lag {lag}": build_pipeline_method(models, lag, uses_locations) for lag in (LOOKAHEAD, 0)}


COMMANDS = [healthy, faults, failures, known, events, sites, causes, ablation]
