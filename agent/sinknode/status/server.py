"""A read-only HTTP server for the status API, limited in connections and in CPU time."""

import ipaddress
import logging
import socket
import socketserver
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import urlsplit

import msgspec

from sinknode.errors import InputError
from sinknode.status.address import DEFAULT_LISTEN_ADDRESS, format_page_url, parse_listen_address
from sinknode.status.api import Response, StatusApi

MAX_CONNECTION_COUNT = 32
# Responses share the interpreter with the engine. They may use this fraction of a core, after a burst.
MAX_CPU_FRACTION = 0.1
BURST_CPU_SECONDS = 2.0

log = logging.getLogger(__name__)


@contextmanager
def serve_status_page(
    api: StatusApi, listen: str = DEFAULT_LISTEN_ADDRESS, hosts: Sequence[str] = ()
) -> Iterator[str]:
    """Serve `api` on background threads until the block ends, and yield the page's URL.

    `hosts` are the DNS names, besides localhost, that a request's Host header may have.
    """
    host, port = parse_listen_address(listen)
    try:
        server = _Server(host, port, api, hosts)
    except OSError as error:
        raise InputError(f"cannot serve the status page on {listen}: {error.strerror}") from error
    with server:
        threading.Thread(target=server.serve_forever, name="status page", daemon=True).start()
        try:
            yield format_page_url(host, server.server_address[1])
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    """Not http.server.HTTPServer, which makes a DNS query for the host name when it binds."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTION_COUNT

    def __init__(self, host: str, port: int, api: StatusApi, hosts: Sequence[str]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._api = api
        self._allowed_hosts = {name.lower() for name in ("localhost", host, *hosts)}
        self._connection_semaphore = threading.Semaphore(MAX_CONNECTION_COUNT)
        self._response_lock = threading.Lock()
        self._budget_refilled_at = 0.0
        super().__init__((host, port), _Handler)

    def build_response(self, target: str) -> Response | None:
        """Build one response at a time, waiting first if the CPU budget, a token bucket, is exhausted."""
        with self._response_lock:
            refill_seconds = self._budget_refilled_at - time.monotonic()
            time.sleep(max(0.0, refill_seconds - BURST_CPU_SECONDS / MAX_CPU_FRACTION))
            cpu_start = time.thread_time()
            response = self._api.build_response(target)
            cost_seconds = (time.thread_time() - cpu_start) / MAX_CPU_FRACTION
            self._budget_refilled_at = max(self._budget_refilled_at, time.monotonic()) + cost_seconds
        return response

    def is_allowed_host(self, host_header: str) -> bool:
        """Return True for a configured name or an IP address. Neither can be used for DNS rebinding."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in self._allowed_hosts or bool(ipaddress.ip_address(name))
        except ValueError:
            return False

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connection_semaphore.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError as error:
            log.debug("a status page client disconnected: %s", error)
        finally:
            self._connection_semaphore.release()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        if not self.server.is_allowed_host(self.headers.get("Host", "")):
            explanation = "To allow this host name, add it to `hosts` under [page] in the config"
            return self.send_error(HTTPStatus.FORBIDDEN, explain=explanation)
        try:
            response = self.server.build_response(self.path)
        except msgspec.ValidationError as error:
            return self.send_error(HTTPStatus.BAD_REQUEST, explain=f"Invalid query parameter: {error}")
        except sqlite3.Error as error:
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=f"Cannot read the store: {error}")
        if response is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(response.body)
        return None

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: a line per request would add wear to an SD card."""
