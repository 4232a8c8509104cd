"""The declarative mapping from topics and payloads to readings, and its presets."""

import glob
import math
import re
import tomllib
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, Literal, get_args

import msgspec

from sinknode.engine.settings import ON_CHANGE_SUFFIX, SourceSettings
from sinknode.errors import InputError, format_validation_error
from sinknode.names import describe_unknown_name, quote_text, validate_name
from sinknode.records import DEFAULT_SOURCE, SignalKind
from sinknode.sources.topic_pattern import TopicPattern
from sinknode.times import parse_duration, parse_zone


class SourceConfig(msgspec.Struct, frozen=True, kw_only=True):
    """One `[sources.NAME]` table, merged with its preset. docs/sources.md describes each key."""

    topics: tuple[str, ...]
    ignore_topics: tuple[str, ...] = ()
    format: Literal["json", "senml", "influx"] = "json"

    node: tuple[str, ...] = ()
    aliases: dict[str, str] = {}
    only_nodes: tuple[str, ...] = ("*",)
    ignore_nodes: tuple[str, ...] = ()
    ignore_when: dict[str, tuple[str, ...]] = {}
    ignore_tags: tuple[str, ...] = ()

    time: tuple[str, ...] = ()
    timezone: str | None = None

    values: str = ""
    only: tuple[str, ...] = ("*",)
    ignore: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    passthrough: tuple[str, ...] = ()
    ranges: dict[str, tuple[float, float]] = {}
    units: dict[str, str] = {}
    kinds: dict[str, str] = {}

    period: float | None = None
    on_change: bool = False
    on_change_quantities: tuple[str, ...] = ()
    switch_topics: tuple[str, ...] = ()
    heartbeat: float | None = None
    repeat_window: float | None = None
    resends_after: tuple[str, ...] = ()
    availability_topics: tuple[str, ...] = ()
    will_topics: tuple[str, ...] = ()


_LIST_KEYS = {field.name for field in msgspec.structs.fields(SourceConfig) if field.type == tuple[str, ...]}
# What a user writes under these keys is added to the preset's. Any other key replaces the preset's.
_ADDITIVE_LIST_KEYS = {"ignore", "ignore_topics", "ignore_nodes", "passthrough", "on_change_quantities"}
_DURATION_KEYS = {"period", "heartbeat", "repeat_window"}
# In these, `{base}` stands for the levels of each of `topics` before its first placeholder.
_BASE_TOPIC_KEYS = ("ignore_topics", "availability_topics", "will_topics")


@cache
def _load_preset_file() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("presets.toml").read_text(encoding="utf-8"))


def get_preset_names() -> list[str]:
    return list(_load_preset_file()["presets"])


def load_sources(raw: Any = None) -> dict[str, SourceConfig]:
    """Return the sources of a config's `sources` value: preset names, a table of tables, or None."""
    if raw is None:
        raw = [DEFAULT_SOURCE]
    if isinstance(raw, str):
        raw = [raw]
    if isinstance(raw, list) and all(isinstance(name, str) for name in raw):
        raw = {name: {"preset": name} for name in raw}
    if not (raw and isinstance(raw, dict) and all(isinstance(table, dict) for table in raw.values())):
        raise InputError(
            f"sources: expected a list of preset names or [sources.NAME] tables, got {quote_text(raw)}"
        )
    sources = {}
    for name, table in raw.items():
        try:
            sources[validate_name(name)] = _load_source(name, table)
        except ValueError as error:
            raise InputError(f"sources.{name}: {error}") from error
    return sources


def get_engine_source_names(name: str, source: SourceConfig) -> list[str]:
    """Return `name`, and a derived name if only some of the source's quantities report on change."""
    is_mixed = not source.on_change and (source.on_change_quantities or source.switch_topics)
    return [name, name + ON_CHANGE_SUFFIX] if is_mixed else [name]


def get_base_source_name(engine_source_name: str) -> str:
    return engine_source_name.removesuffix(ON_CHANGE_SUFFIX)


def build_source_settings(sources: dict[str, SourceConfig]) -> dict[str, SourceSettings]:
    """Return the settings of each source and of each derived on-change source."""
    settings = {}
    for name, source in sources.items():
        fields = {key: value for key, value in msgspec.structs.asdict(source).items() if value is not None}
        settings[name] = msgspec.convert(fields, SourceSettings)
        for derived_name in get_engine_source_names(name, source)[1:]:
            # A switch may keep its state for weeks, so the absence of readings does not imply an outage.
            defaults = {"heartbeat": math.inf} if source.switch_topics else {}
            settings[derived_name] = msgspec.convert(defaults | fields | {"on_change": True}, SourceSettings)
    return settings


def _load_source(name: str, table: dict[str, Any]) -> SourceConfig:
    presets = _load_preset_file()["presets"]
    overrides = dict(table)
    preset = str(overrides.pop("preset", name if name in presets else ""))
    if preset and preset not in presets:
        raise ValueError(describe_unknown_name("preset", preset, presets))
    merged: dict[str, Any] = {}
    for layer in (_load_preset_file()["common"], presets.get(preset, {}), overrides):
        for key, value in layer.items():
            merged[key] = _merge_value(key, merged.get(key), value)
    if not merged.get("topics"):
        raise ValueError(f"needs `topics` or a `preset` ({describe_unknown_name('preset', name, presets)})")
    try:
        source = msgspec.convert(merged, SourceConfig)
    except msgspec.ValidationError as error:
        raise ValueError(format_validation_error(error)) from error
    source = msgspec.structs.replace(
        source,
        passthrough=tuple(map(str.lower, source.passthrough)),
        **{key: _expand_base(key, source) for key in _BASE_TOPIC_KEYS},
    )
    _validate_source(source)
    return source


def _expand_base(key: str, source: SourceConfig) -> tuple[str, ...]:
    bases = [re.split("[{#]", pattern)[0].rstrip("/") for pattern in source.topics]
    if key == "ignore_topics":
        bases = [glob.escape(base).replace("+", "*") for base in bases]
    patterns = (
        pattern.replace("{base}/", base and f"{base}/") for pattern in getattr(source, key) for base in bases
    )
    return tuple(dict.fromkeys(patterns))


def _merge_value(key: str, old: Any, new: Any) -> Any:
    if key not in SourceConfig.__struct_fields__:
        raise ValueError(describe_unknown_name("key", key, ["preset", *SourceConfig.__struct_fields__]))
    if key in _DURATION_KEYS:
        return _parse_value(key, parse_duration, new)
    if key in _LIST_KEYS and isinstance(new, str):
        new = [new]
    if old and key in _ADDITIVE_LIST_KEYS and isinstance(new, list):
        return old + new
    if isinstance(old, dict) and isinstance(new, dict):
        # The last matching glob wins, so the new keys go last.
        return {name: value for name, value in old.items() if name not in new} | new
    return new


def _validate_source(source: SourceConfig) -> None:
    for key in ("topics", "resends_after", "availability_topics", "will_topics"):
        for pattern in getattr(source, key):
            _parse_value(key, TopicPattern, pattern)
    for key in ("aliases", "rename"):
        for name in getattr(source, key).values():
            _parse_value(key, validate_name, name)
    for quantity, kind in source.kinds.items():
        _parse_value(f"kinds.{quantity}", _validate_kind, kind)
    if source.timezone is not None:
        _parse_value("timezone", parse_zone, source.timezone)
    for quantity, (low, high) in source.ranges.items():
        if not low < high:
            raise ValueError(
                f"ranges.{quantity}: expected [low, high] with low < high, got [{low:g}, {high:g}]"
            )
    if source.format == "json" and not source.node:
        for pattern in source.topics:
            if "{node" not in pattern:
                raise ValueError(
                    f"topics: {pattern!r} has no {{node}}, and `node` names no field of the payload"
                )


def _validate_kind(kind: str) -> None:
    if kind not in get_args(SignalKind):
        raise ValueError(f"expected one of {get_args(SignalKind)}, got {quote_text(kind)}")


def _parse_value(key: str, parse: Callable[[Any], Any], value: Any) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from error
