"""The role of each column of a trace."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sinknode.traces.cells.numbers import ValueParser
from sinknode.traces.roles.time_columns import TimeColumns


class ValueColumn(NamedTuple):
    column_index: int
    heading: str
    unit: str | None
    node: str | None = None
    """Set where each column is a node."""
    quantity: str | None = None
    """None where the quantity column gives it, or else the entity id in the node column."""


@dataclass
class ColumnMapping:
    """Column indices by role. A node's name is `node_name` and its cells at `node_indices`, joined by `/`."""

    time_columns: TimeColumns
    time_heading: str
    is_on_change: bool
    node_indices: list[int]
    node_name: str | None = None
    has_entity_ids: bool = False
    """The node column has Home Assistant's entity ids, each of which names a quantity too."""
    quantity_index: int | None = None
    source_index: int | None = None
    unit_index: int | None = None
    value_columns: list[ValueColumn] = field(default_factory=list)
    value_parser: ValueParser = field(init=False)
    notes: list[str] = field(default_factory=list)
    """Warnings about the mapping, for the user."""

    @property
    def has_node(self) -> bool:
        return bool(self.node_name or self.node_indices)

    @property
    def key_indices(self) -> list[int]:
        """The columns whose cells, with a value's own column, determine its series."""
        other_indices = (self.quantity_index, self.source_index, self.unit_index)
        return self.node_indices + [index for index in other_indices if index is not None]
