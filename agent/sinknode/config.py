"""The TOML config, and the command-line options that override it."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from sinknode.engine.settings import Settings
from sinknode.errors import InputError, format_validation_error
from sinknode.incidents.rules import AlertRules, LimitRule, SuppressionRule
from sinknode.mqtt.broker import BrokerConfig, OutputBrokerConfig
from sinknode.names import describe_unknown_name
from sinknode.notifications.config import NotifyConfig, index_by_name
from sinknode.sources.config import build_source_settings, load_sources
from sinknode.status.address import DEFAULT_LISTEN_ADDRESS, parse_listen_address
from sinknode.storage.durable_engine import StoreLimits
from sinknode.times import DAY_SECONDS, parse_duration
from sinknode.types import Locations

PositiveFloat = Annotated[float, Meta(gt=0, le=1e6)]


class StatusPageConfig(Struct, frozen=True):
    listen: str = DEFAULT_LISTEN_ADDRESS
    hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.listen != "off":
            parse_listen_address(self.listen)


class HomeAssistantConfig(Struct, frozen=True):
    enabled: bool = False
    prefix: Annotated[str, Meta(pattern=r"\A[\w.-]+(/[\w.-]+)*\Z")] = "homeassistant"
    birth_topic: Annotated[str, Meta(pattern=r"\A[^+#\x00]+\Z")] = "homeassistant/status"


class InfluxDbConfig(Struct, frozen=True):
    enabled: bool = False


class LimitsConfig(Struct, frozen=True):
    max_series: Annotated[int, Meta(gt=0)] = Settings().max_series
    outbox_mb: PositiveFloat = 64
    history_days: PositiveFloat = 7
    history_mb: PositiveFloat = 256

    def to_store_limits(self) -> StoreLimits:
        return StoreLimits(self.outbox_mb * 1e6, self.history_days * DAY_SECONDS, self.history_mb * 1e6)


class Config(Struct, frozen=True, kw_only=True):
    site: str = "default"
    period: float | None = None
    lag: Annotated[int, Meta(ge=0)] | None = None
    clock: Literal["wall", "data"] = "wall"
    locations: Path | None = None
    models: Path | None = None
    state_dir: Path | None = None
    timezone: str | None = None
    sources: Any = None
    """As written in the file; `load_sources` parses it."""
    broker: BrokerConfig = BrokerConfig()
    output_broker: OutputBrokerConfig | None = None
    page: StatusPageConfig = StatusPageConfig()
    homeassistant: HomeAssistantConfig = HomeAssistantConfig()
    influxdb: InfluxDbConfig = InfluxDbConfig()
    alarm: tuple[LimitRule, ...] = ()
    suppress: tuple[SuppressionRule, ...] = ()
    notify: tuple[NotifyConfig, ...] = ()
    limits: LimitsConfig = LimitsConfig()

    def __post_init__(self) -> None:
        # It names a topic level, a directory and an MQTT session.
        if not re.fullmatch(r"\w[\w.-]{0,63}", self.site):
            raise InputError(f"site must be up to 64 letters, digits, '_', '-' or '.', not {self.site!r}")
        load_sources(self.sources)
        index_by_name(self.notify)
        self.build_alert_rules()

    def build_alert_rules(self) -> AlertRules:
        try:
            return AlertRules(timezone=self.timezone, limits=self.alarm, suppressions=self.suppress)
        except ValueError as error:
            raise InputError(f"timezone: {error}") from error

    def build_settings(self) -> Settings:
        return Settings(
            period=self.period,
            lag=self.lag,
            clock=self.clock,
            sources=build_source_settings(load_sources(self.sources)),
            locations=self._read_locations(),
            max_series=self.limits.max_series,
            rules=self.build_alert_rules(),
        )

    def _read_locations(self) -> Locations:
        if self.locations is None:
            return {}
        from sinknode.traces.locations import read_locations  # the table readers take 1 MB

        return read_locations(self.locations)

    def get_state_directory(self) -> Path:
        if self.state_dir:
            return self.state_dir
        if "STATE_DIRECTORY" in os.environ:
            return Path(os.environ["STATE_DIRECTORY"])
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        # A replay must not alter the live agent's state, in which its slots would already be final.
        return home / "sinknode" / (self.site if self.clock == "wall" else f"{self.site}.replay")


def load_config(
    path: Path | None, *, broker: str | None = None, listen: str | None = None, **options: Any
) -> Config:
    """Return the config in `path`, or the default one, overridden by each option that is not None."""
    config = _read_config(path) if path else Config()
    if broker:
        options["broker"] = _replace_fields(config.broker, url=broker)
    if listen:
        options["page"] = _replace_fields(config.page, listen=listen)
    return _replace_fields(config, **{key: value for key, value in options.items() if value is not None})


def _replace_fields[Table: Struct](table: Table, **changes: Any) -> Table:
    """Return a copy with `changes`, constructed so that its validation runs again."""
    return type(table)(**msgspec.structs.asdict(table) | changes)


def _read_config(path: Path) -> Config:
    def resolve_path(_: type, text: object) -> Path:
        if not isinstance(text, str):
            raise TypeError("Expected a path in quotes")
        return path.parent / os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user)

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for key in ("broker", "output_broker"):
            if isinstance(table.get(key), str):
                table[key] = {"url": table[key]}
        _reject_unknown_keys(table, Config)
        if isinstance(table.get("output_broker"), dict):
            _reject_unknown_keys(table["output_broker"], OutputBrokerConfig, "output_broker.")
        for key, rule_type in (("alarm", LimitRule), ("suppress", SuppressionRule)):
            if isinstance(table.get(key), dict):
                raise InputError(f"write [[{key}]], with double brackets, above each rule")
            for rule in table[key] if isinstance(table.get(key), list) else ():
                _reject_unknown_keys(rule if isinstance(rule, dict) else {}, rule_type, f"{key}.")
        if "period" in table:
            table["period"] = parse_period(table["period"])
        return msgspec.convert(table, Config, dec_hook=resolve_path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, msgspec.ValidationError, InputError) as error:
        raise InputError(f"{path}: {format_validation_error(error)}") from error


def parse_period(value: object) -> float:
    """Return the duration `value` in seconds, or raise an InputError that names the key `period`."""
    try:
        return parse_duration(str(value))
    except ValueError as error:
        raise InputError(f"period: {error}") from error


def _reject_unknown_keys(table: dict[str, Any], table_type: type[Struct], prefix: str = "") -> None:
    defaults = {field.encode_name: field.default for field in msgspec.structs.fields(table_type)}
    for key, value in table.items():
        if key not in defaults:
            raise InputError(_describe_unknown_key(prefix, key, list(defaults)))
        if isinstance(defaults[key], Struct) and isinstance(value, dict):
            _reject_unknown_keys(value, type(defaults[key]), f"{key}.")


def _describe_unknown_key(prefix: str, key: str, siblings: list[str]) -> str:
    key_locations = dict.fromkeys(Config.__struct_fields__, "above the first [table]")
    for field in msgspec.structs.fields(Config):
        if isinstance(field.default, Struct):
            key_locations |= dict.fromkeys(field.default.__struct_fields__, f"under [{field.name}]")
    if key in key_locations:
        return f"unknown key {prefix + key!r}; {key} belongs {key_locations[key]}"
    return describe_unknown_name("key", prefix + key, [prefix + name for name in siblings])
