"""Benchmarks of the history, the status page and the report, on generated outputs and without the models."""

import time
import tracemalloc
from collections.abc import Iterator
from contextlib import closing
from itertools import batched

import numpy as np
import psutil

from benchmarks.harness import BenchmarkContext, ResultRow
from sinknode.records import CleanSlot, Output, Quality
from sinknode.status.server import serve_status_page
from support.browser import BrowserPage, start_chromium
from support.outputs import START, make_message
from support.status_site import StatusSite, write_report

WEEK_SLOT_COUNT = 7 * 2880
SLOTS_PER_SNAPSHOT = 120
QUANTITIES = ["humidity", "light", "temperature", "voltage"]

# Runs an action, and returns the milliseconds until the charts have current data and are painted.
_TIME_ACTION = """
const [action, resolve] = arguments;
const start = action === "open" ? 0 : performance.now();
if (action !== "open") document.querySelector(action).click();
const isCurrent = (name) => isDetailCurrent(name, getViewRange());
const isDrawn = () => state.overview && state.chartNodes.every(isCurrent);
const check = () => requestAnimationFrame(() => (isDrawn() ? setTimeout(finish) : check()));
const finish = () => resolve(performance.now() - start);
check();
"""
_ACTIONS = {
    "open": "open",
    "show the whole week": "#presets button:last-child",
    "zoom in": "#zoom-in",
    "open an incident of 3 nodes": "#incidents button",
}


def measure_page(context: BenchmarkContext) -> Iterator[ResultRow]:
    """Measure a week of 54 nodes: the cost of recording it, and the latency in headless Chromium."""
    slot_count = context.scale_count(WEEK_SLOT_COUNT)
    outputs = list(_generate_outputs(54, slot_count))
    report_path = context.create_path("report.html")
    with closing(StatusSite(report_path.parent)) as site:
        yield ResultRow("54 nodes: CPU ms per slot to record, live", _record_live(site, outputs) / slot_count)
        yield ResultRow("54 nodes: MB of clean values in the store", site.history.value_bytes / 1e6)
        cpu_start = time.process_time()
        write_report(report_path, outputs)
        milliseconds = 1000 * (time.process_time() - cpu_start)
        yield ResultRow("54 nodes: CPU ms per slot to record and write a report", milliseconds / slot_count)
        yield ResultRow("54 nodes: MB of the report", report_path.stat().st_size / 1e6)
        with serve_status_page(site.api, "127.0.0.1:0") as live_url, start_chromium() as driver:
            for name, url in (("live page", live_url), ("report", report_path.as_uri())):
                runs = [_time_actions(BrowserPage(driver), url) for _ in range(3)]
                for action, (elapsed, cpu) in zip(_ACTIONS, np.median(runs, axis=0), strict=True):
                    yield ResultRow(f"54 nodes, {name}: ms to {action}", elapsed, cpu, "CPU ms")


def measure_large_page(context: BenchmarkContext) -> Iterator[ResultRow]:
    """Measure the cost of recording an hour of 10,000 nodes."""
    slot_count, node_count = SLOTS_PER_SNAPSHOT, context.scale_count(10_000)
    outputs = list(_generate_outputs(node_count, slot_count))
    label, report_path = f"{node_count:,} nodes", context.create_path("report.html")
    with closing(StatusSite(report_path.parent)) as site:
        yield ResultRow(f"{label}: CPU ms per slot to record, live", _record_live(site, outputs) / slot_count)
        yield ResultRow(f"{label}: MB of clean values per hour", site.history.value_bytes / 1e6)
        for target in ("/api/overview", "/api/node?name=n1"):
            cpu_start = time.process_time()
            site.api.build_response(target)
            yield ResultRow(f"{label}: CPU ms for {target}", 1000 * (time.process_time() - cpu_start))
    with closing(StatusSite(context.create_path("unused").parent)) as site:
        tracemalloc.start()
        for output in _generate_outputs(node_count, 15):
            site.commit(output)
        yield ResultRow(f"{label}: peak MB to record, live", tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    cpu_start = time.process_time()
    write_report(report_path, outputs)
    milliseconds = 1000 * (time.process_time() - cpu_start)
    yield ResultRow(f"{label}: CPU ms per slot to record and write a report", milliseconds / slot_count)
    yield ResultRow(f"{label}: MB of the report", report_path.stat().st_size / 1e6)


def _generate_outputs(node_count: int, slot_count: int) -> Iterator[Output]:
    """Yield random walks, a quarter of whose values are estimates, and an incident every 50 slots."""
    rng = np.random.default_rng(1)
    names = sorted(f"n{number}" for number in range(node_count))
    nodes, quantities = [name for name in names for _ in QUANTITIES], QUANTITIES * node_count
    levels, empty = rng.uniform(10, 40, len(nodes)), np.full(len(nodes), np.nan)
    for index in range(slot_count):
        levels += rng.normal(0, 0.03, len(nodes))
        is_filled = rng.random(len(nodes)) < 0.25
        value = np.where(is_filled, levels.round(4), levels.round(2))
        margin = np.where(is_filled, rng.uniform(0.02, 0.1, len(nodes)).round(4), np.nan)
        quality = np.where(is_filled, Quality.FILLED, Quality.GOOD).astype(np.uint8)
        raw, is_held = np.where(is_filled, np.nan, value), np.zeros(len(nodes), bool)
        yield CleanSlot(
            START + 30 * index, 30.0, nodes, quantities, value, raw, margin, quality, empty, is_held
        )
        if index % 50 == 49:
            affected = rng.choice(names, 3, replace=False).tolist()
            severity = "info" if index % 500 != 49 else "warning"
            yield make_message(
                "event", "closed", affected, id=str(index), start=index - 40, at=index, severity=severity
            )


def _record_live(site: StatusSite, outputs: list[Output]) -> float:
    """Commit the outputs one by one, with a snapshot about every hour. Return the CPU milliseconds."""
    cpu_start = time.process_time()
    for batch in batched(outputs, SLOTS_PER_SNAPSHOT, strict=False):
        for output in batch:
            site.commit(output, flush=output is batch[-1])
    return 1000 * (time.process_time() - cpu_start)


def _time_actions(page: BrowserPage, url: str) -> list[tuple[float, float]]:
    """Return the elapsed and the CPU milliseconds of each action."""
    page.open("about:blank")
    results = []
    for action in _ACTIONS.values():
        cpu_start = _read_total_cpu_seconds()
        if action == "open":
            page.driver.get(url)
        elapsed_milliseconds = page.driver.execute_async_script(_TIME_ACTION, action)
        results.append((elapsed_milliseconds, 1000 * (_read_total_cpu_seconds() - cpu_start)))
    return results


def _read_total_cpu_seconds() -> float:
    """Return the CPU time of this process, which is the server, and of every process of the browser."""
    process = psutil.Process()
    return sum(sum(member.cpu_times()[:4]) for member in (process, *process.children(recursive=True)))
