import threading
from contextlib import contextmanager

import pytest

from sinknode.config import Config, StatusPageConfig
from sinknode.gateway.service import Service
from sinknode.mqtt.broker import BrokerConfig
from support.tcp_proxy import TcpProxy


@pytest.fixture
def start_proxy(cleanup):
    def start(broker):
        proxy = TcpProxy(broker)
        cleanup.callback(proxy.close)
        return proxy

    return start


@pytest.fixture
def run_service(tmp_path):
    """Run the service in a thread of this process, for the duration of a `with` block."""

    @contextmanager
    def run(broker, protocol="auto", **options):
        config = Config(
            broker=BrokerConfig(broker.url, protocol=protocol),
            state_dir=tmp_path / "state",
            page=StatusPageConfig("off"),
            **options,
        )
        with Service(config) as service:
            thread = threading.Thread(target=service.run)
            thread.start()
            try:
                yield service
                assert thread.is_alive()
            finally:
                service.stop()
                thread.join()

    return run
