"""The options that determine how a trace is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

from sinknode.records import DEFAULT_SOURCE
from sinknode.traces.cells.numbers import DecimalMark
from sinknode.traces.cells.timestamps import DateOrder, TimeUnit


@dataclass(frozen=True, kw_only=True)
class TraceFormat:
    """Each field is a command-line option and a keyword of `clean_trace`. docs/traces.md describes them."""

    columns: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    node_column: Sequence[str] = ()
    node: str | None = None
    quantity: str | None = None
    source: str = DEFAULT_SOURCE
    on_change: bool = False
    missing: Sequence[str] = ()
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    time_unit: TimeUnit | None = None
    timezone: tzinfo | None = None
    encoding: str | None = None
    sheet: str | None = None
