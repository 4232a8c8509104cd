"""Local HTTP and SMTP servers that accept, refuse or hang, depending on `mode`."""

import asyncio
import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from support.polling import find_free_port

SECRET = "s3cr3t-t0ken"


class NtfyServer:
    """Takes ntfy's JSON requests. `received` holds the (title, body) of each accepted one."""

    def __init__(self):
        self.mode, self.received, self.request_count = "accept", [], 0
        self._closed = threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                document, mode = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), owner.mode
                owner.request_count += 1
                if mode == "hang":
                    owner._closed.wait()
                    return
                if mode == "accept":
                    owner.received.append((document["title"], document["message"]))
                self.send_response(200 if mode == "accept" else 503)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"ntfy://127.0.0.1:{self.port}/{SECRET}?mode=private"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()


class SmtpServer:
    """`received` holds the subject and body of each accepted mail."""

    def __init__(self):
        self.mode, self.received, self.request_count = "accept", [], 0
        self._controller = Controller(
            self, "127.0.0.1", find_free_port(), server_hostname="localhost", ready_timeout=60
        )
        self._controller.start()
        self.url = (
            f"mailto://127.0.0.1:{self._controller.port}?from=agent@example.org&to={SECRET}@example.org"
        )

    async def handle_DATA(self, _server, _session, envelope):
        mode = self.mode
        self.request_count += 1
        if mode == "hang":
            await asyncio.Event().wait()
        if mode == "refuse":
            return "451 try again later"
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.received.append((message["Subject"], message.get_body(["html", "plain"]).get_content()))
        return "250 OK"

    def close(self):
        self._controller.stop()
