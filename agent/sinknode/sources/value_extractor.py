"""Converts a record's fields to named values, and accounts for those that are dropped."""

from collections import Counter
from math import isfinite
from typing import Any

from sinknode.names import quote_text
from sinknode.sources.errors import DecodeError
from sinknode.sources.name_filter import NameFilter
from sinknode.sources.parsers.record import coerce_value

_MAX_REPORTED_NAME_COUNT = 1000
# Bounds the size of the keys in the cache of `NameFilter.is_ignored`.
_MAX_MATCHED_NAME_LENGTH = 256


class ValueExtractor:
    def __init__(self, name_filter: NameFilter, skip_counts: Counter[str]) -> None:
        self._name_filter, self._skip_counts = name_filter, skip_counts
        self._reported_names: set[str] = set()

    def extract_values(self, fields: dict[str, Any], errors: list[DecodeError]) -> dict[str, float]:
        """Return values by output name. Text is not a value: it is an error only if there is nothing else."""
        values: dict[str, float] = {}
        excluded_names = []
        resolve_quantity, error_count = self._name_filter.resolve_quantity, len(errors)
        for raw_name, field in fields.items():
            value = field if type(field) is float and isfinite(field) else coerce_value(field)
            if value is None:
                continue
            try:
                name = resolve_quantity(raw_name)
                if name and type(value) is bool:
                    name, value = self._name_filter.resolve_switch(name), float(value)
            except ValueError as error:
                errors.append(DecodeError("bad_name", str(error)))
                continue
            if name is None:
                excluded_names.append(raw_name)
            elif name in values:
                reason = f"two fields give the quantity {quote_text(name)}; `rename` or `ignore` one of them"
                errors.append(DecodeError("ambiguous", reason))
            else:
                values[name] = value
        if excluded_names:
            self._count_excluded(excluded_names, errors, has_values=bool(values))
        elif not values and len(errors) == error_count:
            self._report_no_values(fields, errors)
        return values

    def _count_excluded(self, names: list[str], errors: list[DecodeError], *, has_values: bool) -> None:
        """Count `names` as ignored or unlisted. An unlisted one beside values is an error only once."""
        unlisted = [name for name in names if not self._name_filter.is_ignored(name)]
        if len(unlisted) < len(names):
            self._skip_counts["ignored"] += len(names) - len(unlisted)
        if not unlisted:
            return
        has_capacity = len(self._reported_names) < _MAX_REPORTED_NAME_COUNT
        if has_values and (not has_capacity or self._reported_names.issuperset(unlisted)):
            self._skip_counts["not_listed"] += len(unlisted)
            return
        if has_capacity:
            self._reported_names.update(unlisted)
        reason = f"not among the source's `only` or `include`: {quote_text(', '.join(unlisted))}"
        errors.append(DecodeError("not_listed", reason, len(unlisted)))

    def _report_no_values(self, fields: dict[str, Any], errors: list[DecodeError]) -> None:
        """Add an error, unless all the fields are text that the source ignores."""
        reason = "the payload holds no number"
        is_ignored = self._name_filter.is_ignored
        name = next((name for name in fields if not is_ignored(name[:_MAX_MATCHED_NAME_LENGTH])), None)
        if name is not None:
            errors.append(
                DecodeError("no_values", f"{reason}: {quote_text(name)} is {quote_text(fields[name])}")
            )
        elif not fields:
            errors.append(DecodeError("no_values", reason))
