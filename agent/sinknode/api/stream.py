"""`StreamCleaner`: the engine for a program that feeds it readings."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from sinknode.api.engine_setup import EngineSetup, PathArgument
from sinknode.engine.core import Engine
from sinknode.errors import InputError
from sinknode.names import describe_unknown_name
from sinknode.records import DEFAULT_SOURCE, QUALITY_NAMES, CleanSlot, IncidentMessage, Output, Reading
from sinknode.sources.config import build_source_settings, load_sources
from sinknode.sources.name_filter import NameFilter
from sinknode.times import to_datetime
from sinknode.traces.series import IGNORED_CAUSE
from sinknode.types import Locations


class CleanValue(NamedTuple):
    """One row of the clean CSV, and its fault probability. None is an empty cell."""

    time: datetime
    node: str
    quantity: str
    value: float | None
    raw: float | None
    quality: str
    margin: float | None
    fault_probability: float | None


@dataclass(frozen=True)
class StreamResult:
    """What became final during one call."""

    values: list[CleanValue] = field(default_factory=list)
    messages: list[IncidentMessage] = field(default_factory=list)
    late_readings: list[Reading] = field(default_factory=list)
    """Readings that arrived after their slot was final, or whose time is implausible. They are unchecked."""


class StreamCleaner:
    """Cleans readings as they arrive. It starts no thread, reads no clock and is not thread-safe.

    `config`, `period`, `lag`, `locations` and `models` are the options of `sinknode process`. With
    `clock="data"`, the readings' own times end slots. With `clock="wall"`, only `advance_clock` does, so
    the silence of every node at once is detected too. `snapshot` continues from `create_snapshot`.
    """

    def __init__(
        self,
        *,
        config: PathArgument | None = None,
        period: float | str | None = None,
        lag: int | None = None,
        locations: PathArgument | Locations | None = None,
        models: PathArgument | None = None,
        clock: Literal["data", "wall"] = "data",
        snapshot: bytes | None = None,
    ) -> None:
        if clock not in ("data", "wall"):
            raise InputError(f"clock must be 'data' or 'wall', not {clock!r}")
        setup = EngineSetup(config, period, lag, locations, models, clock)
        sources = load_sources() | (setup.sources or {})
        settings = msgspec.structs.replace(setup.settings, sources=build_source_settings(sources))
        self._clock = clock
        self._name_filters = {name: NameFilter(source) for name, source in sources.items()}
        self._engine = (
            Engine(settings, setup.models)
            if snapshot is None
            else Engine.restore(snapshot, settings, setup.models)
        )

    @property
    def drops(self) -> Counter[str]:
        """The values that reached no slot, by cause."""
        return self._engine.drops.copy()

    def add_reading(
        self,
        time: datetime | float,
        node: str,
        values: Mapping[str, float | None],
        *,
        source: str = DEFAULT_SOURCE,
    ) -> StreamResult:
        """Add the `values` of `node`, by quantity, at an aware datetime or at seconds since 1970.

        None and NaN are values reported as missing, and a bool is a switch. The config's `source` renames
        and ignores nodes and quantities. InputError for an invalid argument leaves the cleaner unchanged.
        """
        if source not in self._name_filters:
            raise InputError(describe_unknown_name("source", source, self._name_filters))
        name_filter, seconds = self._name_filters[source], _convert_time(time)
        resolved_values: dict[str, float] = {}
        try:
            resolved_node = name_filter.resolve_node(node)
            for name, value in values.items():
                if resolved_node and (quantity := name_filter.resolve_quantity(name)):
                    if isinstance(value, bool | np.bool_):
                        quantity = name_filter.resolve_switch(quantity)
                    resolved_values[quantity] = math.nan if value is None else float(value)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"invalid reading of node {node!r}: names must be text and values numbers: {error}"
            ) from error
        if ignored_count := len(values) - len(resolved_values):
            self._engine.drops[IGNORED_CAUSE] += ignored_count
        if not resolved_node or not resolved_values:
            return StreamResult()
        return _collect_outputs(
            self._engine.receive(Reading(seconds, resolved_node, resolved_values, source))
        )

    def advance_clock(self, now: datetime | float) -> StreamResult:
        """End the slots before `now`. Call it at least once a period."""
        if self._clock != "wall":
            raise InputError("advance_clock needs a StreamCleaner with clock='wall'")
        return _collect_outputs(self._engine.tick(_convert_time(now)))

    def finish(self) -> StreamResult:
        """Make all open slots final, because the input has ended."""
        return _collect_outputs(self._engine.finish())

    def get_open_incidents(self) -> list[IncidentMessage]:
        """Return the latest message of each open incident."""
        return self._engine.get_open_incidents()

    def create_snapshot(self) -> bytes:
        """Return all state, including open slots and open incidents."""
        return self._engine.create_snapshot()


def _convert_time(time: datetime | float) -> float:
    if isinstance(time, datetime) and time.utcoffset() is not None:
        return time.timestamp()
    if isinstance(time, int | float | np.integer | np.floating) and math.isfinite(time):
        return float(time)
    raise InputError(f"time must be a datetime with a time zone, or seconds since 1970, not {time!r}")


def _collect_outputs(outputs: Iterable[Output]) -> StreamResult:
    result = StreamResult()
    for output in outputs:
        if isinstance(output, CleanSlot):
            result.values.extend(_iter_values(output))
        elif isinstance(output, IncidentMessage):
            result.messages.append(output)
        else:
            result.late_readings.append(output.reading)
    return result


def _iter_values(slot: CleanSlot) -> Iterator[CleanValue]:
    values, raws, margins, probabilities = (
        [None if math.isnan(number) else number for number in column.tolist()]
        for column in (slot.value, slot.raw, slot.margin, slot.fault_probability)
    )
    times = [to_datetime(slot.time)] * len(values)
    qualities = [QUALITY_NAMES[code] for code in slot.quality.tolist()]
    return map(
        CleanValue,
        times,
        slot.nodes,
        slot.quantities,
        values,
        raws,
        qualities,
        margins,
        probabilities,
        strict=True,
    )
