"""SenML in JSON (RFC 8428)."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any

import msgspec

from sinknode.names import MAX_NAME_LENGTH, quote_text
from sinknode.sources.config import SourceConfig
from sinknode.sources.errors import DecodeError
from sinknode.sources.parsers.json import load_json
from sinknode.sources.parsers.record import ParsedRecord

_MIN_ABSOLUTE_TIME = 2**28
_VERSION = 10


class _SenmlRecord(msgspec.Struct):
    bn: Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] = ""
    bt: float = 0.0
    bu: Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] = ""
    bv: float = 0.0
    bs: float = 0.0
    bver: int = _VERSION
    n: str = ""
    u: Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] = ""
    t: float = 0.0
    v: float | None = None
    vb: bool | None = None
    s: float | None = None


_BASE_KEYS = frozenset(name for name in _SenmlRecord.__struct_fields__ if name.startswith("b"))
_VALUE_KEYS = frozenset({"v", "vb", "vs", "vd", "vlo", "s"})
_KNOWN_KEYS = _VALUE_KEYS.union(_SenmlRecord.__struct_fields__)


def parse_senml(payload: bytes, source: SourceConfig, node: str, quantity: str) -> list[ParsedRecord]:
    """Return a record for each node and time, and a further one wherever a name repeats within it."""
    records: list[ParsedRecord] = []
    open_records: dict[tuple[str, float], ParsedRecord] = {}
    for senml in _resolve_records(load_json(payload)):
        # A base name such as LwM2M's /3303/0/ is a path within a device, and does not identify the device.
        has_node_name = senml.bn and not senml.bn.startswith("/")
        record_node = senml.bn.rstrip(":/._-") if has_node_name else node
        unit, time = senml.u or senml.bu, senml.bt + senml.t
        name = (senml.n if has_node_name else senml.bn + senml.n).strip(":/") or unit or "value"
        for key, value in _get_values(senml, name):
            record = open_records.get((record_node, time))
            if record is None or key in record.fields:
                is_relative = time < _MIN_ABSOLUTE_TIME
                record = ParsedRecord(record_node, None if is_relative else time, {}, -time * is_relative)
                open_records[record_node, time] = record
                records.append(record)
            record.fields[key] = value
            if unit:
                record.units[key] = unit
    if not records:
        raise DecodeError("no_values", "the SenML pack holds no number")
    return records


def _get_values(senml: _SenmlRecord, name: str) -> Iterator[tuple[str, float | bool]]:
    if senml.v is not None:
        yield name, senml.bv + senml.v
    elif senml.vb is not None:
        yield name, senml.vb
    if senml.s is not None:
        yield f"{name}.total", senml.bs + senml.s


def _resolve_records(pack: Any) -> Iterator[_SenmlRecord]:
    """Yield each record with the base fields that apply to it."""
    base: dict[str, Any] = {}
    try:
        for fields, next_fields in pairwise([*msgspec.convert(pack, list[dict[str, Any]]), {}]):
            for key in fields.keys() - _KNOWN_KEYS:
                if key.endswith("_"):
                    raise DecodeError("malformed", f"the SenML pack requires the extension {quote_text(key)}")
            for key in _BASE_KEYS.intersection(fields):
                base[key] = fields[key]
            if _VALUE_KEYS.isdisjoint(fields) and not _is_header(fields, next_fields):
                # An absent value or sum is 0, so the base alone is the reading.
                fields |= {"v": 0} if "bv" in base else {"s": 0} if "bs" in base else {}
            senml = msgspec.convert(base | fields, _SenmlRecord)
            if senml.bver > _VERSION:
                raise DecodeError("malformed", f"the SenML version is {senml.bver}; the limit is {_VERSION}")
            yield senml
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DecodeError("malformed", f"the payload is not a SenML pack: {error}") from None


def _is_header(fields: dict[str, Any], next_fields: dict[str, Any]) -> bool:
    """Return whether a record without a value only sets base fields for the next."""
    if fields.keys() - _BASE_KEYS:
        return False
    own_base_values = fields.keys() & {"bv", "bs"}
    return not own_base_values or (bool(next_fields) and own_base_values.isdisjoint(next_fields))
