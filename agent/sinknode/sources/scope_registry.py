"""Distinguishes the sensors that share a node and a quantity name."""

from typing import Any

from sinknode.bounded_dict import BoundedDict
from sinknode.names import MAX_NAME_LENGTH, validate_name
from sinknode.records import SeriesKey

MAX_SERIES_COUNT = 100_000

Scope = tuple[str, ...]
"""What identifies a sensor besides its node and quantity, as `key=value` parts: tags, a type or a unit."""


class ScopeRegistry:
    """The first scope that reports a series owns it. Beyond MAX_SERIES_COUNT, the oldest entry is evicted."""

    def __init__(self) -> None:
        self.owners: BoundedDict[SeriesKey, Scope] = BoundedDict(MAX_SERIES_COUNT)
        self.added_count = 0
        """How many entries were appended to `owners`, so that a store can save only the new ones."""

    def qualify_node(self, source: str, node: str, quantity: str, scope: Scope) -> str:
        """Return `node`, extended until `scope` owns the series. Raise ValueError if it gets too long."""
        while qualifier := self._claim_series((source, node, quantity), scope):
            node = validate_name(f"{node}/{qualifier}")
        return node

    def qualify_fields(
        self, source: str, node: str, fields: dict[str, Any], units: dict[str, str]
    ) -> dict[str, Any]:
        """Return `fields`, with the unit appended to each name that another unit owns."""
        qualified = {}
        for name, value in fields.items():
            unit = units.get(name)
            is_taken = unit and self._claim_series((source, node, name[:MAX_NAME_LENGTH]), (f"unit={unit}",))
            qualified[f"{name}.{unit}" if is_taken else name] = value
        return qualified

    def _claim_series(self, series: SeriesKey, scope: Scope) -> str:
        """Return "" if `scope` owns the series or now takes it, and else its difference from the owner."""
        owner = self.owners.get(series)
        if owner is None:
            self.owners[series] = owner = scope
            self.added_count += 1
        if owner == scope:
            return ""
        return "/".join(part.partition("=")[2] for part in scope if part not in owner) or "default"
