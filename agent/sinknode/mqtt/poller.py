"""Waits for any of the agent's connections in one system call."""

import contextlib
import select
import socket
import time
from collections.abc import Sequence
from typing import Any

from sinknode.mqtt.connection import MqttConnection

_WAKEUP_READ_BYTES = 4096


class Poller:
    def __init__(self) -> None:
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()

    def wake(self) -> None:
        """Interrupt the current or the next `poll_connections`. Safe in signal handlers and other threads."""
        with contextlib.suppress(OSError):
            self._wakeup_writer.send(b".", socket.MSG_DONTWAIT)

    def poll_connections(self, connections: Sequence[MqttConnection], deadline: float) -> None:
        """Write, wait for input until the monotonic `deadline` at most, and read."""
        readers: list[Any] = [self._wakeup_reader]
        writers: list[Any] = []
        for connection in connections:
            deadline = min(deadline, connection.prepare_poll(readers, writers))
        ready, _, _ = select.select(readers, writers, [], max(0.0, deadline - time.monotonic()))
        if self._wakeup_reader in ready:
            self._wakeup_reader.recv(_WAKEUP_READ_BYTES)
        for connection in connections:
            connection.read_packets()

    def close(self) -> None:
        self._wakeup_reader.close()
        self._wakeup_writer.close()
