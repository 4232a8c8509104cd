"""A benchmark's settings and result rows, and the measurement of processes."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

SINKNODE_COMMAND = (sys.executable, "-m", "sinknode")
BASELINE_NAME = "baseline checkout"
TABLE_HEADER = "| measurement | sinknode | reference | ratio |\n|---|---|---|---|"


@dataclass(frozen=True)
class BenchmarkContext:
    work_directory: Path
    data_directory: Path | None
    baseline_program: Path | None
    """The `sinknode` executable of another checkout."""
    fraction: float

    def scale_count(self, count: int, minimum: int = 1) -> int:
        return max(round(count * self.fraction), minimum)

    def create_path(self, name: str) -> Path:
        """Return the path of `name` in a new, empty directory."""
        return Path(tempfile.mkdtemp(dir=self.work_directory), name)

    def get_commands(self) -> list[tuple[str, ...]]:
        """Return this checkout's command, then the baseline's if there is one."""
        return [SINKNODE_COMMAND, *([(str(self.baseline_program),)] if self.baseline_program else [])]


class ResultRow(NamedTuple):
    description: str
    value: float
    reference_value: float | None = None
    reference_name: str = BASELINE_NAME

    def format_markdown(self) -> str:
        reference = ratio = ""
        if self.reference_value is not None:
            reference = f"{self.reference_name}: {_format_number(self.reference_value)}"
        if self.reference_value:
            ratio = f"{_format_number(self.value / self.reference_value)}\N{MULTIPLICATION SIGN}"
        return f"| {self.description} | {_format_number(self.value)} | {reference} | {ratio} |"


def _format_number(number: float) -> str:
    """Round to three significant digits, without an exponent."""
    return f"{float(f'{number:.3g}'):,.10g}"


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float


def read_cpu_seconds(pid: int) -> float:
    """Return the CPU time of all threads of a process. /proc rounds to 10 ms, too coarse for an idle one."""
    process_clock_id = ~pid << 3 | 2  # as clock_getcpuclockid(3) computes it
    return time.clock_gettime(process_clock_id)


def read_peak_megabytes(pid: int) -> float:
    """Return the peak resident memory of a process, or 0 once it has exited."""
    # Not wait4's ru_maxrss, which a child inherits from this process.
    fields = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()
    return int(fields[0]) * 1024 / 1e6 if fields else 0.0


def measure_command(*command: object) -> ResourceUsage:
    """Run `command` to its end. The CPU time includes its child processes."""
    peak_megabytes, before = 0.0, os.times()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log) as process,
    ):
        while process.poll() is None:
            peak_megabytes = max(peak_megabytes, read_peak_megabytes(process.pid))
            time.sleep(0.02)
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{process.args} exited with status {process.returncode}:\n{log.read()}")
    after = os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return ResourceUsage(cpu_seconds, peak_megabytes)
