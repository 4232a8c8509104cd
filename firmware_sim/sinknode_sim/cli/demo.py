"""`sinknode demo`: a broker, simulated motes and the agent, in one command."""

import contextlib
import signal
import textwrap
import threading
from pathlib import Path

import click

from sinknode.cli import options
from sinknode.cli.trace_options import load_trace, locations_option, trace_options
from sinknode.status.address import parse_listen_address
from sinknode.traces.reader import TraceFormat
from sinknode.types import Locations
from sinknode_sim.cli.options import SPEED
from sinknode_sim.demo.scenario import LOSS_PROBABILITY, build_recorded_scenario, build_simulated_scenario


@click.command(name="demo")
@click.option("--trace", "trace_path", type=options.INPUT_FILE, help="Replay the start of this trace.")
@click.option("--download", is_flag=True, help="Fetch the Intel Lab trace, once, and replay its start.")
@click.option(
    "--speed", type=SPEED, metavar="N|max", help="Times faster than real time. [default: fit a minute]"
)
@click.option("--listen", default="127.0.0.1:0", metavar="HOST:PORT", help="The status page's address.")
@click.option("--keep", is_flag=True, help="Keep the status page up until Ctrl-C, even without a terminal.")
@options.seed_option
@options.period_option
@locations_option
@trace_options
def run_demo(
    trace_path: Path | None,
    download: bool,
    speed: float | None,
    listen: str,
    keep: bool,
    seed: int,
    period: float | None,
    locations: Locations,
    trace_format: TraceFormat,
) -> None:
    """Watch the agent tell failures from routine events, and see its score. Takes about a minute.

    With neither --trace nor --download, the site is simulated.
    """
    # Imported here because they need the demo extra, and --help must not.
    from sinknode_sim.demo.environment import run_demo_environment
    from sinknode_sim.demo.playback import play_scenario
    from sinknode_sim.download import fetch_intel_lab_trace

    parse_listen_address(listen)
    if trace_path and download:
        raise click.UsageError("give either --trace or --download")
    if path := fetch_intel_lab_trace() if download else trace_path:
        trace = load_trace(path, trace_format)
        scenario = build_recorded_scenario(path.name, trace, period, locations, seed)
    elif period or locations:
        raise click.UsageError("--period and --locations describe a trace; give --trace or --download too")
    else:
        scenario = build_simulated_scenario(seed)
    # Unwind on SIGTERM as on Ctrl-C, or the agent's process would be left running.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, previous_handler))
    site = scenario.trace.healthy

    with run_demo_environment(site.period, site.locations, listen) as (client, broker_url, page_url):
        click.secho(f"{scenario.title}.", bold=True)
        click.echo(f"{len(site.nodes)} motes report {', '.join(site.grids)} every {site.period:g} s.")
        click.echo(
            f"The simulator adds {len(scenario.trace.injected.injections)} faults and events, loses "
            f"{LOSS_PROBABILITY:.0%} of the packets and takes\n"
            "one mote offline. The agent is told none of this.\n"
        )
        click.echo(f"  Status page  {click.style(page_url, bold=True)}")
        click.echo(f"  MQTT broker  {broker_url}  (topics sensors/# and sinknode/#)\n")
        report = play_scenario(client, scenario, speed, seed)

        click.secho("\nScore against the truth", bold=True)
        lines = [*report.format_incident_scores(), "", *report.format_value_scores()]
        click.echo(textwrap.indent("\n".join(lines), "  "))
        click.echo("\nNext, try your own data: sinknode process TRACE --report report.html")
        if keep:
            click.echo(f"The status page stays at {page_url} until Ctrl-C.")
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
        else:
            # Returns at once without a terminal.
            click.pause(f"The status page stays at {page_url} until you press a key.")
