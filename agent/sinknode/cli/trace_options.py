"""The options by which a command reads a trace and its locations."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from sinknode.cli.options import INPUT_FILE, Command, ParsedType, decimal_option
from sinknode.cli.output_paths import register_input_path
from sinknode.cli.progress import create_progress_bar
from sinknode.records import DEFAULT_SOURCE
from sinknode.sources.config import SourceConfig
from sinknode.times import parse_zone
from sinknode.traces.locations import read_locations
from sinknode.traces.reader import Trace, TraceFormat, open_trace_files, read_trace
from sinknode.types import Locations

TRACE_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)


def _read_locations(context: click.Context, _: click.Parameter, path: Path | None) -> Locations:
    if path is None:
        return {}
    register_input_path(path)
    return read_locations(path, context.params.get("decimal"))


locations_option = click.option(
    "--locations",
    type=INPUT_FILE,
    callback=_read_locations,
    help="A table of node, x and y, or of node, latitude and longitude.",
)

_TRACE_OPTIONS = [
    click.option(
        "--columns",
        type=ParsedType("names", lambda text: text.split(",")),
        help="Name all columns, as in time,node,-,temperature, where - skips one. Replaces a header.",
    ),
    click.option("--ignore", metavar="COLUMN", multiple=True, help="Leave out a column. May be repeated."),
    click.option(
        "--node-column",
        metavar="COLUMN",
        multiple=True,
        help="The column that names the node. May be repeated.",
    ),
    click.option(
        "--node",
        metavar="NAME",
        help="The trace has no node column and is all from this node. {file} is the file's name.",
    ),
    click.option(
        "--quantity", metavar="NAME", help="The trace has one column per node, all of this quantity."
    ),
    click.option(
        "--source",
        metavar="NAME",
        default=DEFAULT_SOURCE,
        help="The source or preset whose settings apply to the rows.",
    ),
    click.option("--on-change", is_flag=True, help="The trace has a row only where a value changed."),
    click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        help="A word or number that means no value. May be repeated.",
    ),
    decimal_option,
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"]),
        help="Day, month or year first, if 03/04/2024 is ambiguous.",
    ),
    click.option(
        "--time-unit",
        type=click.Choice(["seconds", "days"]),
        help="Whether 45355.42 is seconds since 1970 or a spreadsheet's day number.",
    ),
    click.option(
        "--timezone",
        type=ParsedType("zone", parse_zone),
        help="Zone of times without an offset, such as Europe/Oslo or UTC-07:00. [default: UTC]",
    ),
    click.option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16. [default: utf-8]"),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook. [default: the first]"),
]


def trace_options(command: Command) -> Command:
    """Add the options that determine how a trace is read, and pass them on as `trace_format`."""

    @functools.wraps(command)
    def call_with_format(*args: Any, **options: Any) -> Any:
        fields = {field.name: options.pop(field.name) for field in dataclasses.fields(TraceFormat)}
        return command(*args, trace_format=TraceFormat(**fields), **options)

    decorated: Command = call_with_format
    for option in reversed(_TRACE_OPTIONS):
        decorated = option(decorated)
    return decorated


def load_trace(
    paths: Path | Sequence[Path], trace_format: TraceFormat, sources: Mapping[str, SourceConfig] | None = None
) -> Trace:
    """Read a trace with a progress bar, then print its warnings."""
    files = open_trace_files([paths] if isinstance(paths, Path) else paths, trace_format)
    with create_progress_bar("Reading", sum(file.size for file in files)) as bar:
        trace = read_trace(files, trace_format, bar.update, sources)
    for warning in trace.warnings:
        click.echo(warning, err=True)
    return trace
