"""Reads one or more trace files as one trace."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from sinknode.errors import InputError
from sinknode.files import TMPDIR_HINT
from sinknode.names import describe_unknown_name, quote_text
from sinknode.records import DEFAULT_SOURCE, Availability
from sinknode.sources.config import SourceConfig, get_preset_names, load_sources
from sinknode.times import DAY_SECONDS, format_iso_time
from sinknode.traces.checks.merged_sensors import MergedSensorCheck
from sinknode.traces.checks.misdated import DayHistogram
from sinknode.traces.checks.sentinels import SentinelFinder, compute_valid_range
from sinknode.traces.external_sort import TimePartitioner, regroup_into_runs
from sinknode.traces.format import TraceFormat
from sinknode.traces.mqtt_log import LogParser, is_mqtt_log
from sinknode.traces.roles.assignment import map_columns
from sinknode.traces.series import FileReport, Records, SeriesTable
from sinknode.traces.table_parser import TableParser
from sinknode.traces.tables.headings import TIME_HEADINGS
from sinknode.traces.tables.table_reader import TableReader
from sinknode.traces.tables.text import ProgressCallback, TextFile, open_text_file
from sinknode.traces.trace import Trace

__all__ = ["Trace", "TraceFormat", "open_trace_files", "read_trace"]


def open_trace_files(paths: Iterable[Path], trace_format: TraceFormat) -> list[TextFile]:
    return [open_text_file(path, trace_format.encoding, trace_format.sheet) for path in paths]


def read_trace(
    files: Path | Sequence[TextFile],
    trace_format: TraceFormat | None = None,
    on_progress: ProgressCallback | None = None,
    sources: Mapping[str, SourceConfig] | None = None,
) -> Trace:
    """Return the readings of `files`. Without `sources`, every preset applies under its own name."""
    trace_format = trace_format or TraceFormat()
    if isinstance(files, Path):
        files = open_trace_files([files], trace_format)
    sources = sources or load_sources(get_preset_names())
    if trace_format.source not in (DEFAULT_SOURCE, *sources):
        raise InputError(f"--source: {describe_unknown_name('source', trace_format.source, sources)}")
    try:
        return _TraceBuilder(files, trace_format, sources).build_trace(on_progress)
    except OSError as error:
        raise InputError(f"cannot sort the trace in a temporary file: {error}. {TMPDIR_HINT}") from error


class _TraceBuilder:
    def __init__(
        self, files: Sequence[TextFile], trace_format: TraceFormat, sources: Mapping[str, SourceConfig]
    ) -> None:
        self._files, self._format = files, trace_format
        self._name = str(files[0].name) if len(files) == 1 else f"{files[0].name} and {len(files) - 1} more"
        self._series_table = SeriesTable(sources)
        self._reports = [FileReport(str(file.name), list(file.notes)) for file in files]
        self._notices: list[Availability] = []

    def build_trace(self, on_progress: ProgressCallback | None) -> Trace:
        keys = self._series_table.keys
        partitioner, days, merge_check = TimePartitioner(), DayHistogram(), MergedSensorCheck(keys)
        for run in regroup_into_runs(self._iter_records(on_progress)):
            partitioner.add_run(run)
            days.update(run["time"])
            merge_check.add_in_file_order(run)

        trace, sentinels = Trace(self._series_table, self._notices), SentinelFinder(keys)
        for report in self._reports:
            trace.warnings += report.format_warnings()
            trace.bad_line_count += report.bad_line_count
            trace.drops += report.drops
        for records in self._drop_misdated(partitioner.iter_partitions(), days.find_misdated_days(), trace):
            sentinels.update(records)
            merge_check.add_in_time_order(trace.append_partition(records))
        if not len(trace):
            drops = (f"{count:,} values {cause}" for cause, count in trace.drops.items())
            raise InputError("\n".join([f"{self._name} has no usable readings", *trace.warnings, *drops]))

        try:
            notes = merge_check.check_series(any(report.has_unzoned_times for report in self._reports))
        except ValueError as error:
            raise InputError(f"{self._name}: {error}") from error
        for (source, quantity), codes in sentinels.find_error_codes().items():
            trace.valid_ranges[source, quantity] = compute_valid_range(codes)
            notes.append(f"error codes in {quote_text(quantity)}: {', '.join(f'{code:g}' for code in codes)}")
        trace.warnings += (f"{self._name}: {note}" for note in notes)
        return trace

    def _iter_records(self, on_progress: ProgressCallback | None) -> Iterator[Records]:
        file_nodes = _name_nodes_after_files([file.name for file in self._files])
        for file, file_node, report in zip(self._files, file_nodes, self._reports, strict=True):
            try:
                yield from self._open_file(file, file_node, report, on_progress)
            except InputError as error:
                raise InputError("\n  ".join([str(error), *file.notes])) from error

    def _open_file(
        self, file: TextFile, file_node: str, report: FileReport, on_progress: ProgressCallback | None
    ) -> Iterator[Records]:
        trace_format, series_table = self._format, self._series_table
        if not trace_format.columns and is_mqtt_log(file.read_sample()):
            log_parser = LogParser(series_table, trace_format.timezone, report, self._notices.append)
            return log_parser.iter_records(file, on_progress)
        table = TableReader(file, TIME_HEADINGS)
        mapping = map_columns(table, trace_format, file_node, len(self._files))
        report.notes += mapping.notes
        return TableParser(table, mapping, trace_format, series_table, report).iter_records(on_progress)

    def _drop_misdated(
        self, partitions: Iterable[Records], days: list[int], trace: Trace
    ) -> Iterator[Records]:
        """Yield the non-empty `partitions` without the records of `days`, which are counted in `trace`."""
        cause = "dated far from the other rows"
        for records in partitions:
            if days and (is_misdated := np.isin(records["time"] // DAY_SECONDS, days)).any():
                if not trace.drops[cause]:
                    time = format_iso_time(records["time"][is_misdated].min())
                    trace.warnings.append(f"{self._name}: rows {cause} are left out, such as at {time}")
                trace.drops[cause] += int(np.count_nonzero(is_misdated))
                records = records[~is_misdated]
            if len(records):
                yield records


def _name_nodes_after_files(paths: Sequence[Path]) -> list[str]:
    """Return each file's name up to its first dot, or as much of its path as distinguishes the files."""
    names = [path.name.split(".")[0] for path in paths]
    absolute_paths = [Path(str(path.absolute()).removesuffix(".gz")) for path in paths]
    if len(set(names)) == len(set(absolute_paths)):
        return names
    root = os.path.commonpath([path.parent for path in absolute_paths])
    return [path.relative_to(root).with_suffix("").as_posix() for path in absolute_paths]
