from functools import partialmethod
from socketserver import BaseServer

import pytest

from sinknode.status.server import serve_status_page
from support import browser
from support.status_site import StatusSite, write_report


@pytest.fixture
def serve_site(tmp_path, cleanup, monkeypatch):
    """Return a function that commits outputs to a StatusSite and serves it on a free port."""
    # `shutdown` waits for the end of a poll interval, which is 0.5 s by default.
    monkeypatch.setattr(BaseServer, "serve_forever", partialmethod(BaseServer.serve_forever, 0.02))

    def serve(*outputs, settings=None, hosts=()):
        site = StatusSite(tmp_path, settings)
        cleanup.callback(site.close)
        site.commit(*outputs, flush=True)
        site.url = cleanup.enter_context(serve_status_page(site.api, "127.0.0.1:0", hosts))
        site.listen = site.url.split("/")[2]
        return site

    return serve


@pytest.fixture(scope="session")
def chromium():
    if not (browser.BINARY and browser.DRIVER):
        pytest.skip("Chromium or its driver is not installed")
    with browser.start_chromium() as driver:
        yield driver


@pytest.fixture
def page(chromium, serve_site):
    """A script error, blocked content or a failed load fails the test. The page closes before the server."""
    page = browser.BrowserPage(chromium)
    page.read_console_errors()
    yield page
    errors = page.read_console_errors()
    chromium.get("about:blank")
    assert errors == []


@pytest.fixture(params=["live", "report"])
def publish_outputs(request, serve_site, tmp_path):
    """Return a function that gives the URL of a live page or of a report with the given outputs."""

    def publish(*outputs, settings=None):
        if request.param == "live":
            return serve_site(*outputs, settings=settings).url
        return write_report(tmp_path / "report.html", outputs, settings).as_uri()

    return publish
