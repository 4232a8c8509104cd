"""Finds the columns that distinguish sensors beside the node column, such as InfluxDB's tags."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sinknode.names import quote_text
from sinknode.traces.cells.numbers import SWITCH_VALUES
from sinknode.traces.cells.timestamps import is_date, is_time_of_day
from sinknode.traces.roles.mapping import ColumnMapping
from sinknode.traces.roles.pool import ColumnContents, ColumnPool
from sinknode.traces.roles.tags import TaggedValue, TagKind, classify_tag
from sinknode.traces.tables.headings import (
    NODE_HEADINGS,
    find_quantity_word,
    matches_heading,
    normalize_heading,
)

_ID_HEADING = re.compile(
    r"(node|mote|device|station|sensor|logger|probe|channel|ch|port|unit|site|zone)[\W_]?(id|no|nr|num|number)?"
    r"|(.*[\W_])?(id|nr|number|serial|sn|addr|address)",
    re.IGNORECASE,
)
_REMARK_HEADING = re.compile(
    r".*(stat(e|us)|mode|action|notes?|comments?|remarks?|quality|flags?|alarm|event|conditions?|weather)"
)
_STATION_NUMBER = re.compile(r"\d{5,}")


def is_id_column(pool: ColumnPool, mapping: ColumnMapping, index: int) -> bool:
    """Return whether the column has whole numbers that could name sensors."""
    heading = pool.header[index]
    has_id_heading = matches_heading(heading, NODE_HEADINGS) or _ID_HEADING.fullmatch(heading)
    return (
        pool.is_mostly(index, str.isdecimal) if has_id_heading else _has_station_numbers(pool, mapping, index)
    )


def take_tag_columns(
    pool: ColumnPool,
    mapping: ColumnMapping,
    candidates: Mapping[int, ColumnContents],
    value_indices: Sequence[int],
) -> list[int]:
    """Move each of the `candidates` that distinguishes sensors from `pool` to `mapping.node_indices`.

    Return the other text columns that vary, any of which could name sensors that follow one another in time.
    """
    has_node_heading = {index: matches_heading(pool.header[index], NODE_HEADINGS) for index in candidates}
    varying_indices = []
    # Text makes a better name than a number, and a node heading a better one than any other.
    for index in sorted(candidates, key=lambda i: (candidates[i].is_numeric, not has_node_heading[i], i)):
        if _is_remark_column(pool, index):
            continue
        heading, kind = quote_text(pool.header[index]), TagKind.CONSTANT
        if len(candidates[index].first_cells) > 1:
            other_indices = [value_index for value_index in value_indices if value_index != index]
            kind = classify_tag(
                _iter_tagged_values(pool, mapping, index, other_indices), has_node_heading[index]
            )
        if kind is TagKind.AMBIGUOUS:
            raise ValueError(
                f"the values alternate with the column {heading}, so it may distinguish sensors. If it does, "
                "give it as --node-column, after any other that names the node; if not, --ignore it"
            )
        is_station = kind is TagKind.CONSTANT and _has_station_numbers(pool, mapping, index)
        if kind is TagKind.IDENTITY or is_station:
            mapping.node_indices.append(index)
            mapping.notes.append(f"the column {heading} is part of the node names")
            del pool.headings[index]
        elif kind is TagKind.REMARK and not candidates[index].is_numeric:
            varying_indices.append(index)
    return varying_indices


def _has_station_numbers(pool: ColumnPool, mapping: ColumnMapping, index: int) -> bool:
    """Return whether the column has long numbers before the time, in a table that names no node yet."""
    return (
        not (mapping.has_node or find_quantity_word(pool.header[index]))
        and index < min(mapping.time_columns.indices)
        and pool.is_mostly(index, _STATION_NUMBER.fullmatch)
    )


def _is_remark_column(pool: ColumnPool, index: int) -> bool:
    if _REMARK_HEADING.fullmatch(normalize_heading(pool.header[index])):
        return True
    return pool.is_mostly(
        index, lambda cell: cell.lower() in SWITCH_VALUES or is_date(cell) or is_time_of_day(cell)
    )


def _iter_tagged_values(
    pool: ColumnPool, mapping: ColumnMapping, tag_index: int, value_indices: Sequence[int]
) -> Iterator[TaggedValue]:
    """Yield the first value of each row that has a time and a value."""
    for block in pool.table.iter_blocks() if value_indices else ():
        if not block.line_numbers:
            continue
        times = mapping.time_columns.parse_block(block).seconds.tolist()
        values = mapping.value_parser.parse_cells(block.get_columns(value_indices)).values.reshape(
            len(times), -1
        )
        first_values = values[np.arange(len(times)), np.isnan(values).argmin(axis=1)].tolist()
        rows = zip(
            block.get_keys(mapping.key_indices), block.get_column(tag_index), times, first_values, strict=True
        )
        yield from (
            (key, tag.strip(), time, value) for key, tag, time, value in rows if not math.isnan(time + value)
        )
