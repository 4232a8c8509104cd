"""The `reproduce` commands that rerun a paper's experiment."""

from pathlib import Path

import click
import numpy as np

from sinknode.cli.options import OUTPUT_FILE, seed_option
from sinknode.cli.output_paths import check_output_paths
from sinknode_export.cli.options import data_option
from sinknode_export.datasets.public import find_data_file
from sinknode_export.links.table import read_links
from sinknode_export.reporting import print_progress

POSITIVE_INTEGER = click.IntRange(min=1)
TRAFFIC_NETWORKS = ("abilene", "geant")
plot_option = click.option("--plot", type=OUTPUT_FILE, help="Draw NMSE by layer or iteration here, as PNG.")


@click.command()
@data_option
@plot_option
@seed_option
def ista(data: Path, plot: Path | None, seed: int) -> None:
    """ISTA-Net against ISTA, on outliers."""
    _compare_with_solver("ISTA", data, plot, seed)


@click.command()
@data_option
@plot_option
@seed_option
def admm(data: Path, plot: Path | None, seed: int) -> None:
    """ADMM-Net, as derived and as printed, against ADMM, on events."""
    _compare_with_solver("ADMM", data, plot, seed)


def _compare_with_solver(solver: str, data: Path, plot: Path | None, seed: int) -> None:
    from sinknode_export.experiments.unrolling import experiment
    from sinknode_export.experiments.unrolling.rpca_data import load_lab_samplers, sample_low_rank

    check_output_paths({"--plot": plot})
    config = experiment.CONFIGS[solver]
    samplers = {"Synthetic": (sample_low_rank, sample_low_rank), "Intel Lab": load_lab_samplers(data)}
    curves = {}
    for name, (training_sampler, test_sampler) in samplers.items():
        curves[name] = experiment.run_experiment(config, training_sampler, test_sampler, seed, print_progress)
        click.echo(experiment.tabulate_curves(config, name, curves[name]).to_markdown())
    if plot:
        experiment.plot_curves(plot, config, curves)


@click.command()
@data_option
@click.option(
    "--network",
    "networks",
    type=click.Choice(TRAFFIC_NETWORKS),
    multiple=True,
    default=TRAFFIC_NETWORKS,
    help="May be repeated. [default: both]",
)
@click.option(
    "--rate",
    "sampling_rates",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    multiple=True,
    default=[0.1],
    show_default=True,
    help="The fraction of cells observed. May be repeated.",
)
@click.option(
    "--width",
    type=click.IntRange(1, 32),
    default=2,
    show_default=True,
    help="The first layer's channel count. The paper has 32. A GPU is used if torch finds one.",
)
@click.option(
    "--epochs", type=POSITIVE_INTEGER, default=8, show_default=True, help="The paper has up to 500."
)
@click.option("--best-only", is_flag=True, help="Train only the best variant, to save time at a large width.")
@seed_option
def dcae(
    data: Path,
    networks: tuple[str, ...],
    sampling_rates: tuple[float, ...],
    width: int,
    epochs: int,
    best_only: bool,
    seed: int,
) -> None:
    """The 2-D DCAE on Abilene and GÉANT traffic."""
    from sinknode_export.experiments.traffic.experiment import compare_completers
    from sinknode_export.experiments.traffic.task import CompletionTask

    paths = {name: find_data_file(data, f"traffic/{name}.npz") for name in networks}
    for name, path in paths.items():
        traffic = np.load(path)["traffic"].astype(float)
        for rate in sampling_rates:
            task = CompletionTask(traffic, rate, seed)
            table = compare_completers(name, task, width, epochs, print_progress, best_only=best_only)
            click.echo(table.to_markdown())


@click.command()
@data_option
@click.option(
    "--seeds", "seed_count", type=POSITIVE_INTEGER, default=3, show_default=True, help="Random splits."
)
def links(data: Path, seed_count: int) -> None:
    """GCN-M on WS-DREAM and on Intel Lab's radio links."""
    from sinknode_export.experiments.links import compare_predictors

    datasets = [
        ("Intel Lab", find_data_file(data, "intel-lab/connectivity.txt"), 0.2),
        ("WS-DREAM", find_data_file(data, "qos/wsdream-5-percent.csv.gz"), 0.8),
    ]
    for name, path, known_fraction in datasets:
        dataset = read_links(path, print_progress)
        click.echo(
            compare_predictors(name, dataset, known_fraction, seed_count, print_progress).to_markdown()
        )


@click.command()
@data_option
@seed_option
def drift(data: Path, seed: int) -> None:
    """JSD-MTAB-RF from plain network flows to VPN flows, with all classes drifting and with some."""
    from sinknode_export.classify.model_selection import MAX_LEAF_COUNT
    from sinknode_export.experiments.transfer import build_partial_drift, compare_methods, read_flows

    old, new = read_flows(*(find_data_file(data, f"drift/flows-{kind}.csv.gz") for kind in ("plain", "vpn")))
    cases = {"All classes drift": (old, new), "Some classes drift": build_partial_drift(old, new)}
    for name, datasets in cases.items():
        click.echo(compare_methods(name, *datasets, MAX_LEAF_COUNT, seed, print_progress).to_markdown())


COMMANDS = [ista, admm, dcae, links, drift]
