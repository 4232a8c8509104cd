"""Prevents a command's output from replacing one of its inputs, another output or an agent's state."""

from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from sinknode.config import Config
from sinknode.errors import InputError
from sinknode.files import STANDARD_STREAM, is_stream
from sinknode.models import MANIFEST
from sinknode.storage.database import DATABASE_NAME
from sinknode.storage.recovery_log import RECOVERY_LOG_NAME

_INPUT_PATHS_KEY = "sinknode.input_paths"


def register_input_path(path: Path) -> None:
    """Protect `path`, an input of the current command that is not among its parameter values."""
    click.get_current_context().meta.setdefault(_INPUT_PATHS_KEY, []).append(path)


def register_config_paths(config: Config) -> None:
    """Protect every path in `config`: locations, models, certificates and secrets."""
    msgspec.to_builtins(config, enc_hook=register_input_path)


def check_output_paths(outputs: dict[str, Path | None]) -> None:
    """Raise InputError if one of `outputs`, keyed by option, lacks a directory or has a protected path."""
    stdout_options = [option for option, path in outputs.items() if path == STANDARD_STREAM]
    if len(stdout_options) > 1:
        raise InputError(f"only one of {' and '.join(stdout_options)} can be - (standard output)")
    owners = {path.resolve(): "an input" for path in _iter_input_files()}
    for option, path in outputs.items():
        # /dev/stdout is checked if it is redirected to a regular file, which may be an input.
        if path is None or path == STANDARD_STREAM or (is_stream(path) and not path.is_file()):
            continue
        if not path.parent.is_dir():
            raise InputError(f"{option}: there is no directory {path.parent}")
        if _is_state_file(path.resolve()):
            raise InputError(f"{option} would overwrite {path}, which is part of an agent's state")
        if (owner := owners.setdefault(path.resolve(), option)) != option:
            raise InputError(f"{option} would overwrite {path}, which is also {owner}")


def _iter_input_files() -> Iterator[Path]:
    """Yield the registered paths and the path parameters that must exist, and their model files."""
    context = click.get_current_context()
    paths = list(context.meta.get(_INPUT_PATHS_KEY, ()))
    for parameter in context.command.params:
        if isinstance(parameter.type, click.Path) and parameter.type.exists:
            value = context.params.get(parameter.name or "")
            paths += value if isinstance(value, tuple) else [value]
    for path in paths:
        if isinstance(path, Path):
            yield Path("/dev/stdin") if path == STANDARD_STREAM else path
            yield from (*path.glob(MANIFEST), *path.glob("*.onnx"))


def _is_state_file(path: Path) -> bool:
    """Return whether an agent owns `path`. The database's prefix includes SQLite's -wal and -shm files."""
    has_state_name = path.name.startswith(DATABASE_NAME) or path.name in ("lock", RECOVERY_LOG_NAME)
    return has_state_name and path.with_name(DATABASE_NAME).exists()
