"""MQTT filters in which `{node}`, `{quantity}` and `{scope}` capture a level, and `{node...}` several.

`{node=shed}` captures a level that must also read `shed`.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

# How a name with one of # % + / fits in one level, here and in the output topics.
_ESCAPE = re.compile("%(23|25|2B|2F)")
_FIXED_NODE = re.compile(r"(?<![^/])\{node=([^/{}]+)\}(?![^/])")


class TopicMatch(NamedTuple):
    node: str
    quantity: str
    scope: str


_WILDCARDS = {"+": "+", "#": "#"} | {
    f"{{{name}{suffix}}}": wildcard
    for name in TopicMatch._fields
    for suffix, wildcard in (("", "+"), ("...", "#"))
}


class TopicPattern:
    def __init__(self, pattern: str) -> None:
        self._levels = _FIXED_NODE.sub("{node}", pattern).split("/")
        written = _FIXED_NODE.sub(r"\1", pattern).split("/")
        levels = [_WILDCARDS.get(level, level) for level in written]
        end = levels.index("#") + 1 if "#" in levels else len(levels)
        # An MQTT filter ends at #, so the levels after `{node...}` are compared separately.
        self._filter, self._suffix = levels[:end], self._levels[end:]
        self.filter = "/".join(self._filter)
        self.has_node = "{node" in pattern
        literals = "".join(level for level in written[:end] if level not in _WILDCARDS)
        if not pattern or "#" in written[:-1] or set(literals + "".join(self._suffix)) & set("+#{}\0"):
            raise ValueError(
                f"{pattern!r} is not a topic pattern. A level is plain text, +, {{node}}, {{quantity}} or "
                "{scope}; the last may be #, and only plain text may follow {node...} or the like"
            )

    def match(self, topic: str) -> TopicMatch | None:
        levels = topic.split("/")
        if self._suffix:
            levels, suffix = levels[: -len(self._suffix)], levels[-len(self._suffix) :]
            if suffix != self._suffix or len(levels) < len(self._filter):
                return None
        if not _covers(self._filter, levels):
            return None
        parts: dict[str, list[str]] = {name: [] for name in TopicMatch._fields}
        for index, name in enumerate(self._levels):
            if name.startswith("{"):
                parts[name.strip("{.}")] += filter(None, levels[index:] if "..." in name else [levels[index]])
        node = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), "/".join(parts["node"]))
        return TopicMatch(node, ".".join(parts["quantity"]), "/".join(parts["scope"]))

    def match_prefix(self, topic: str) -> str:
        """Return the levels of `topic` up to the pattern's last wildcard, or "" if they do not match it."""
        end = max((index + 1 for index, level in enumerate(self._filter) if level == "+"), default=0)
        prefix = topic.split("/")[:end]
        return "/".join(prefix) if prefix and _covers(self._filter[:end], prefix) else ""


def find_match(patterns: Iterable[TopicPattern], topic: str) -> TopicMatch | None:
    return next(filter(None, (pattern.match(topic) for pattern in patterns)), None)


def remove_covered_filters(filters: Iterable[str]) -> list[str]:
    """Return the filters that no other covers, since a broker may deliver a message once for each match."""
    distinct = {name: name.split("/") for name in filters}
    return [
        name
        for name, levels in distinct.items()
        if not any(other != levels and _covers(other, levels) for other in distinct.values())
    ]


def _covers(outer: list[str], inner: list[str]) -> bool:
    if inner[0].startswith("$") and outer[0] != inner[0]:
        return False
    for index, level in enumerate(outer):
        if level == "#":
            return True
        if index == len(inner) or inner[index] == "#" or level not in ("+", inner[index]):
            return False
    return len(outer) == len(inner)
