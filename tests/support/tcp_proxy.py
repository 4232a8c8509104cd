import contextlib
import socket
import threading


class TcpProxy:
    """A loopback proxy in front of a broker, which a test can block and unblock."""

    def __init__(self, broker):
        self._target = ("127.0.0.1", broker.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._sockets = []
        self._is_blocked = False
        self._lock = threading.Lock()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self):
        with contextlib.suppress(OSError):
            while client_socket := self._listener.accept()[0]:
                with self._lock:
                    if self._is_blocked:
                        client_socket.close()
                        continue
                    broker_socket = socket.create_connection(self._target)
                    self._sockets += [client_socket, broker_socket]
                for sockets in ((client_socket, broker_socket), (broker_socket, client_socket)):
                    threading.Thread(target=_forward_bytes, args=sockets, daemon=True).start()

    def block(self):
        with self._lock:
            self._is_blocked = True
            while self._sockets:
                _close_socket(self._sockets.pop())

    def unblock(self):
        self._is_blocked = False

    def close(self):
        self.block()
        _close_socket(self._listener)


def _forward_bytes(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    _close_socket(sink)


def _close_socket(sock):
    with sock, contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
