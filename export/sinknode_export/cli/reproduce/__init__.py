"""`sinknode reproduce`: the commands behind every published figure. Each prints Markdown tables."""

import click

from sinknode_export.cli.reproduce import accuracy, papers


@click.group(commands=[*accuracy.COMMANDS, *papers.COMMANDS])
def reproduce() -> None:
    """Compute the published figures of the bundled model, or rerun a paper's experiment."""
