"""The `sinknode` command. Subcommands load on demand, so a gateway never imports what it lacks."""

import os
import pkgutil
from typing import Any, NamedTuple

import click

from sinknode.errors import InputError

# On matrices this small, BLAS threads only busy-wait, and stall when the gateway has other work.
# This must precede the first import of numpy.
os.environ["OPENBLAS_NUM_THREADS"] = "1"


class Subcommand(NamedTuple):
    target: str
    summary: str
    extra: str | None = None
    """The extra that running it needs. Its module imports those libraries lazily, so that --help works."""


SUBCOMMANDS = {
    "demo": Subcommand("sinknode_sim.cli.demo:run_demo", "Watch the agent work on simulated motes.", "demo"),
    "run": Subcommand("sinknode.cli.run:run_agent", "Run the agent against an MQTT broker."),
    "process": Subcommand("sinknode.cli.process:process_trace", "Clean a trace file and list its incidents."),
    "replay": Subcommand("sinknode_sim.cli.replay:replay_trace", "Publish a trace as its motes would."),
    "discover": Subcommand(
        "sinknode.cli.discover:discover_sources", "Listen to a broker and write a config."
    ),
    "check": Subcommand("sinknode.cli.check:check_config", "Validate a config, then try its broker."),
    "notify": Subcommand("sinknode.cli.notify:send_test_notification", "Send a test notification."),
    "status": Subcommand("sinknode.cli.status:show_status", "Show what a running agent is doing."),
    "incidents": Subcommand(
        "sinknode.cli.incidents:list_incidents", "List or export past and open incidents."
    ),
    "node": Subcommand("sinknode.cli.node:node_group", "Reset, forget or mute a node."),
    "dump": Subcommand("sinknode.cli.dump:dump_journal", "Write the last days of raw readings as a trace."),
    "evaluate": Subcommand("sinknode_export.cli.evaluate:evaluate", "Score the models on a trace.", "plot"),
    "train": Subcommand("sinknode_export.cli.train:train", "Adapt the models to a trace.", "train"),
    "retrain": Subcommand("sinknode_export.cli.retrain:retrain", "Train the models from scratch.", "train"),
    "reproduce": Subcommand("sinknode_export.cli.reproduce:reproduce", "Rerun a paper's test.", "train"),
    "classify": Subcommand("sinknode_export.cli.classify:classify", "Learn fault causes.", "train"),
    "links": Subcommand("sinknode_export.cli.links:links", "Predict unmeasured links.", "train"),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(SUBCOMMANDS[cmd_name].target)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, subcommand.summary) for name, subcommand in SUBCOMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            name = ctx.invoked_subcommand or ""
            if name not in SUBCOMMANDS or (extra := SUBCOMMANDS[name].extra) is None:
                raise
            raise click.ClickException(
                f"{name} needs {error.name}, which comes with sinknode's '{extra}' extra. "
                f'In a checkout, run: pip install ".[{extra}]"'
            ) from error


@click.group(cls=LazyGroup)
@click.version_option(package_name="sinknode")
def main() -> None:
    """Clean sensor readings, fill their gaps and announce events."""
