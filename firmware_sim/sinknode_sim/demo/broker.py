"""An MQTT 3.1.1 broker inside this process, for machines that have none installed."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker

LOOPBACK = "127.0.0.1"

CONFIG = {
    # "external" lets the caller own the socket, so that the system can select a free port.
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}


@contextmanager
def run_embedded_broker(port: int = 0) -> Iterator[int]:
    """Serve on loopback until the block ends, and yield the port. Port 0 selects a free one."""
    # amqtt reports every client that disconnects as a warning or an error.
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)
    with socket.create_server((LOOPBACK, port)) as listener, asyncio.Runner() as runner:
        stop = asyncio.Event()
        loop = runner.get_loop()
        thread = threading.Thread(target=runner.run, args=[_serve_clients(listener, stop)], daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


async def _serve_clients(listener: socket.socket, stop: asyncio.Event) -> None:
    broker = Broker(CONFIG)
    await broker.start()
    clients: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    def accept_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        session = broker.external_connected(
            StreamReaderAdapter(reader), StreamWriterAdapter(writer), "default"
        )
        clients[writer] = asyncio.create_task(session)

    server = await asyncio.start_server(accept_client, sock=listener)
    await stop.wait()
    server.close()
    for writer in clients:
        writer.transport.abort()
    await asyncio.gather(*clients.values(), return_exceptions=True)
    await broker.shutdown()
