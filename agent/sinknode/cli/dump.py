"""`sinknode dump`: the agent's journal as a trace."""

import csv
from collections.abc import Iterator
from pathlib import Path

import click

from sinknode.cli.gateway_options import state_options
from sinknode.cli.options import OUTPUT_FILE
from sinknode.cli.store_export import open_export_file
from sinknode.names import escape_formula
from sinknode.records import Reading
from sinknode.storage.database import open_store
from sinknode.storage.journal import Journal
from sinknode.times import DAY_SECONDS, format_iso_time


@click.command(name="dump")
@click.option("--out", type=OUTPUT_FILE, help="The CSV file to write. [default: standard output]")
@click.option(
    "--days",
    type=click.FloatRange(min=0, min_open=True),
    help="Only what came in the agent's last DAYS of running. [default: all that is kept]",
)
@state_options
def dump_journal(out: Path | None, days: float | None, state_directory: Path) -> None:
    """Write the raw readings that the agent has kept as a trace, for `process` or `train`."""
    errors: list[Exception] = []
    with open_store(state_directory) as store, open_export_file(out) as file:
        journal = Journal(store)
        min_uptime = journal.read_uptime() - days * DAY_SECONDS if days else 0
        rows = _iter_rows(journal.iter_readings(errors.append, min_uptime=min_uptime))
        csv.writer(file, lineterminator="\n").writerows(rows)
    if errors:
        click.echo(f"Warning: skipped {len(errors):,} unreadable journal rows ({errors[0]})", err=True)


def _iter_rows(readings: Iterator[Reading]) -> Iterator[tuple[str | float, ...]]:
    yield "time", "node", "quantity", "value", "source"
    for reading in readings:
        time, node, source = (
            format_iso_time(reading.time),
            escape_formula(reading.node),
            escape_formula(reading.source),
        )
        for quantity, value in reading.values.items():
            yield time, node, escape_formula(quantity), value, source
