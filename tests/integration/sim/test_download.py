import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from sinknode.errors import InputError
from sinknode_sim import download

CONTENT = bytes(range(256)) * 1000


@pytest.fixture
def mirror(monkeypatch, tmp_path, cleanup):
    """A server on loopback in place of the real one, and an empty cache."""
    mirror = SimpleNamespace(status=200, body=CONTENT, request_count=0, cache=tmp_path / "sinknode")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mirror.request_count += 1
            self.send_response(mirror.status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(mirror.body)

    server = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    cleanup.callback(server.shutdown)
    monkeypatch.setattr(download, "URL", f"http://127.0.0.1:{server.server_port}/data.txt.gz")
    monkeypatch.setattr(download, "SHA256", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    return mirror


def test_file_is_cached_and_refetched_when_corrupt(mirror):
    path = download.fetch_intel_lab_trace()
    assert download.fetch_intel_lab_trace() == path
    assert (path.read_bytes(), mirror.request_count) == (CONTENT, 1)
    path.write_bytes(CONTENT[:-1])
    assert (download.fetch_intel_lab_trace().read_bytes(), mirror.request_count) == (CONTENT, 2)


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [(200, CONTENT[::-1], "SHA256"), (200, CONTENT[:1000], "IncompleteRead"), (404, b"", "404.*--trace")],
    ids=["changed", "truncated", "not found"],
)
def test_failed_download_raises_and_leaves_no_file(mirror, status, body, reason):
    mirror.status, mirror.body = status, body
    with pytest.raises(InputError, match=reason):
        download.fetch_intel_lab_trace()
    assert list(mirror.cache.iterdir()) == []
