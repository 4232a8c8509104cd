"""InfluxDB's line protocol."""

import re
from collections.abc import Iterator
from functools import lru_cache

from sinknode.names import quote_text
from sinknode.sources.config import SourceConfig
from sinknode.sources.errors import DecodeError
from sinknode.sources.parsers.record import ParsedRecord, join_names
from sinknode.sources.scope_registry import Scope

MAX_SERIES_KEY_LENGTH = 1024

# Every repeat is possessive, so matching takes linear time on any input.
_WORD = r"(?:\\.|[^\\ ,=\n])++"
_VALUE = r'"(?:\\[\s\S]|[^\\"])*+"|[^ ,"\r\n]++'
_TAG = re.compile(rf",({_WORD})=({_WORD})")
_FIELD = re.compile(rf"({_WORD})=({_VALUE})")
_LINE = re.compile(
    rf"(?P<measurement>(?:\\.|[^\\ ,\n])++)(?P<tags>(?:,{_WORD}={_WORD})*+) ++"
    rf"(?P<fields>{_WORD}=(?:{_VALUE})(?:,{_WORD}=(?:{_VALUE}))*+)(?: ++(?P<time>-?\d++))?[ \r]*+$",
    re.MULTILINE | re.ASCII,
)
_FILLER = re.compile(r"(?:\s|#.*+)*+")
_REST_OF_LINE = re.compile(r".*+")
_ESCAPE = re.compile(r"\\([ ,=\\])")
_BOOLEANS = {"t": "true", "T": "true", "f": "false", "F": "false"}


def parse_influx(
    payload: bytes, source: SourceConfig, node: str, quantity: str
) -> Iterator[ParsedRecord | DecodeError]:
    """Yield a record or an error for each line, so that a malformed line does not discard the others."""
    text, index = payload.decode(errors="replace"), 0
    while (index := _skip_match(_FILLER, text, index)) < len(text):
        if line := _LINE.match(text, index):
            yield _parse_line(line, source, node)
            index = line.end()
        else:
            start, index = index, _skip_match(_REST_OF_LINE, text, index)
            yield DecodeError("malformed", f"not line protocol: {quote_text(text[start:index])}")


def _parse_line(line: re.Match[str], source: SourceConfig, node: str) -> ParsedRecord | DecodeError:
    series_key = line["measurement"], line["tags"]
    if len(series_key[0]) + len(series_key[1]) > MAX_SERIES_KEY_LENGTH:
        return DecodeError("too_large", f"the measurement and tags exceed {MAX_SERIES_KEY_LENGTH} characters")
    measurement, node, scope = _parse_series_key(*series_key, node, source.node, source.ignore_tags)
    fields = [
        (measurement if key == "value" else _unescape(key), _BOOLEANS.get(value) or value.rstrip("iu"))
        for key, value in _FIELD.findall(line["fields"])
        if value[0] != '"'
    ]
    record = ParsedRecord(node, line["time"], dict(fields), scope=scope)
    if len(record.fields) < len(fields):
        return DecodeError("ambiguous", f"two fields have the same name: {quote_text(line[0])}", len(fields))
    return record


@lru_cache(maxsize=16_384)
def _parse_series_key(
    raw_measurement: str, raw_tags: str, node: str, node_keys: tuple[str, ...], ignored_keys: tuple[str, ...]
) -> tuple[str, str, Scope]:
    """Return the measurement, the node, and the scope: the parts of the key that the node's name lacks."""
    measurement = _unescape(raw_measurement)
    pairs = [(_unescape(key), _unescape(value)) for key, value in sorted(_TAG.findall(raw_tags))]
    tags = {key: value for key, value in pairs if key not in ignored_keys}
    if node := join_names([node, *map(({"measurement": measurement} | tags).get, node_keys)]):
        return (
            measurement,
            node,
            (f"={measurement}", *(f"{key}={tags[key]}" for key in tags if key not in node_keys)),
        )
    return measurement, join_names([measurement, *tags.values()]), tuple(f"tag={key}" for key in tags)


def _unescape(word: str) -> str:
    return _ESCAPE.sub(r"\1", word) if "\\" in word else word


def _skip_match(pattern: re.Pattern[str], text: str, index: int) -> int:
    match = pattern.match(text, index)
    return match.end() if match else index
