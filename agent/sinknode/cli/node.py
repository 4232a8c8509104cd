"""`sinknode node`: sends the agent a command for a node that was moved, retired or is being serviced."""

import math
import time
from pathlib import Path

import click

from sinknode.cli.gateway_options import state_options
from sinknode.cli.options import DURATION
from sinknode.errors import InputError
from sinknode.storage.commands import CommandQueue
from sinknode.storage.database import open_store
from sinknode.storage.journal import NodeCommand

RESPONSE_TIMEOUT_SECONDS = 5.0
_POLL_INTERVAL_SECONDS = 0.05


@click.group(name="node")
def node_group() -> None:
    """Reset, forget or mute a node. Works through the state directory, on the gateway itself."""


@node_group.command(name="reset")
@click.argument("name")
@state_options
def reset_node(name: str, state_directory: Path) -> None:
    """Discard a node's learnt history, after it was moved or replaced."""
    _send_command(state_directory, NodeCommand("reset", name))


@node_group.command(name="forget")
@click.argument("name")
@state_options
def forget_node(name: str, state_directory: Path) -> None:
    """Drop a retired node and close its incidents. It returns if it reports again."""
    _send_command(state_directory, NodeCommand("forget", name))


@node_group.command(name="mute")
@click.argument("name")
@click.option("--for", "seconds", type=DURATION, help="How long, such as 2h. [default: until unmuted]")
@state_options
def mute_node(name: str, seconds: float | None, state_directory: Path) -> None:
    """Neither check a node nor learn from it while it is serviced."""
    _send_command(state_directory, NodeCommand("mute", name, seconds or math.inf))


@node_group.command(name="unmute")
@click.argument("name")
@state_options
def unmute_node(name: str, state_directory: Path) -> None:
    """End a mute."""
    _send_command(state_directory, NodeCommand("mute", name, 0.0))


def _send_command(state_directory: Path, command: NodeCommand) -> None:
    with open_store(state_directory) as store:
        queue = CommandQueue(store)
        command_id = queue.enqueue(command)
        deadline = time.monotonic() + RESPONSE_TIMEOUT_SECONDS
        while (response := queue.read_response(command_id)) is None and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)
    if response:
        raise InputError(response)
    if response is None:
        click.echo("Queued: the agent has not responded, and will apply the command when it runs.")
    else:
        click.echo("Done.")
