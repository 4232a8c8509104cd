"""`sinknode process`: the engine on trace files."""

import signal
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import click

from sinknode.api.engine_setup import EngineSetup, TraceRun
from sinknode.cli import options
from sinknode.cli.output_paths import check_output_paths, register_config_paths
from sinknode.cli.process_summary import ProcessSummary
from sinknode.cli.progress import create_progress_bar
from sinknode.cli.trace_options import TRACE_FILE, load_trace, locations_option, trace_options
from sinknode.files import is_stream, open_atomic
from sinknode.outputs.csv import CLEAN_HEADER, format_clean_rows
from sinknode.outputs.payloads import encode_message_payload
from sinknode.records import CleanSlot, IncidentMessage, Output
from sinknode.times import parse_zone
from sinknode.traces.reader import TraceFormat
from sinknode.types import Locations

_MAX_TITLE_FILE_COUNT = 3


@click.command(name="process")
@click.argument("trace_paths", metavar="TRACE...", type=TRACE_FILE, nargs=-1, required=True)
@click.option("--clean", type=options.OUTPUT_FILE, help="Write the clean values here, as CSV.")
@click.option("--events", type=options.OUTPUT_FILE, help="Write the messages here, as JSON lines.")
@click.option("--report", type=options.OUTPUT_FILE, help="Write a report here, as one HTML file.")
@click.option("--config", type=options.INPUT_FILE, help="Use the sources and alert rules of this config.")
@options.period_option
@options.lag_option
@locations_option
@options.models_option
@trace_options
def process_trace(
    trace_paths: tuple[Path, ...],
    clean: Path | None,
    events: Path | None,
    report: Path | None,
    config: Path | None,
    period: float | None,
    lag: int | None,
    locations: Locations,
    models_dir: Path | None,
    trace_format: TraceFormat,
) -> None:
    """Clean TRACE, fill its gaps and list its incidents, exactly as the live agent would.

    Several files are read as one trace. - is standard input, or standard output for an output.
    """
    setup = EngineSetup(config, period, lag, locations, models_dir)
    register_config_paths(setup.config)
    output_paths = {"--clean": clean, "--events": events, "--report": report}
    check_output_paths(output_paths)
    summary = ProcessSummary(trace_format.timezone or parse_zone(setup.config.timezone or "UTC"))

    with ExitStack() as stack:
        # SIGTERM acts as Ctrl-C does, so that the temporary files are removed.
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        clean_file, events_file = (
            stack.enter_context(open_atomic(path)) if path else None for path in (clean, events)
        )
        trace = load_trace(trace_paths, trace_format, setup.sources)
        run, recorder = TraceRun(setup, trace), None
        if report:
            from sinknode.status.report import record_report  # Deferred, for a faster start without a report.

            recorder = stack.enter_context(
                record_report(
                    ", ".join(path.name for path in trace_paths[:_MAX_TITLE_FILE_COUNT]), run.settings
                )
            )
        if clean_file:
            clean_file.write(CLEAN_HEADER)
        with create_progress_bar("Cleaning", trace.value_count) as bar:
            for outputs in run.iter_output_batches(bar.update):
                _write_outputs(outputs, clean_file, events_file, summary)
                if recorder:
                    for output in outputs:
                        recorder.observe_output(output)
        # A full disk must be detected before any output replaces its previous version.
        for file in filter(None, (clean_file, events_file)):
            file.flush()
        if recorder and report:
            recorder.write_file(report)
    # The summary must not mix with an output on standard output.
    is_piped = any(path and is_stream(path) for path in output_paths.values())
    click.echo(summary.format_text(run.drops, trace.bad_line_count), err=is_piped)


def _write_outputs(
    outputs: list[Output], clean_file: BinaryIO | None, events_file: BinaryIO | None, summary: ProcessSummary
) -> None:
    slots = [output for output in outputs if isinstance(output, CleanSlot)]
    summary.add_slots(slots)
    if clean_file:
        clean_file.write(format_clean_rows(*slots))
    for message in (output for output in outputs if isinstance(output, IncidentMessage)):
        summary.add_message(message)
        if events_file:
            events_file.write(encode_message_payload(message) + b"\n")
