"""The options by which a command finds an agent's config and state."""

import functools
import math
import shlex
from pathlib import Path
from typing import Any

import click
import msgspec

from sinknode.cli.options import INPUT_FILE, Command
from sinknode.cli.output_paths import register_config_paths
from sinknode.config import Config, load_config
from sinknode.storage.database import DATABASE_NAME
from sinknode.times import DAY_SECONDS

config_option = click.option("--config", "config_path", type=INPUT_FILE, help="A TOML config file.")
broker_option = click.option(
    "--broker", metavar="URL", help="mqtt://HOST:PORT or mqtts://HOST:PORT. [default: mqtt://localhost:1883]"
)
site_option = click.option("--site", metavar="NAME", help="The site in output topics. [default: default]")
state_dir_option = click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the agent keeps its state. [default: ~/.local/state/sinknode/SITE]",
)


def state_options(command: Command) -> Command:
    """Add --config, --site and --state-dir, and pass the resulting `state_directory` to `command`."""

    @functools.wraps(command)
    def wrapper(config_path: Path | None, site: str | None, state_dir: Path | None, **options: Any) -> Any:
        config = load_config(config_path, site=site, state_dir=state_dir)
        register_config_paths(config)
        return command(state_directory=_find_state_directory(config), **options)

    return config_option(site_option(state_dir_option(wrapper)))


def _find_state_directory(config: Config) -> Path:
    """Return the directory of `config`, or that of `run --clock data` if only that one has a store."""
    directory = config.get_state_directory()
    replay_directory = msgspec.structs.replace(config, clock="data").get_state_directory()
    live_time, replay_time = map(_get_store_modification_time, (directory, replay_directory))
    # A replay that ended over a day before the live store's last change is unlikely to be the one meant.
    if replay_directory == directory or replay_time <= live_time - DAY_SECONDS:
        return directory
    if live_time == -math.inf:
        click.echo(f"Using the replay's state in {replay_directory}, since {directory} has none.", err=True)
        return replay_directory
    click.echo(
        f"Using the live agent's state in {directory}. "
        f"For the replay's state, add --state-dir {shlex.quote(str(replay_directory))}",
        err=True,
    )
    return directory


def _get_store_modification_time(directory: Path) -> float:
    """Return -inf if `directory` has no accessible store."""
    try:
        return (directory / DATABASE_NAME).stat().st_mtime
    except OSError:
        return -math.inf
