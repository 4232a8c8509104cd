"""The table of fault incidents in which a user enters the true causes."""

import difflib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from sinknode.errors import InputError
from sinknode.incidents.cause_features import CAUSES, FEATURE_NAMES
from sinknode.names import escape_formula, quote_text
from sinknode.records import IncidentMessage
from sinknode.times import format_iso_time
from sinknode_export.classify.dataset import LabelledDataset
from sinknode_export.tables import write_csv

CAUSE_COLUMN = "cause"
_HEADER = [
    "id",
    "nodes",
    "quantities",
    "start",
    "end",
    "text",
    "predicted",
    "confidence",
    CAUSE_COLUMN,
    *FEATURE_NAMES,
]


def write_incidents(events: Path, path: Path) -> int:
    """Write one row per closed fault in the JSON Lines file `events`, and return the row count."""
    # A redelivered message has the same id.
    rows = {
        fault.id: _format_row(fault, fault.features) for fault in _read_messages(events) if fault.features
    }
    if not rows:
        raise InputError(f"{events} has no closed fault incident")
    write_csv(path, _HEADER, rows.values())
    return len(rows)


def validate_cause_labels(examples: LabelledDataset, path: Path) -> None:
    """Raise InputError for a label that is a near match of a built-in cause. Other new labels are allowed."""
    for label in sorted({label.lower() for label in examples.labels.tolist()} - set(CAUSES)):
        if matches := difflib.get_close_matches(label, CAUSES, n=1, cutoff=0.75):
            raise InputError(f"{path}: unknown cause {quote_text(label)}; did you mean {matches[0]!r}?")


def _read_messages(events: Path) -> Iterator[IncidentMessage]:
    with events.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield msgspec.json.decode(line, type=IncidentMessage)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise InputError(
                    f"{events}, line {line_number}: not a sinknode incident message ({error})"
                ) from error


def _format_row(fault: IncidentMessage, features: dict[str, float]) -> list[object]:
    times = [format_iso_time(time.timestamp()) for time in (fault.start, fault.time)]
    text_cells = [
        fault.id,
        ", ".join(fault.nodes),
        ", ".join(fault.quantities),
        *times,
        fault.text,
        fault.cause or "",
    ]
    return [*map(escape_formula, text_cells), fault.confidence, "", *map(features.get, FEATURE_NAMES)]
