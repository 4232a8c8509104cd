"""The engine's inputs and outputs. Times are seconds since the Unix epoch."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Literal, Self, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from sinknode.types import BoolArray, Float64Array, IndexArray

IncidentKind = Literal["event", "fault", "silent", "limit"]
IncidentState = Literal["open", "update", "closed"]
Severity = Literal["info", "warning", "critical"]
SignalKind = Literal["inertial", "switching"]
"""Whether a quantity cannot jump (temperature), or jumps and rests at a floor (power)."""

INCIDENT_KINDS: tuple[IncidentKind, ...] = get_args(IncidentKind)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""In ascending order."""

DEFAULT_SOURCE = "default"

SeriesKey = tuple[str, str, str]
"""Source, node and quantity."""


class Reading(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """The values that one node reported at one time. NaN is a value reported as missing."""

    time: float
    node: str
    values: dict[str, float]
    source: str = DEFAULT_SOURCE


@dataclass(frozen=True, slots=True)
class ReadingBatch:
    """Readings as columns, with one element per value.

    Adjacent values with the same time, source and node are one reading, until a quantity repeats.
    """

    times: Float64Array
    series_indices: IndexArray
    """Indices into `series`."""
    values: Float64Array
    series: Sequence[SeriesKey]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, selection: slice) -> ReadingBatch:
        return ReadingBatch(
            self.times[selection], self.series_indices[selection], self.values[selection], self.series
        )

    @classmethod
    def from_readings(cls, readings: Iterable[Reading]) -> Self:
        series: dict[SeriesKey, int] = {}
        elements = (
            (reading.time, series.setdefault((reading.source, reading.node, quantity), len(series)), value)
            for reading in readings
            for quantity, value in reading.values.items()
        )
        table = np.fromiter(elements, [("time", np.float64), ("series", np.intp), ("value", np.float64)])
        return cls(table["time"], table["series"], table["value"], list(series))

    def iter_readings(self) -> Iterator[Reading]:
        reading = None
        columns = self.times.tolist(), self.series_indices.tolist(), self.values.tolist()
        for time, series_index, value in zip(*columns, strict=True):
            source, node, quantity = self.series[series_index]
            if reading is None:
                reading = Reading(time, node, {}, source)
            elif (time, node, source) != (reading.time, reading.node, reading.source) or (
                quantity in reading.values
            ):
                yield reading
                reading = Reading(time, node, {}, source)
            reading.values[quantity] = value
        if reading is not None:
            yield reading


class Availability(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """A source's own notice that a node has gone offline or is online again."""

    time: float
    source: str
    node: str | None
    """None stands for every node of the source, as when its bridge stops."""
    is_online: bool


class Quality(IntEnum):
    GOOD = 0
    UNCHECKED = 1
    REPLACED = 2
    REJECTED = 3
    FILLED = 4
    MISSING = 5
    SUSPECT = 6


QUALITY_NAMES = tuple(quality.name.lower() for quality in Quality)


@dataclass(frozen=True, slots=True)
class CleanSlot:
    """The final values of one slot, as columns with a row per series, sorted by node and quantity.

    NaN is an empty cell. Successive slots with the same rows share their `nodes` and `quantities` lists.
    """

    time: float
    period: float
    nodes: list[str]
    quantities: list[str]
    value: Float64Array
    raw: Float64Array
    margin: Float64Array
    quality: NDArray[np.uint8]
    fault_probability: Float64Array
    """NaN where the model scored no reading."""
    is_held: BoolArray
    """The row repeats an earlier reading of an on-change source."""
    source: str = DEFAULT_SOURCE


class IncidentMessage(msgspec.Struct, frozen=True, omit_defaults=True):
    """One state change of an incident. Encoded as JSON, it is the published payload."""

    id: str
    kind: IncidentKind
    state: IncidentState
    time: datetime
    start: datetime
    nodes: list[str]
    quantities: list[str]
    magnitude: float
    text: str
    # `omit_defaults` never omits the result of a factory, so the severity is always encoded.
    severity: Severity = msgspec.field(default_factory=lambda: "warning")
    """A closing message keeps the highest severity that its incident reached."""
    value: float | None = None
    baseline: float | None = None
    unit: str | None = None
    cause: str | None = None
    confidence: float | None = None
    features: dict[str, float] | None = None


class LateReading(msgspec.Struct, frozen=True):
    """A reading that arrived after its slot was final, or whose time is implausible."""

    reading: Reading


Output = CleanSlot | IncidentMessage | LateReading


def make_incident_id(kind: IncidentKind, open_time: float, nodes: list[str], quantities: list[str]) -> str:
    """Return an id that depends only on the arguments, so that a receiver can drop a redelivery."""
    encoded = msgspec.json.encode([kind, float(open_time), sorted(nodes), sorted(quantities)])
    return hashlib.sha256(encoded).hexdigest()[:16]
