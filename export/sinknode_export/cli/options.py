"""Options shared by the commands that train and score models."""

from pathlib import Path

import click

from sinknode.models import MANIFEST

data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="SINKNODE_DATA",
    show_envvar=True,
    required=True,
    help="The directory of public data sets.",
)
models_out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    required=True,
    help="The directory to write the models to.",
)


def find_existing_models(output_directory: Path) -> Path | None:
    """Return `output_directory` if it has a manifest, so that the bundled files do not replace its own."""
    return output_directory if (output_directory / MANIFEST).exists() else None
