"""Converts the rows of a table to records, a block of rows at a time."""

import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from sinknode.engine.settings import ON_CHANGE_SUFFIX
from sinknode.errors import InputError
from sinknode.names import MISSING_VALUE_TOKENS, parse_name_cell, validate_name
from sinknode.sources.config import get_base_source_name
from sinknode.traces.cells.numbers import ParsedValues
from sinknode.traces.cells.units import parse_unit, shift_decimal_point
from sinknode.traces.factorize import factorize
from sinknode.traces.format import TraceFormat
from sinknode.traces.local_time import RepeatedHourBuffer, compute_utc_offsets
from sinknode.traces.roles.mapping import ColumnMapping
from sinknode.traces.series import (
    IGNORED_CAUSE,
    IGNORED_SERIES,
    RECORD_DTYPE,
    FileReport,
    Records,
    SeriesTable,
)
from sinknode.traces.tables.headings import find_quantity_word, find_zone
from sinknode.traces.tables.table_reader import RowBlock, TableReader
from sinknode.traces.tables.text import ProgressCallback
from sinknode.types import BoolArray, Float64Array, IndexArray


class _RowKey(NamedTuple):
    source: str
    node_parts: tuple[str, ...]
    quantity: str | None
    unit: str | None


class TableParser:
    """Adds the table's series to `series_table`, and what cannot be read to `report`."""

    def __init__(
        self,
        table: TableReader,
        mapping: ColumnMapping,
        trace_format: TraceFormat,
        series_table: SeriesTable,
        report: FileReport,
    ) -> None:
        self._table, self._mapping, self._format = table, mapping, trace_format
        self._series_table, self._report = series_table, report
        self._resolve_series = cache(self._resolve_uncached_series)
        self._repeated_hours = RepeatedHourBuffer()

    def iter_records(self, on_progress: ProgressCallback | None) -> Iterator[Records]:
        """Yield the records in file order, except that those of a repeated hour come last."""
        for block in self._table.iter_blocks(on_progress):
            # A line is reported with the first of its errors, so later steps use `setdefault`.
            errors = block.errors
            if block.line_numbers:
                yield self._parse_block(block, errors)
            self._report.add_errors(errors)
        records, unresolved_count = self._repeated_hours.resolve()
        if unresolved_count:
            self._report.drops["in a repeated hour, in rows that are out of order"] += unresolved_count
        yield records

    def _parse_block(self, block: RowBlock, errors: dict[int, str]) -> Records:
        columns = self._mapping.value_columns
        times, repeat_shifts = self._parse_times(block, errors)
        row_keys, key_indices = self._parse_keys(block, ~np.isnan(times), errors)
        # Cells are indexed row by row, over the value columns only.
        cells = block.get_columns([column.column_index for column in columns])
        parsed = self._mapping.value_parser.parse_cells(cells)
        is_usable_row = ~np.isnan(times) & np.array([key is not None for key in row_keys])[key_indices]
        for cell_index, reason in parsed.errors.items():
            row_index, column_index = divmod(cell_index, len(columns))
            if is_usable_row[row_index]:
                errors.setdefault(block.line_numbers[row_index], f"{columns[column_index].heading}: {reason}")
        cell_indices = np.flatnonzero(self._find_values(cells, parsed) & is_usable_row.repeat(len(columns)))
        row_indices, column_indices = np.divmod(cell_indices, len(columns))

        shape = len(row_keys), len(columns), len(parsed.units)
        codes = np.ravel_multi_index(
            (key_indices[row_indices], column_indices, parsed.unit_indices[cell_indices]), shape
        )
        is_used_code = np.bincount(codes) > 0
        distinct_codes, code_indices = np.flatnonzero(is_used_code), (is_used_code.cumsum() - 1)[codes]
        resolved = [
            self._resolve_series(row_keys[key_index], column_index, parsed.units[unit_index])
            for key_index, column_index, unit_index in np.transpose(
                np.unravel_index(distinct_codes, shape)
            ).tolist()
        ]
        series_indices, exponents = np.array(resolved, np.int64).reshape(-1, 2).T.take(code_indices, axis=1)

        records = np.empty(len(cell_indices), RECORD_DTYPE)
        records["time"], records["series"] = times[row_indices], series_indices
        records["value"] = values = parsed.values[cell_indices]
        for index in np.flatnonzero(exponents).tolist():
            records["value"][index] = shift_decimal_point(float(values[index]), int(exponents[index]))
        if not (is_kept := series_indices != IGNORED_SERIES).all():
            self._report.drops[IGNORED_CAUSE] += int(np.count_nonzero(~is_kept))
            records, row_indices = records[is_kept], row_indices[is_kept]
        return self._repeated_hours.buffer_repeated(records, repeat_shifts[row_indices], times)

    def _parse_times(self, block: RowBlock, errors: dict[int, str]) -> tuple[Float64Array, Float64Array]:
        """Return each row's time, NaN if unusable, and how much later it is if it is in a second pass."""
        times, is_local, reasons = self._mapping.time_columns.parse_block(block)
        shifts = np.zeros(len(times))
        if is_local.any():
            offsets, shifts[is_local] = compute_utc_offsets(times[is_local], self._zone)
            times[is_local] -= offsets
            for index in np.flatnonzero(shifts < 0).tolist():
                times[index] = np.nan
                reasons[index] = f"{self._zone} skips this time. For a fixed offset, use --timezone UTC+HH:MM"
        for index, reason in reasons.items():
            # A comment or an annotation has no time, and is no error.
            if not block.cells[index * block.width].startswith("#"):
                errors.setdefault(block.line_numbers[index], reason)
        return times, shifts

    @cached_property
    def _zone(self) -> tzinfo:
        given_zone = self._format.timezone
        try:
            heading_zone = find_zone(self._mapping.time_heading)
        except ValueError as error:
            if given_zone is None:
                raise InputError(f"{self._table.path}: {error}") from error
            return given_zone
        if heading_zone and given_zone and heading_zone != given_zone:
            self._report.notes.append(
                f"times are read in {heading_zone}, as their heading says, not in {given_zone}"
            )
        self._report.has_unzoned_times = not (heading_zone or given_zone)
        return heading_zone or given_zone or UTC

    def _parse_keys(
        self, block: RowBlock, has_time: BoolArray, errors: dict[int, str]
    ) -> tuple[list[_RowKey | None], IndexArray]:
        """Return the block's distinct row keys, None for an invalid one, and each row's index among them."""
        indices = self._mapping.key_indices
        distinct_cells, key_indices = factorize(block.get_keys(indices))
        row_keys: list[_RowKey | None] = []
        reasons = {}
        for key_index, cells in enumerate(distinct_cells):
            try:
                row_keys.append(self._parse_key(dict(zip(indices, cells, strict=True))))
            except ValueError as error:
                row_keys.append(None)
                reasons[key_index] = str(error)
        for row_index in np.flatnonzero(np.isin(key_indices, list(reasons)) & has_time).tolist():
            errors.setdefault(block.line_numbers[row_index], reasons[key_indices[row_index]])
        return row_keys, key_indices

    def _parse_key(self, cells: dict[int, str]) -> _RowKey:
        mapping = self._mapping
        node_parts = [mapping.node_name] if mapping.node_name else []
        node_parts += [_parse_name("node", cells[i]) for i in mapping.node_indices if cells[i].strip()]
        if mapping.node_indices:
            _parse_name("node", "/".join(node_parts))
        source, quantity, unit = self._format.source, None, None
        if mapping.source_index is not None and cells[mapping.source_index].strip():
            source = _parse_name("source", cells[mapping.source_index])
        if mapping.quantity_index is not None:
            quantity = _parse_name("quantity", cells[mapping.quantity_index])
        if (
            mapping.unit_index is not None
            and (text := cells[mapping.unit_index]).strip().lower() not in MISSING_VALUE_TOKENS
        ):
            unit = parse_unit(text) or _parse_name("unit", text)
        if mapping.is_on_change:
            source = get_base_source_name(source) + ON_CHANGE_SUFFIX
        return _RowKey(source, tuple(node_parts), quantity, unit)

    def _find_values(self, cells: list[str], parsed: ParsedValues) -> BoolArray:
        """Return True for each cell that has a number, or that says that its sensor reported none."""
        has_value: BoolArray = ~np.isnan(parsed.values)
        if self._mapping.is_on_change or self._mapping.quantity_index is not None:
            for index in np.flatnonzero(~has_value).tolist():
                # `unavailable` ends a held value, and `sinknode dump` writes a reported absence as `nan`.
                is_reported = cells[index].strip() if self._mapping.is_on_change else cells[index] == "nan"
                has_value[index] = bool(is_reported) and index not in parsed.errors
        return has_value

    def _resolve_uncached_series(
        self, key: _RowKey, column_index: int, cell_unit: str | None
    ) -> tuple[int, int]:
        column = self._mapping.value_columns[column_index]
        node = column.node or "/".join(key.node_parts)
        quantity = key.quantity or column.quantity or _extract_entity_quantity(node)
        try:
            return self._series_table.resolve(
                (key.source, node, quantity),
                cell_unit or key.unit or column.unit,
                self._mapping.source_index is not None,
            )
        except ValueError as error:
            raise InputError(f"{self._table.path}: {error}") from error


def _parse_name(role: str, cell: str) -> str:
    try:
        return parse_name_cell(cell)
    except ValueError as error:
        raise ValueError(f"{role}: {error}") from None


def _extract_entity_quantity(entity_id: str) -> str:
    """Return `temperature` for `sensor.study_temperature_2`, or the object id if it has no such word."""
    object_id = entity_id.partition(".")[2] or entity_id
    word = find_quantity_word(object_id)
    return (
        word[0] + re.sub(r"_\d+$", "", object_id.lower()[word.end() :]) if word else validate_name(object_id)
    )
