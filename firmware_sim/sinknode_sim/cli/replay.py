"""`sinknode replay`: publishes a trace as its motes would."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import click

from sinknode.cli import options
from sinknode.cli.gateway_options import broker_option, config_option
from sinknode.cli.output_paths import check_output_paths, register_config_paths
from sinknode.cli.progress import create_progress_bar
from sinknode.cli.trace_options import load_trace, locations_option, trace_options
from sinknode.config import load_config
from sinknode.files import open_atomic
from sinknode.mqtt.client import open_client
from sinknode.records import Reading
from sinknode.traces.reader import TraceFormat
from sinknode.types import Locations
from sinknode_sim.cli.options import SPEED
from sinknode_sim.injection.injected_trace import find_regular_nodes, inject_into_trace
from sinknode_sim.replay.channel import ChannelConfig, LossyChannel, plan_outages
from sinknode_sim.replay.ground_truth import GroundTruthWriter
from sinknode_sim.replay.publisher import ReplayPublisher

PROBABILITY = click.FloatRange(0, 1)
COUNT = click.IntRange(0, 100_000)
NO_FLOW_CONTROL_WARNING = (
    "Not keeping pace with any agent. A broker silently drops what exceeds the queue of a slow or absent "
    "subscriber: by default Mosquitto queues 1,000 messages."
)


@click.command(name="replay", context_settings={"show_default": True})
@click.argument("trace_path", metavar="TRACE", type=options.INPUT_FILE)
@broker_option
@config_option
@click.option("--speed", type=SPEED, default="1", metavar="N|max", help="Times faster than real time.")
@click.option("--loss", type=PROBABILITY, default=0.0, help="Probability that a packet is lost.")
@click.option("--duplicates", type=PROBABILITY, default=0.0, help="Probability that a packet arrives twice.")
@click.option("--late", type=PROBABILITY, default=0.0, help="Probability that a packet is delayed.")
@click.option("--late-by", type=options.DURATION, default="5m", help="The longest delay.")
@click.option("--outages", "outage_count", type=COUNT, default=0, help="Times that a node goes offline.")
@click.option("--outage-length", type=options.DURATION, default="30m", help="How long each outage lasts.")
@click.option("--faults", "fault_count", type=COUNT, default=0, help="Sensor faults to inject.")
@click.option("--events", "event_count", type=COUNT, default=0, help="Events to inject.")
@click.option(
    "--truth", "truth_path", type=options.OUTPUT_FILE, help="Write every change to the trace, as JSON lines."
)
@options.seed_option
@click.option("--untimed", is_flag=True, help="Send no times, for an agent on the wall clock.")
@click.option("--no-wait", is_flag=True, help="Do not slow down for agents that fall behind.")
@options.period_option
@locations_option
@trace_options
def replay_trace(
    trace_path: Path,
    broker: str | None,
    config_path: Path | None,
    speed: float,
    loss: float,
    duplicates: float,
    late: float,
    late_by: float,
    outage_count: int,
    outage_length: float,
    fault_count: int,
    event_count: int,
    truth_path: Path | None,
    seed: int,
    untimed: bool,
    no_wait: bool,
    period: float | None,
    locations: Locations,
    trace_format: TraceFormat,
) -> None:
    """Publish TRACE on sensors/NODE, as its motes would. Start `sinknode run --clock data` first."""
    config = load_config(config_path, broker=broker)
    register_config_paths(config)
    check_output_paths({"--truth": truth_path})
    trace = load_trace(trace_path, trace_format)
    injected_trace = None
    if fault_count or event_count:
        injected_trace = inject_into_trace(
            trace, period, locations, fault_count=fault_count, event_count=event_count, seed=seed
        )
        if (count := len(injected_trace.injected.injections)) < fault_count + event_count:
            click.echo(
                f"Warning: only {count} of {fault_count + event_count} injections fit into the trace.",
                err=True,
            )
    nodes = find_regular_nodes(trace) if outage_count else []
    outages = plan_outages(nodes, trace.start, trace.end, outage_count, outage_length, seed)

    with ExitStack() as stack:
        publisher = ReplayPublisher(stack.enter_context(open_client(config.broker)), include_time=not untimed)
        if not no_wait and (sites := publisher.discover_agents()):
            click.echo(f"Keeping pace with the agent of site {', '.join(sites)}.", err=True)
        else:
            click.echo(NO_FLOW_CONTROL_WARNING, err=True)
        on_impairment = None
        if truth_path:
            writer = GroundTruthWriter(stack.enter_context(open_atomic(truth_path)))
            if injected_trace:
                writer.write_injections(injected_trace.injected)
            writer.write_outages(outages)
            on_impairment = writer.write_impairment
        channel = LossyChannel(ChannelConfig(loss, late, late_by, duplicates, outages), seed, on_impairment)
        is_complete = _publish_readings(injected_trace or trace, len(trace), channel, publisher, speed)

    counts = ", ".join(f"{count:,} {impairment}" for impairment, count in channel.impairment_counts.items())
    click.echo(f"Sent {publisher.sent_count:,} packets" + (f" ({counts})." if counts else "."))
    if not is_complete:
        raise click.Abort


def _publish_readings(
    readings: Iterable[Reading], count: int, channel: LossyChannel, publisher: ReplayPublisher, speed: float
) -> bool:
    """Return False on Ctrl-C instead of raising, so that the truth file is kept."""
    try:
        with create_progress_bar("Replaying", count, readings) as bar:
            publisher.send_packets(channel.transmit_readings(bar), speed)
        publisher.wait_for_consumers()
    except KeyboardInterrupt:
        return False
    return True
