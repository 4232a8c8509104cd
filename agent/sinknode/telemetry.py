"""Drop counters, rate-limited warnings and the process's write count."""

import logging
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

log = logging.getLogger("sinknode")

WARNING_INTERVAL_SECONDS = 600.0


class Telemetry:
    def __init__(self) -> None:
        self.drops: Counter[str] = Counter()
        self._suppressed_until: dict[str, float] = {}

    def record_drop(self, cause: str, detail: str = "", count: int = 1) -> None:
        """Count and log a drop. `cause` is a metric label from a small fixed set; `detail` is free text."""
        self.drops[cause] += count
        self.log_warning(cause, f"dropped ({cause}, {self.drops[cause]:,} so far){detail and ': '}{detail}")

    def log_warning(self, key: str, text: str) -> None:
        """Log `text`, unless a warning with the same `key` was logged within WARNING_INTERVAL_SECONDS."""
        now = time.monotonic()
        if now >= self._suppressed_until.get(key, now):
            self._suppressed_until[key] = now + WARNING_INTERVAL_SECONDS
            log.warning("%s", text if text.isprintable() else repr(text))


def read_written_bytes() -> int:
    """Return the bytes that this process has sent to storage, as Linux counts them; 0 elsewhere."""
    with suppress(OSError):
        counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
        return int(counters["write_bytes"]) - int(counters["cancelled_write_bytes"])
    return 0
