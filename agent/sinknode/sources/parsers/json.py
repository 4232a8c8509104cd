"""JSON and bare-value payloads."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from sinknode.names import MAX_NAME_LENGTH, quote_text
from sinknode.sources.config import SourceConfig
from sinknode.sources.errors import DecodeError
from sinknode.sources.parsers.record import (
    MAX_FIELD_COUNT,
    MAX_NESTING_DEPTH,
    TOO_MANY_FIELDS_REASON,
    ParsedRecord,
    coerce_value,
    join_names,
)

_TOO_DEEP_REASON = f"the payload nests more than {MAX_NESTING_DEPTH} levels deep"
_CONTAINER_TYPES = frozenset({dict, list})
_decode_json = msgspec.json.Decoder().decode


def parse_json(
    payload: bytes, source: SourceConfig, node: str, quantity: str
) -> Iterable[ParsedRecord | DecodeError]:
    """Return a record or an error for each object, so that an invalid one does not discard the others."""
    if payload.lstrip()[:1] not in (b"{", b"["):
        text = payload.decode(errors="replace").strip().strip('"')
        if not quantity:
            raise DecodeError("malformed", f"expected a JSON object, but got {quote_text(text)}")
        return [ParsedRecord(node, None, {quantity: text})]
    parsed = load_json(payload)
    if type(parsed) is not list:
        return _parse_object(parsed, source, node, quantity)
    return (result for document in parsed for result in _parse_object(document, source, node, quantity))


def _parse_object(
    document: Any, source: SourceConfig, node: str, quantity: str
) -> list[ParsedRecord | DecodeError]:
    if type(document) is not dict:
        return [DecodeError("malformed", "expected a JSON object or a list of them")]
    is_ignored = False
    for key, ignored_values in source.ignore_when.items():
        is_ignored |= document.get(key) in ignored_values
    time = None
    for path in source.time:
        field = _pop_field(document, path)
        time = field if time is None else time
    if source.node:
        node = join_names([node, *(_pop_field(document, path) for path in source.node)])
    values = _pop_field(document, source.values) if source.values else document
    if type(values) is not dict:
        reason = (
            f"the payload has no {source.values!r}. Check that the device has a codec or payload formatter"
        )
        return [DecodeError("no_values", reason)]
    if not quantity and _CONTAINER_TYPES.isdisjoint(map(type, values.values())):
        return [ParsedRecord(node, time, values, is_ignored=is_ignored)]
    record, duplicates = ParsedRecord(node, time, {}, is_ignored=is_ignored), list[str]()
    try:
        _flatten_fields(values, quantity, record.fields, duplicates, 1)
    except DecodeError as error:
        return [error]
    if not duplicates:
        return [record]
    reason = f"two fields have the dotted name {quote_text(duplicates[0])}; only the first is read"
    return [record, DecodeError("ambiguous", reason, len(duplicates))]


def load_json(payload: bytes) -> Any:
    try:
        try:
            return _decode_json(payload)
        except msgspec.DecodeError:
            # Python's json.dumps writes a bare NaN, which must not discard the message's other values.
            return json.loads(payload.decode(errors="replace"))
    except RecursionError:
        raise DecodeError("too_deep", _TOO_DEEP_REASON) from None
    except ValueError as error:
        raise DecodeError("malformed", f"the payload is not JSON ({error}): {quote_text(payload)}") from None


def _pop_field(document: Any, path: str) -> Any:
    """Remove and return the field at a dotted path, so that an id or a time is not read as a value."""
    while isinstance(document, dict):
        if path in document or "." not in path:
            return document.pop(path, None)
        key, _, path = path.partition(".")
        document = document.get(key)
    return None


def _flatten_fields(
    tree: dict[str, Any] | list[Any], prefix: str, fields: dict[str, Any], duplicates: list[str], depth: int
) -> None:
    """Add the leaves of `tree` to `fields` by dotted name, or to `duplicates` if a value has that name."""
    if depth > MAX_NESTING_DEPTH:
        raise DecodeError("too_deep", _TOO_DEEP_REASON)
    if len(fields) + len(tree) > MAX_FIELD_COUNT:
        raise DecodeError("too_large", TOO_MANY_FIELDS_REASON)
    for key, field in tree.items() if isinstance(tree, dict) else enumerate(tree):
        name = str(key) if not prefix else prefix if key == "value" else f"{prefix}.{key}"
        if type(field) in _CONTAINER_TYPES:
            _flatten_fields(field, name[: MAX_NAME_LENGTH + 1], fields, duplicates, depth + 1)
        elif name not in fields or coerce_value(fields[name]) is None:
            fields[name] = field
        elif coerce_value(field) is not None:
            duplicates.append(name)
