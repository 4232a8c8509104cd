"""The sd_notify protocol. Without NOTIFY_SOCKET in the environment, nothing is sent."""

import contextlib
import os
import socket
import time

START_EXTENSION_SECONDS = 120
EXTENSION_INTERVAL_SECONDS = START_EXTENSION_SECONDS / 10
PINGS_PER_WATCHDOG_TIMEOUT = 4


class SystemdNotifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watchdog_seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        self._ping_interval_seconds = watchdog_seconds / PINGS_PER_WATCHDOG_TIMEOUT
        self._next_ping_at = self._next_extension_at = 0.0

    def send_state(self, state: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock, contextlib.suppress(OSError):
                sock.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)

    def report_start_progress(self) -> None:
        """Keep systemd from timing out a start that is still working."""
        self.feed_watchdog()
        if time.monotonic() >= self._next_extension_at:
            self._next_extension_at = time.monotonic() + EXTENSION_INTERVAL_SECONDS
            self.send_state(f"EXTEND_TIMEOUT_USEC={START_EXTENSION_SECONDS * 1_000_000}")

    def feed_watchdog(self) -> None:
        if self._ping_interval_seconds and time.monotonic() >= self._next_ping_at:
            self._next_ping_at = time.monotonic() + self._ping_interval_seconds
            self.send_state("WATCHDOG=1")
