"""The series of a trace, and the records that refer to them by index."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from sinknode.errors import InputError
from sinknode.names import normalize_name, validate_name
from sinknode.records import DEFAULT_SOURCE, SeriesKey
from sinknode.sources.config import SourceConfig, get_base_source_name, load_sources
from sinknode.sources.name_filter import NameFilter
from sinknode.traces.cells.numbers import SWITCH_UNIT
from sinknode.traces.cells.units import get_unit_exponent

RECORD_DTYPE = np.dtype([("time", np.float64), ("value", np.float64), ("series", np.int64)])
Records = NDArray[np.void]
"""One element of RECORD_DTYPE per value."""

MAX_SERIES_COUNT = 500_000
IGNORED_SERIES = -1
IGNORED_CAUSE = "ignored by the config"
_REPORTED_ERROR_COUNT = 5


@dataclass
class FileReport:
    """The notes, errors and drop counts of one file."""

    name: str
    notes: list[str] = field(default_factory=list)
    bad_line_count: int = 0
    first_errors: list[str] = field(default_factory=list)
    drops: Counter[str] = field(default_factory=Counter)
    """Readable values that were left out, by cause."""
    has_unzoned_times: bool = False
    """Whether a time without an offset was taken as UTC by default."""

    def add_errors(self, reasons: Mapping[int, str]) -> None:
        """Count the lines in `reasons`, which is keyed by line number."""
        self.bad_line_count += len(reasons)
        line_numbers = sorted(reasons)[: _REPORTED_ERROR_COUNT - len(self.first_errors)]
        self.first_errors += [f"line {number}: {reasons[number]}" for number in line_numbers]

    def format_warnings(self) -> list[str]:
        warnings = [f"{self.name}: {note}" for note in self.notes]
        if count := self.bad_line_count:
            warnings.append(
                "\n  ".join([f"{self.name}: {count:,} bad line{'s' * (count > 1)}", *self.first_errors])
            )
        return warnings


class SeriesTable:
    """Assigns indices to series, after the aliases, renames and ignore lists of `sources`."""

    def __init__(self, sources: Mapping[str, SourceConfig]) -> None:
        self.keys: list[SeriesKey] = []
        self.units: list[str | None] = []
        self._indices: dict[SeriesKey, int] = {}
        self.sources = sources
        self._get_name_filter = cache(self._create_name_filter)

    def add(self, key: SeriesKey, unit: str | None = None) -> int:
        """Return the index of `key`, adding it with `unit` if it is new."""
        if (index := self._indices.setdefault(key, len(self.keys))) == len(self.keys):
            if index == MAX_SERIES_COUNT:
                raise InputError(
                    f"the trace has over {MAX_SERIES_COUNT:,} series, which is the limit. "
                    "If the wrong column names the nodes, give the right one as --node-column"
                )
            self.keys.append(key)
            self.units.append(unit)
        return index

    def resolve(self, key: SeriesKey, unit: str | None, is_dump: bool) -> tuple[int, int]:
        """Return the index for a value of `key` in `unit`, and the power of ten to the series' own unit.

        A value in a unit of another kind goes to a series of its own, named `quantity (unit)`.
        """
        source, raw_node, raw_quantity = key
        name_filter = self._get_name_filter(get_base_source_name(source), is_dump)
        node, quantity = name_filter.resolve_node(raw_node), name_filter.resolve_quantity(raw_quantity)
        if node is None or quantity is None:
            return IGNORED_SERIES, 0
        node, quantity = normalize_name(node), normalize_name(quantity)
        if unit == SWITCH_UNIT:
            return self.add((source, node, name_filter.resolve_switch(quantity))), 0
        index = self.add((source, node, quantity), unit)
        self.units[index] = series_unit = self.units[index] or unit
        exponent = get_unit_exponent(unit, series_unit) if unit and series_unit else 0
        if exponent is None:
            return self.add((source, node, validate_name(f"{quantity} ({unit})")), unit), 0
        return index, exponent

    def _create_name_filter(self, source_name: str, is_dump: bool) -> NameFilter:
        source = self.sources.get(source_name) or load_sources()[DEFAULT_SOURCE]
        # `only` lists names as they were sent, and a dump has them after renaming.
        return NameFilter(msgspec.structs.replace(source, only=("*",)) if is_dump else source)
