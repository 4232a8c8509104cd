"""`sinknode run`: the agent."""

import logging
import os
import signal
from pathlib import Path
from typing import Any

import click

from sinknode.cli.gateway_options import broker_option, config_option, site_option, state_dir_option
from sinknode.cli.options import INPUT_FILE, lag_option, models_option, period_option
from sinknode.config import load_config
from sinknode.errors import InputError
from sinknode.gateway.service import Service


class ConfigError(click.ClickException):
    """Its exit status tells systemd that a restart would not help."""

    exit_code = os.EX_CONFIG


@click.command(name="run")
@broker_option
@config_option
@period_option
@lag_option
@click.option(
    "--clock",
    type=click.Choice(["wall", "data"]),
    help="What closes slots: the wall clock, or the readings' own times as in a replay. [default: wall]",
)
@state_dir_option
@site_option
@click.option("--locations", type=INPUT_FILE, help="A table of node, x and y.")
@models_option
@click.option(
    "--listen", metavar="HOST:PORT|off", help="The status page's address. [default: 127.0.0.1:9883]"
)
def run_agent(config_path: Path | None, models_dir: Path | None, **options: Any) -> None:
    """Clean the readings on an MQTT broker, and publish clean values and incidents.

    Options override the config file.
    """
    try:
        config = load_config(config_path, models=models_dir, **options)
    except InputError as error:
        raise ConfigError(str(error)) from error
    # journald adds its own times.
    time_format = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(level=logging.INFO, format=time_format + "%(levelname)s %(message)s")
    with Service(config) as service:
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: service.stop())
        service.run()
