"""`clean_trace`: `sinknode process` as a function."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import msgspec

from sinknode.api.engine_setup import EngineSetup, PathArgument, TraceRun
from sinknode.errors import InputError, format_validation_error
from sinknode.records import CleanSlot, IncidentMessage
from sinknode.times import parse_zone
from sinknode.traces.cells.numbers import DecimalMark
from sinknode.traces.cells.timestamps import DateOrder, TimeUnit
from sinknode.traces.reader import TraceFormat, open_trace_files, read_trace
from sinknode.types import Locations

if TYPE_CHECKING:
    from narwhals.typing import IntoDataFrame, IntoFrame

    from sinknode.api.frames import Backend


class TraceWarning(UserWarning):
    """Part of a trace was left out or reinterpreted. `sinknode process` prints the same text."""


@dataclass(frozen=True)
class TraceResult[Frame]:
    values: Frame
    """The columns of the clean CSV, and `fault_probability`."""
    incidents: list[IncidentMessage]
    """The latest message of each incident, in the order in which they opened."""
    messages: list[IncidentMessage]
    """All messages, as `--events` has them."""
    drops: Counter[str]
    """The readable values that are not in `values`, by cause."""
    bad_line_count: int


class TraceOptions(TypedDict, total=False):
    """The options of `sinknode process`. A repeatable option takes one string or several."""

    config: PathArgument | None
    period: float | str | None
    lag: int | None
    locations: PathArgument | Locations | None
    models: PathArgument | None
    columns: Sequence[str] | None
    ignore: str | Sequence[str]
    node_column: str | Sequence[str]
    node: str | None
    quantity: str | None
    source: str
    on_change: bool
    missing: str | Sequence[str]
    decimal: DecimalMark | None
    date_order: DateOrder | None
    time_unit: TimeUnit | None
    timezone: str | tzinfo | None
    encoding: str | None
    sheet: str | None


@overload
def clean_trace[Frame: IntoDataFrame](data: Frame, **options: Unpack[TraceOptions]) -> TraceResult[Frame]: ...
@overload
def clean_trace(
    data: PathArgument | Sequence[PathArgument] | IntoFrame,
    *,
    backend: Backend | None = None,
    **options: Unpack[TraceOptions],
) -> TraceResult[Any]: ...
def clean_trace(data: Any, *, backend: Backend | None = None, **options: Any) -> TraceResult[Any]:
    """Clean a trace, fill its gaps and list its incidents, exactly as `sinknode process` does.

    `data` is a path, a list of paths, or a pandas or polars frame, in any trace layout. The values are a
    frame of the library `backend`: by default that of `data`, or else pandas if it is installed.
    Raises InputError for unusable input, and issues a TraceWarning for each part that was not read as it is.
    """
    from sinknode.api import frames  # Deferred: `process` and `StreamCleaner` need no frame library.

    if unknown_names := options.keys() - TraceOptions.__annotations__.keys():
        raise TypeError(f"clean_trace() got an unexpected keyword argument {min(unknown_names)!r}")
    setup = EngineSetup(
        *(options.pop(name, None) for name in ("config", "period", "lag", "locations", "models"))
    )
    trace_format = _build_trace_format(options)
    paths = [data] if isinstance(data, str | PathLike) else data
    if isinstance(paths, list | tuple) and paths:
        backend = backend or frames.find_default_backend()
        files = open_trace_files(map(Path, paths), trace_format)
    else:
        file, data_backend = frames.write_frame(data)
        files, backend = [file], backend or data_backend
    trace = read_trace(files, trace_format, sources=setup.sources)
    for warning in trace.warnings:
        warnings.warn(warning, TraceWarning, stacklevel=2)

    run, parts = TraceRun(setup, trace), []
    messages: list[IncidentMessage] = []
    for outputs in run.iter_output_batches():
        parts.append(
            frames.build_frame([output for output in outputs if isinstance(output, CleanSlot)], backend)
        )
        messages += (output for output in outputs if isinstance(output, IncidentMessage))
    incidents = list({message.id: message for message in messages}.values())
    return TraceResult(frames.concatenate_frames(parts), incidents, messages, run.drops, trace.bad_line_count)


def _build_trace_format(options: dict[str, Any]) -> TraceFormat:
    zone = options.pop("timezone", None)
    for name in ("ignore", "node_column", "missing"):
        if isinstance(options.get(name), str):
            options[name] = [options[name]]
    try:
        options["timezone"] = parse_zone(zone) if isinstance(zone, str) else zone
        return msgspec.convert(options, TraceFormat)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(format_validation_error(error)) from error
