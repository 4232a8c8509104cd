import pytest

from sinknode.errors import InputError
from sinknode.mqtt.broker import BrokerConfig, OutputBrokerConfig


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://me:hunter2@host",
        "mqtt://me:hunter2/x@host",
        "mqtt://me:12#hunter2@host",
        "me:hunter2@host",
        "http://hunter2",
        "mqtt://hunter2:99999",
        "mqtt://hunter2..x",
        "mqtt://",
    ],
)
def test_invalid_url_error_omits_the_url(url):
    with pytest.raises(InputError, match="URL") as error:
        BrokerConfig(url)
    assert "hunter2" not in str(error.value)


def test_url_gives_user_host_and_default_port():
    broker = BrokerConfig("mqtts://a%40b@[::1]")
    assert (broker.user, broker.host, broker.port, broker.address) == ("a@b", "::1", 8883, "mqtts://[::1]")


def test_each_broker_has_its_own_secrets(monkeypatch, tmp_path):
    monkeypatch.setenv("SINKNODE_PASSWORD", "input")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "password").write_text("input credential")
    assert OutputBrokerConfig().read_password() is None
    monkeypatch.setenv("SINKNODE_OUTPUT_PASSWORD", "output")
    assert OutputBrokerConfig().read_password() == "output"
    (tmp_path / "output_password").write_text("output credential\n")
    assert (BrokerConfig().read_password(), OutputBrokerConfig().read_password()) == (
        "input credential",
        "output credential",
    )
