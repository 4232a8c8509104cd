import itertools
import os
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.agent import AgentProcess
from support.mosquitto import MOSQUITTO, Mosquitto
from support.mqtt_client import RecordingClient


@pytest.fixture(scope="session")
def data_dir():
    if "SINKNODE_DATA" not in os.environ:
        pytest.skip("set SINKNODE_DATA to the directory of public data sets")
    return Path(os.environ["SINKNODE_DATA"])


@pytest.fixture
def cleanup():
    """An ExitStack that stops what a test started, in reverse order."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_mosquitto(tmp_path, cleanup):
    """Start a Mosquitto with extra lines of config."""
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    indices = itertools.count()

    def start(*settings):
        broker = Mosquitto(tmp_path / f"broker{next(indices)}", *settings)
        cleanup.callback(broker.stop)
        return broker.start()

    return start


@pytest.fixture
def broker(request, cleanup):
    """Mosquitto where it is installed, and the demo's embedded broker elsewhere."""
    if MOSQUITTO:
        return request.getfixturevalue("start_mosquitto")()
    from sinknode_sim.demo.broker import run_embedded_broker

    port = cleanup.enter_context(run_embedded_broker(port=0))
    return SimpleNamespace(port=port, url=f"mqtt://127.0.0.1:{port}")


@pytest.fixture
def connect_client(cleanup):
    def connect(broker, *filters, **login):
        client = RecordingClient(broker, *filters, **login)
        cleanup.callback(client.close)
        return client

    return connect


@pytest.fixture
def start_agent(tmp_path, cleanup):
    indices = itertools.count()

    def start(broker, *options, wait=True, **settings):
        agent = AgentProcess(tmp_path / f"agent{next(indices)}", broker, *options, **settings)
        cleanup.callback(agent.kill)
        return agent.start(wait=wait)

    return start


@pytest.fixture
def set_clock(monkeypatch):
    """Set this process's wall clock, which then keeps running."""

    def set_time(wall_time):
        offset = wall_time - time.monotonic()
        monkeypatch.setattr(time, "time", lambda: time.monotonic() + offset)

    return set_time


@pytest.fixture
def set_local_zone():
    """Return a function that sets the time zone of this process until the test ends."""

    def set_zone(name):
        patch.setenv("TZ", name)
        time.tzset()

    with pytest.MonkeyPatch.context() as patch:
        yield set_zone
    time.tzset()
