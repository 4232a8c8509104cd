"""Assigns each column of a trace its role."""

import re
from itertools import chain, pairwise

from sinknode.errors import InputError
from sinknode.names import NOT_UTF8_MESSAGE, quote_text, validate_name
from sinknode.traces.cells.numbers import ValueParser, is_number
from sinknode.traces.cells.timestamps import is_date, is_time_of_day
from sinknode.traces.format import TraceFormat
from sinknode.traces.roles.mapping import ColumnMapping, ValueColumn
from sinknode.traces.roles.pool import ColumnPool
from sinknode.traces.roles.tag_columns import is_id_column, take_tag_columns
from sinknode.traces.roles.time_columns import TimeColumns
from sinknode.traces.roles.value_columns import (
    FILE_PLACEHOLDER,
    are_columns_nodes,
    name_as_nodes,
    name_as_quantities,
)
from sinknode.traces.tables.headings import (
    NODE_HEADINGS,
    QUANTITY_HEADINGS,
    ROW_NUMBER_HEADINGS,
    TIME_HEADINGS,
    UNIT_HEADINGS,
    VALUE_HEADINGS,
    find_date_order,
    matches_heading,
    split_heading,
)
from sinknode.traces.tables.table_reader import TableReader
from sinknode.traces.tables.text import has_undecodable_bytes

_TIME_WORD = re.compile(r"date|time|stamp|seen", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"\d+([.,]0+)?")
_TIME_NUMBER = re.compile(r"\d{10,19}")


def map_columns(
    table: TableReader, trace_format: TraceFormat, file_node: str, file_count: int
) -> ColumnMapping:
    """Return the roles of the columns. `file_node` names the node of a table that does not name one."""
    try:
        return _ColumnMapper(table, trace_format).build_mapping(file_node, file_count)
    except ValueError as error:
        raise InputError(f"{table.path}: {error}") from error


class _ColumnMapper:
    def __init__(self, table: TableReader, trace_format: TraceFormat) -> None:
        self._table, self._format = table, trace_format
        self._pool = pool = ColumnPool(table, trace_format)
        self._unused_indices: list[int] = []
        for name in trace_format.ignore:
            pool.take_named_column("--ignore", name)
        node_indices = [pool.take_named_column("--node-column", name) for name in trace_format.node_column]
        time_indices = self._take_time_columns()
        time_heading = " ".join(pool.header[index] for index in time_indices)
        time_columns = TimeColumns(
            table,
            time_indices,
            trace_format.date_order or find_date_order(time_heading),
            trace_format.time_unit,
        )
        is_on_change = trace_format.on_change or matches_heading(time_heading, ("last changed",))
        self._mapping = ColumnMapping(time_columns, time_heading, is_on_change, node_indices)

    def build_mapping(self, file_node: str, file_count: int) -> ColumnMapping:
        mapping, pool = self._mapping, self._pool
        self._drop_row_numbers_and_other_times()
        self._take_node_column(file_node)
        value_index = self._take_value_roles()

        # A sensor may have been failing at first, so only the whole file can show a column to be text.
        id_indices = {index for index in pool.headings if is_id_column(pool, mapping, index)}
        contents = pool.scan_columns(
            i for i in pool.headings if i in id_indices or not pool.is_mostly(i, is_number)
        )
        text_indices = {index for index, column in contents.items() if not column.is_numeric}
        value_indices = self._select_value_indices(value_index, text_indices)
        mark = self._format.decimal or self._table.infer_decimal_mark(value_indices)
        mapping.value_parser = ValueParser(
            mark, self._format.missing, accept_switches=value_index is not None
        )

        candidates = {index: contents[index] for index in id_indices | text_indices if index != value_index}
        varying_indices = take_tag_columns(pool, mapping, candidates, value_indices)
        value_indices = [index for index in value_indices if index in pool.headings]
        self._assign_value_columns(value_indices, varying_indices, file_node, file_count)

        # An empty column without a heading is only a trailing delimiter.
        self._unused_indices += (
            i
            for i, heading in pool.headings.items()
            if heading or i not in text_indices or contents[i].text_count
        )
        if headings := [
            pool.header[index] or f"column {index + 1}" for index in sorted(self._unused_indices)
        ]:
            mapping.notes.insert(0, f"columns left out: {', '.join(map(quote_text, headings))}")
        return mapping

    def _take_time_columns(self) -> list[int]:
        pool = self._pool
        time_index, date_index = pool.find_column(*TIME_HEADINGS), pool.find_column("date")
        if date_index is None:
            date_index = next((i for i in pool.headings if pool.is_mostly(i, is_date)), None)
        time_of_day_index = next((i for i in pool.headings if pool.is_mostly(i, is_time_of_day)), None)
        if (
            date_index is not None
            and time_of_day_index is not None
            and time_index in (None, date_index, time_of_day_index)
            and not pool.is_mostly(date_index, lambda cell: ":" in cell)
        ):
            indices = [date_index, time_of_day_index]
        elif time_index is not None:
            indices = [time_index]
        elif date_index is not None:
            indices = [date_index]
        else:
            raise ValueError(
                f"no column is headed `time` in {quote_text(', '.join(pool.header))}. "
                "Name the columns, as in --columns time,node,temperature"
            )
        for index in indices:
            del pool.headings[index]
        pool.skip_header_rows(indices[0])
        return indices

    def _drop_row_numbers_and_other_times(self) -> None:
        pool = self._pool
        # The index of a data frame.
        if pool.headings.get(0) in ("", "Unnamed: 0"):
            del pool.headings[0]
        for index, heading in list(pool.headings.items()):
            if (
                matches_heading(heading, TIME_HEADINGS)
                or (_TIME_WORD.search(heading) and pool.is_mostly(index, _TIME_NUMBER.fullmatch))
                or (
                    matches_heading(heading, ROW_NUMBER_HEADINGS)
                    and pool.is_mostly(index, _WHOLE_NUMBER.fullmatch)
                )
                # Nodes may be headed `id` too, but their ids repeat.
                or (matches_heading(heading, ("id",)) and self._is_increasing(index))
            ):
                del pool.headings[index]
                # Intel Lab's header is not in the file, so its `epoch` is not reported as unused.
                if self._table.header or self._format.columns:
                    self._unused_indices.append(index)

    def _is_increasing(self, index: int) -> bool:
        cells = chain.from_iterable(block.get_column(index) for block in self._table.iter_blocks())
        return all(
            a.isdecimal() and b.isdecimal() and int(a) < int(b) for a, b in pairwise(map(str.strip, cells))
        )

    def _take_node_column(self, file_node: str) -> None:
        mapping, pool = self._mapping, self._pool
        if self._format.node is not None:
            mapping.node_name = validate_name(self._format.node.replace(FILE_PLACEHOLDER, file_node))
        while not mapping.has_node and (index := pool.take_column(*NODE_HEADINGS)) is not None:
            is_used = any(cells[index].strip() for _, cells in pool.sample)
            (mapping.node_indices if is_used else self._unused_indices).append(index)
        mapping.has_entity_ids = any(
            matches_heading(pool.header[i], ("entity id",)) for i in mapping.node_indices
        )

    def _take_value_roles(self) -> int | None:
        """Take the quantity, source and unit columns, and return the index of the column headed `value`."""
        mapping, pool = self._mapping, self._pool
        value_index = pool.find_column(*VALUE_HEADINGS)
        # Without a value column, a column headed `type` is only a remark.
        mapping.quantity_index = pool.take_column(*QUANTITY_HEADINGS[: 1 if value_index is None else None])
        if value_index is None and mapping.has_entity_ids:
            value_index = pool.find_column("state")
        if mapping.quantity_index is not None:
            mapping.source_index = pool.take_column("source")
        # Elsewhere, `unit` may name a machine.
        if value_index is not None and mapping.key_indices:
            mapping.unit_index = pool.take_column(*UNIT_HEADINGS)
        return value_index

    def _select_value_indices(self, value_index: int | None, text_indices: set[int]) -> list[int]:
        if value_index is not None and self._mapping.quantity_index is not None:
            return [value_index]
        headings = self._pool.headings
        return [i for i in headings if i == value_index or (headings[i] and i not in text_indices)]

    def _assign_value_columns(
        self, indices: list[int], varying_indices: list[int], file_node: str, file_count: int
    ) -> None:
        mapping, pool = self._mapping, self._pool
        if not indices:
            first_row = " | ".join(pool.sample[0][1])
            if has_undecodable_bytes(first_row):
                raise ValueError(f"its first row {NOT_UTF8_MESSAGE}")
            raise ValueError(f"no column has numbers. The first row is {quote_text(first_row)}")
        columns = []
        for index in indices:
            heading = pool.headings.pop(index)
            columns.append(ValueColumn(index, heading, split_heading(heading)[1] or pool.units.get(index)))
        quantity = None if self._format.quantity is None else validate_name(self._format.quantity)
        is_quantity_known = quantity is not None or mapping.quantity_index is not None
        if not mapping.has_node:
            if varying_indices and not (is_quantity_known and len(columns) > 1):
                raise ValueError(
                    f"no column is headed `node`. If {quote_text(pool.header[varying_indices[0]])} names the "
                    "nodes, give it as --node-column; if the file is one node, add --node NAME"
                )
            has_value_per_row = mapping.quantity_index is not None and matches_heading(
                columns[0].heading, VALUE_HEADINGS
            )
            if not has_value_per_row and are_columns_nodes(columns, is_quantity_known, file_count):
                mapping.value_columns = name_as_nodes(columns, mapping, quantity)
                return
            mapping.node_name = validate_name(file_node)
        mapping.value_columns = name_as_quantities(columns, mapping, quantity)
