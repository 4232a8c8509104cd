"""Benchmarks of `run`, its status page and `replay`, each through its own Mosquitto."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import numpy as np

from benchmarks.harness import (
    SINKNODE_COMMAND,
    BenchmarkContext,
    ResultRow,
    measure_command,
    read_cpu_seconds,
    read_peak_megabytes,
)
from benchmarks.load_client import EncodedSlot, LoadClient, encode_slots, run_agent, run_broker
from benchmarks.workloads import LARGE_SITE, PERIOD_SECONDS, SMALL_SITE, generate_site, load_workload
from support.agent import AgentProcess

PAHO_COMMAND = (sys.executable, str(Path(__file__).parent / "programs" / "paho_client.py"))
CLEAN_PREFIX = "sinknode/default/clean/"
DATA_CLOCK_OPTIONS = ("--clock", "data", "--period", f"{PERIOD_SECONDS}s", "--lag", "2")
OUTPUT_DELAY_SLOTS = 3  # the lag, and the slot whose first reading closes the one before
WARMUP_SLOTS = 32
PAGE_PATHS = ("/", "/api/overview", "/api/node?name=n1", "/metrics")

type Measurements = dict[str, float]


def _compare_with_baseline(
    context: BenchmarkContext, title: str, measure: Callable[[Sequence[str]], Measurements]
) -> Iterator[ResultRow]:
    results = [measure(command) for command in context.get_commands()]
    return (ResultRow(f"{title}: {name}", *(result[name] for result in results)) for name in results[0])


def measure_throughput(context: BenchmarkContext) -> Iterator[ResultRow]:
    slots = list(encode_slots(generate_site(52, context.scale_count(1000), loss_probability=0)))
    payloads = [item for slot in slots for item in sorted(slot.payloads.items())]

    def measure_rates(client: LoadClient, pid: int, prefix: str, last_slot: EncodedSlot) -> list[float]:
        client.subscribe_last_node(prefix, last_slot)
        start_cpu, start_time = read_cpu_seconds(pid), time.monotonic()
        client.publish_payloads(payloads)
        client.wait_for_slot(last_slot)
        return [
            len(payloads) / (read_cpu_seconds(pid) - start_cpu),
            len(payloads) / (time.monotonic() - start_time),
        ]

    with (
        run_broker(context) as client,
        subprocess.Popen([*PAHO_COMMAND, "relay", str(client.broker.port)], stdout=subprocess.PIPE) as relay,
    ):
        try:
            relay.stdout.readline()
            relay_rates = measure_rates(client, relay.pid, "relayed/sensors/", slots[-1])
        finally:
            relay.kill()
    with run_agent(context, SINKNODE_COMMAND, *DATA_CLOCK_OPTIONS) as (client, agent):
        rates = measure_rates(client, agent.process.pid, CLEAN_PREFIX, slots[-1 - OUTPUT_DELAY_SLOTS])
    for unit, rate, relay_rate in zip(("CPU second", "second"), rates, relay_rates, strict=True):
        yield ResultRow(
            f"`run`, durable, QoS 1 in and out: messages per {unit}", rate, relay_rate, "bare paho relay"
        )


def measure_latency(context: BenchmarkContext) -> Iterator[ResultRow]:
    slots = list(encode_slots(generate_site(54, WARMUP_SLOTS + context.scale_count(300), loss_probability=0)))

    def measure_agent(command: Sequence[str]) -> Measurements:
        delays = []
        with run_agent(context, command, *DATA_CLOCK_OPTIONS) as (client, agent):
            client.subscribe_last_node(CLEAN_PREFIX, slots[0])
            for index, slot in enumerate(slots):
                first, *others = slot.payloads.items()
                start_time = time.perf_counter()
                client.publish_payloads([first])
                if index >= WARMUP_SLOTS:
                    client.wait_for_slot(slots[index - OUTPUT_DELAY_SLOTS])
                    delays.append(1000 * (time.perf_counter() - start_time))
                client.publish_payloads(others)
                time.sleep(0.02)
            return {
                "median ms from a slot's close to its last output": statistics.median(delays),
                "p99 ms from a slot's close to its last output": np.percentile(delays, 99),
            } | _measure_page_and_memory(agent)

    return _compare_with_baseline(context, "`run`, 54 nodes", measure_agent)


def measure_scale(context: BenchmarkContext) -> Iterator[ResultRow]:
    """Time 32 slots after the warm-up, which include one refit of the peer models."""
    node_count, timed_slot_count = context.scale_count(10_000), 32
    table = generate_site(node_count, WARMUP_SLOTS + timed_slot_count, loss_probability=0)
    slots = list(encode_slots(table))

    def measure_agent(command: Sequence[str]) -> Measurements:
        cpu_times = []
        with run_agent(context, command, *DATA_CLOCK_OPTIONS) as (client, agent):
            client.subscribe_last_node(CLEAN_PREFIX, slots[0])
            for index, slot in enumerate(slots):
                # After the warm-up, one reading in twenty is lost.
                items = enumerate(slot.payloads.items(), index)
                client.publish_payloads(
                    [item for number, item in items if index < WARMUP_SLOTS or number % 20]
                )
                if index >= OUTPUT_DELAY_SLOTS:
                    client.wait_for_slot(slots[index - OUTPUT_DELAY_SLOTS])
                cpu_times.append(read_cpu_seconds(agent.process.pid))
            load = (cpu_times[-1] - cpu_times[-1 - timed_slot_count]) / (timed_slot_count * PERIOD_SECONDS)
            return {"% of a core": 100 * load} | _measure_page_and_memory(agent)

    title = f"`run`, {node_count:,} nodes of 4 quantities every {PERIOD_SECONDS} s"
    return _compare_with_baseline(context, title, measure_agent)


def _measure_page_and_memory(agent: AgentProcess) -> Measurements:
    opener = build_opener(ProxyHandler({}))

    def measure_request(path: str) -> float:
        start_time = time.perf_counter()
        with opener.open(urljoin(agent.page_url, path)) as response:
            response.read()
        return 1000 * (time.perf_counter() - start_time)

    durations = {
        f"ms for `GET {path}`": statistics.median(map(measure_request, [path] * 3)) for path in PAGE_PATHS
    }
    return durations | {"peak MB, with the page served": read_peak_megabytes(agent.process.pid)}


def measure_idle(context: BenchmarkContext) -> Iterator[ResultRow]:
    """Measure one period on the wall clock, in which one slot closes."""
    idle_seconds = context.scale_count(PERIOD_SECONDS)

    def measure_agent(command: Sequence[str]) -> Measurements:
        with run_agent(context, command, "--period", f"{PERIOD_SECONDS}s") as (client, agent):
            startup_seconds = read_cpu_seconds(agent.process.pid)
            for slot in encode_slots(generate_site(54, 2, start_time=time.time() - PERIOD_SECONDS)):
                client.publish_payloads(list(slot.payloads.items()))
            time.sleep(1)
            start_cpu = read_cpu_seconds(agent.process.pid)
            time.sleep(idle_seconds)
            load = (read_cpu_seconds(agent.process.pid) - start_cpu) / idle_seconds
        return {
            "CPU seconds from start to subscribed": startup_seconds,
            "% of a core, idle with 54 nodes": 100 * load,
        }

    return _compare_with_baseline(context, "`run`", measure_agent)


def measure_replay(context: BenchmarkContext) -> Iterator[ResultRow]:
    for spec in (SMALL_SITE, LARGE_SITE):
        workload = load_workload(context, spec)
        count, payload = (
            len(workload.table),
            workload.table.drop(columns="node").iloc[0].to_json(date_format="iso"),
        )
        with run_broker(context) as client:
            options = ["--broker", client.broker.url, "--speed", "max", "--no-wait"]
            usage = measure_command(*SINKNODE_COMMAND, "replay", workload.path, *options)
            paho_usage = measure_command(*PAHO_COMMAND, "publish", client.broker.port, count, payload)
        description = f"`replay --speed max`, {workload.description}: messages per CPU second"
        yield ResultRow(
            description, count / usage.cpu_seconds, count / paho_usage.cpu_seconds, "bare paho publisher"
        )
