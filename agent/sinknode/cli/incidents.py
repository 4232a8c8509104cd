"""`sinknode incidents`: lists or exports the incidents in an agent's store."""

import csv
import math
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import click
import msgspec

from sinknode.cli.gateway_options import state_options
from sinknode.cli.options import OUTPUT_FILE
from sinknode.cli.store_export import open_export_file
from sinknode.errors import InputError
from sinknode.history.incident_table import IncidentFilter, IncidentSummary, iter_incidents
from sinknode.names import escape_formula, quote_text
from sinknode.records import INCIDENT_KINDS, SEVERITIES, IncidentKind, Severity
from sinknode.status.terminal import INCIDENT_HEADER, format_incident
from sinknode.storage.database import FORMAT_VERSION, open_store
from sinknode.times import format_iso_time, parse_duration

_FORMAT_BY_SUFFIX = {".csv": "csv", ".jsonl": "jsonl", ".json": "jsonl"}


def _parse_time(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    """Parse a duration before now, or an ISO 8601 time, which is local unless it has an offset."""
    if text is None:
        return None
    try:
        return datetime.fromisoformat(text).astimezone().timestamp()
    except ValueError:
        try:
            return time.time() - parse_duration(text)
        except ValueError:
            raise click.BadParameter(
                f"expected a duration such as 12h or a time such as 2024-03-04T22:00, not {quote_text(text)}"
            ) from None


@click.command(name="incidents")
@click.option("--since", metavar="TIME", callback=_parse_time, help="A duration ago (12h), or a local time.")
@click.option("--until", metavar="TIME", callback=_parse_time, help="In the same forms as --since.")
@click.option(
    "--severity",
    type=click.Choice(SEVERITIES),
    default="info",
    help="The lowest severity to list; `warning` lists the alerts.",
)
@click.option("--kind", type=click.Choice(INCIDENT_KINDS), help="Only incidents of this kind.")
@click.option("--node", metavar="NAME", help="Only incidents of this node.")
@click.option("--open", "is_open_only", is_flag=True, help="Only incidents that are still open.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "csv", "jsonl"]),
    help="[default: by the suffix of --out, else text]",
)
@click.option("--out", type=OUTPUT_FILE, help="The file to write. [default: standard output]")
@state_options
def list_incidents(
    since: float | None,
    until: float | None,
    severity: Severity,
    kind: IncidentKind | None,
    node: str | None,
    is_open_only: bool,
    output_format: str | None,
    out: Path | None,
    state_directory: Path,
) -> None:
    """List the incidents of the last year, oldest first. The agent may be running or stopped."""
    if since is not None and until is not None and since > until:
        raise click.UsageError("--since must be earlier than --until")
    incident_filter = IncidentFilter(
        start=math.inf if is_open_only else -math.inf if since is None else since,
        end=math.inf if until is None else until,
        severities=SEVERITIES[SEVERITIES.index(severity) :],
        kind=kind,
        node=node,
    )
    output_format = output_format or _FORMAT_BY_SUFFIX.get(out.suffix.lower() if out else "", "text")
    write_incidents = {"text": _write_text, "csv": _write_csv, "jsonl": _write_jsonl}[output_format]
    with open_store(state_directory) as store:
        if store.read_format_version() < FORMAT_VERSION:
            raise InputError(
                f"{state_directory} has no incident history until `sinknode run` has upgraded it"
            )
        with open_export_file(out) as file:
            write_incidents(file, iter_incidents(store.db, incident_filter))


def _write_text(file: TextIO, incidents: Iterator[IncidentSummary]) -> None:
    if first := next(incidents, None):
        file.write(f"{INCIDENT_HEADER}\n{format_incident(first)}\n")
        file.writelines(f"{format_incident(incident)}\n" for incident in incidents)
    else:
        click.echo("no incidents match", err=True)


def _write_csv(file: TextIO, incidents: Iterable[IncidentSummary]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(IncidentSummary.__struct_fields__)
    for incident in incidents:
        cells = (
            ", ".join(cell) if isinstance(cell, list) else cell for cell in _to_record(incident).values()
        )
        writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in cells)


def _write_jsonl(file: TextIO, incidents: Iterable[IncidentSummary]) -> None:
    file.writelines(f"{msgspec.json.encode(_to_record(incident)).decode()}\n" for incident in incidents)


def _to_record(incident: IncidentSummary) -> dict[str, Any]:
    """Return the fields of `incident`, with its times in ISO 8601 like those of every other export."""
    record = msgspec.structs.asdict(incident)
    for name in ("start", "end", "updated"):
        if record[name] is not None:
            record[name] = format_iso_time(record[name])
    return record
