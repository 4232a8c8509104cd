import pytest

from sinknode.errors import InputError
from sinknode.mqtt.broker import BrokerConfig
from sinknode.mqtt.client import open_client
from support.polling import wait_until


def test_open_client_publishes(broker, connect_client):
    listener = connect_client(broker, "#")
    with open_client(BrokerConfig(broker.url)) as sender:
        sender.publish("a/b", b"1", qos=1).wait_for_publish(60)
    assert wait_until(lambda: listener.get_payloads("a/b")) == [b"1"]


def test_open_client_error_names_unreachable_broker(start_mosquitto):
    broker = start_mosquitto()
    broker.stop()
    with (
        pytest.raises(InputError, match=f"cannot reach the broker at {broker.url}"),
        open_client(BrokerConfig(broker.url)),
    ):
        pass
