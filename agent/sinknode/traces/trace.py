"""A trace that has been read: its values in time order, and what they imply for the engine's settings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter

import msgspec
import numpy as np

from sinknode.engine.settings import ON_CHANGE_SUFFIX, SourceSettings
from sinknode.records import DEFAULT_SOURCE, Availability, Reading, ReadingBatch, SeriesKey
from sinknode.sources.config import (
    SourceConfig,
    build_source_settings,
    get_base_source_name,
    load_sources,
)
from sinknode.traces.external_sort import RecordFile
from sinknode.traces.factorize import factorize
from sinknode.traces.series import Records, SeriesTable


class Trace:
    """Readings in a temporary file, sorted by time, node and quantity. It can be iterated repeatedly."""

    def __init__(self, series_table: SeriesTable, notices: Sequence[Availability]) -> None:
        self._series_table = series_table
        self._notices = sorted(notices, key=attrgetter("time"))
        keys = series_table.keys
        order = sorted(range(len(keys)), key=lambda index: (keys[index][1], keys[index][0], keys[index][2]))
        # Sorted, so that the engine's input does not depend on the order of rows or columns.
        self.series: list[SeriesKey] = [keys[index] for index in order]
        self._ranks = np.argsort(order).astype(np.min_scalar_type(len(keys)))
        _, self._node_indices = factorize([key[:2] for key in self.series])
        self._file, self._batch_offsets = RecordFile(), [0]
        self._reading_count = 0
        self.start, self.end = math.inf, -math.inf
        self.valid_ranges: dict[tuple[str, str], tuple[float, float]] = {}
        """By source and quantity, for quantities that contain error codes."""
        self.warnings: list[str] = []
        self.bad_line_count = 0
        self.drops = Counter[str]()
        """Readable values that were left out, by cause."""

    @property
    def value_count(self) -> int:
        return self._file.record_count

    def __len__(self) -> int:
        return self._reading_count

    def __iter__(self) -> Iterator[Reading]:
        for batch in self.iter_batches():
            yield from batch.iter_readings()

    def iter_batches(self) -> Iterator[ReadingBatch]:
        for start, stop in pairwise(self._batch_offsets):
            records = self._file.read(start, stop)
            series_indices = self._ranks.astype(np.intp)[records["series"]]
            yield ReadingBatch(records["time"].copy(), series_indices, records["value"].copy(), self.series)

    def iter_inputs(self) -> Iterator[ReadingBatch | Availability]:
        """Yield the batches, split at the offline and online notices of an MQTT log."""
        notices = self._notices[::-1]
        for batch in self.iter_batches():
            while notices and notices[-1].time <= batch.times[-1]:
                if count := int(np.searchsorted(batch.times, notices[-1].time)):
                    yield batch[:count]
                batch = batch[count:]
                yield notices.pop()
            yield batch
        yield from reversed(notices)

    def append_partition(self, records: Records) -> Records:
        """Sort and store `records`, which are later than all before them. Return them sorted."""
        ranks = self._ranks[records["series"]]
        order = np.lexsort((ranks, records["time"]))
        times, ranks = records["time"][order], ranks[order]
        is_new_time = np.diff(times, prepend=-math.inf) > 0
        if (is_repeat := ~is_new_time & (ranks == np.roll(ranks, 1))).any():
            # A node's second value of each quantity at one time belongs to a second reading.
            positions = np.arange(len(order))
            occurrences = positions - np.maximum.accumulate(positions * ~is_repeat)
            regrouping = np.lexsort((occurrences, self._node_indices[ranks], times))
            order, ranks = order[regrouping], ranks[regrouping]
        is_new_node = np.diff(self._node_indices[ranks], prepend=-1) != 0
        self._reading_count += int(np.count_nonzero(is_new_time | is_new_node | (ranks <= np.roll(ranks, 1))))
        self.start, self.end = min(self.start, float(times[0])), float(times[-1])
        records = records.take(order)
        self._file.append(records)
        self._batch_offsets.append(self._file.record_count)
        return records

    def build_source_settings(self) -> dict[str, SourceSettings]:
        """Return the sources' settings, with the trace's units and ranges where they give none."""
        sources: Mapping[str, SourceConfig] = self._series_table.sources
        units: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for (source, _, quantity), unit in zip(
            self._series_table.keys, self._series_table.units, strict=True
        ):
            units[source][quantity].update([unit] if unit else [])
        all_settings = build_source_settings(dict(sources))
        for name, units_by_quantity in units.items():
            settings = all_settings.get(name) or _derive_settings(name, sources)
            # The engine has one unit per quantity, so it gets none where nodes differ.
            file_units = {
                quantity: found.pop()
                for quantity, found in units_by_quantity.items()
                if len(found) == 1 and settings.get_unit(quantity) is None
            }
            file_ranges = {key[1]: limits for key, limits in self.valid_ranges.items() if key[0] == name}
            all_settings[name] = msgspec.structs.replace(
                settings, units=file_units | settings.units, ranges=file_ranges | settings.ranges
            )
        return all_settings


def _derive_settings(name: str, sources: Mapping[str, SourceConfig]) -> SourceSettings:
    """Return the settings for a source name that occurs in a trace but not in the config."""
    source = sources.get(get_base_source_name(name)) or load_sources()[DEFAULT_SOURCE]
    if name.endswith(ON_CHANGE_SUFFIX):
        # A history of changes has no row for as long as a value stays the same.
        source = msgspec.structs.replace(source, on_change=True, heartbeat=source.heartbeat or math.inf)
    return build_source_settings({name: source})[name]
