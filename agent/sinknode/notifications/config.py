"""The `[[notify]]` tables of a config."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from sinknode.credentials import find_credential
from sinknode.errors import InputError


class NotifyConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One destination. docs/notifications.md describes each key."""

    name: Annotated[str, Meta(pattern=r"\A[\w.-]{1,64}\Z")] | None = None
    url: str | None = None
    url_file: Path | None = None
    min_severity: Literal["warning", "critical"] = "warning"
    send_closed: bool = True
    max_per_hour: Annotated[float, Meta(gt=0, le=36_000)] = 12.0

    def __post_init__(self) -> None:
        if (self.url is None) == (self.url_file is None):
            raise InputError("notify: expected exactly one of `url` and `url_file`")

    def __repr__(self) -> str:
        """Omit the URL, which is a secret."""
        return f"NotifyConfig(name={self.name!r})"

    def read_url(self) -> str:
        """Return `url`, or the content of `url_file` or of the systemd credential with that file name."""
        if self.url_file is None:
            return self.url or ""
        path = find_credential(self.url_file.name) or self.url_file
        try:
            return path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            # The path is omitted if it is a URL written under the wrong key.
            path_text = "" if ":/" in str(path) else f" {path}"
            raise InputError(f"notify: cannot read url_file{path_text}: {error.strerror}") from None


def index_by_name(configs: tuple[NotifyConfig, ...]) -> dict[str, NotifyConfig]:
    """Return the destinations by name. The default name is the table's position, from 1."""
    configs_by_name = {}
    for position, config in enumerate(configs, 1):
        name = config.name or str(position)
        if name in configs_by_name:
            raise InputError(f"notify: each name must be unique, but {name!r} occurs twice")
        configs_by_name[name] = config
    return configs_by_name
