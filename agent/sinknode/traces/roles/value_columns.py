"""Determines whether a trace's columns of values are quantities or nodes, and names them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sinknode.names import parse_name_cell, quote_text
from sinknode.traces.roles.mapping import ColumnMapping, ValueColumn
from sinknode.traces.tables.headings import find_quantity_word, split_heading

FILE_PLACEHOLDER = "{file}"
_MAX_LISTED_HEADING_COUNT = 3


def are_columns_nodes(columns: Sequence[ValueColumn], is_quantity_known: bool, file_count: int) -> bool:
    """Return whether each column is a node, or else the whole file is one. Raise ValueError if unclear."""
    headings = [column.heading for column in columns]
    if len(columns) == 1:
        return file_count == 1 and (is_quantity_known or headings[0].isdecimal())
    if is_quantity_known or all(map(str.isdecimal, headings)):
        return True
    quantity_words = {match[0] for match in map(find_quantity_word, headings) if match}
    if len(quantity_words) > 1 or len({column.unit for column in columns} - {None}) > 1:
        return False
    listed_headings = ", ".join(map(quote_text, headings[:_MAX_LISTED_HEADING_COUNT]))
    raise ValueError(
        f"no column is headed `node`, so {listed_headings} could be nodes or "
        "quantities. If they are nodes, say what they measure with --quantity NAME; "
        f"if they are quantities, add --node {'NAME' if file_count == 1 else repr(FILE_PLACEHOLDER)}; "
        "if one of them names the nodes, give it as --node-column"
    )


def name_as_nodes(
    columns: Sequence[ValueColumn], mapping: ColumnMapping, quantity: str | None
) -> list[ValueColumn]:
    nodes = _parse_distinct_names(column.heading for column in columns)
    quantity = (quantity or "value") if mapping.quantity_index is None else None
    return [
        column._replace(node=node, quantity=quantity) for column, node in zip(columns, nodes, strict=True)
    ]


def name_as_quantities(
    columns: Sequence[ValueColumn], mapping: ColumnMapping, quantity: str | None
) -> list[ValueColumn]:
    """Name each column by its heading in lower case and without its unit, unless two would then be equal."""
    if mapping.quantity_index is not None:
        if len(columns) > 1:
            raise ValueError(
                "there is a column of quantities, but none headed `value`. Name it with --columns"
            )
        return list(columns)
    if quantity:
        if len(columns) > 1:
            raise ValueError("--quantity does not fit a file with a node and several columns of values")
        return [columns[0]._replace(quantity=quantity)]
    plain_names = [split_heading(column.heading)[0].lower() or column.heading for column in columns]
    counts = Counter(plain_names)
    names = _parse_distinct_names(
        name if counts[name] == 1 else column.heading
        for name, column in zip(plain_names, columns, strict=True)
    )
    return [
        column if mapping.has_entity_ids and name == "state" else column._replace(quantity=name)
        for column, name in zip(columns, names, strict=True)
    ]


def _parse_distinct_names(cells: Iterable[str]) -> list[str]:
    counts = Counter(map(parse_name_cell, cells))
    for name, count in counts.items():
        if count > 1:
            raise ValueError(f"{count} columns are headed {quote_text(name)}. Name them with --columns")
    return list(counts)
