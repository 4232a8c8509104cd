"""`sinknode retrain`: train the model from scratch, as the bundled one was."""

import shutil
from pathlib import Path

import click

from sinknode.cli.options import seed_option
from sinknode.models import PIPELINE_FILE, write_models
from sinknode_export.cli.options import data_option, find_existing_models, models_out_option
from sinknode_export.datasets.public import find_data_file
from sinknode_export.reporting import print_progress
from sinknode_export.training.provenance import describe_data_file

STEP_COUNT, BATCH_ROW_COUNT = 18_000, 8
_STEPS_PER_POOL_ROW, _MAX_POOL_ROW_COUNT = 17.5, 3000
_MIN_COMPILED_STEP_COUNT = 500  # compiling takes minutes


@click.command()
@data_option
@models_out_option
@click.option("--without", metavar="SITE", multiple=True, help="Leave a site out.")
@click.option("--effort", type=click.FloatRange(min=0, min_open=True), default=1.0, help="Scales the steps.")
@seed_option
def retrain(data: Path, out: Path, without: tuple[str, ...], effort: float, seed: int) -> None:
    """Train the cleaner, the completer and the detector on public and generated sites.

    Uses a GPU if there is one. If it is interrupted, the same command resumes it.
    """
    import torch

    from sinknode_export.datasets.training_sites import SITE_NAMES, get_site_file, load_healthy_sites
    from sinknode_export.networks.onnx_io import export_model
    from sinknode_export.networks.slot_model import SlotModel
    from sinknode_export.training.trainer import TrainingConfig, train_model

    if unknown := set(without) - set(SITE_NAMES):
        raise click.BadParameter(
            f"{min(unknown)!r} is not one of {', '.join(SITE_NAMES)}", param_hint="--without"
        )
    names = [name for name in SITE_NAMES if name not in without]
    command = f"sinknode retrain --data DATA --out DIR --effort {effort:g} --seed {seed}"
    provenance = {
        "command": command + "".join(f" --without {name}" for name in without),
        "seed": seed,
        "torch": str(torch.__version__),
        "data": {
            file: describe_data_file(find_data_file(data, file), fraction)
            for file, fraction in map(get_site_file, names)
        },
    }
    write_models(out, find_existing_models(out), {}, {})
    step_count = max(round(effort * STEP_COUNT), 1)
    config = TrainingConfig(
        step_count,
        BATCH_ROW_COUNT,
        pool_row_count=min(
            max(round(step_count / _STEPS_PER_POOL_ROW), BATCH_ROW_COUNT), _MAX_POOL_ROW_COUNT
        ),
        seed=seed,
        is_compiled=step_count >= _MIN_COMPILED_STEP_COUNT and shutil.which("c++") is not None,
    )
    torch.manual_seed(seed)
    model, checkpoint_path = SlotModel(), out / "checkpoint.pt"
    train_model(model, list(load_healthy_sites(data, names)), config, checkpoint_path, print_progress)
    write_models(out, out, {PIPELINE_FILE: export_model(model)}, provenance)
    checkpoint_path.unlink()
