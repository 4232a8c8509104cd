import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinknode.config import Config, LimitsConfig, load_config
from sinknode.errors import InputError
from sinknode.mqtt.broker import BrokerConfig

EXAMPLE = Path(__file__).parents[2] / "systemd" / "sinknode.toml"


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, **options):
        (tmp_path / "config.toml").write_text(text)
        return load_config(tmp_path / "config.toml", **options)

    return load_text


def test_example_has_the_defaults_and_every_key(load_text):
    assert load_config(EXAMPLE) == Config()
    text = re.sub(r"(?m)^#(?=[\w\[])", "", EXAMPLE.read_text()).replace('"mqtt://', '"mqtts://')
    config = load_text(text)
    assert config.limits == LimitsConfig()
    tables = (config, config.broker, config.page, config.homeassistant, config.limits, *config.notify)
    tables += (*config.alarm, *config.suppress)
    keys = {key for table in tables for key in table.__struct_encode_fields__}
    assert set(re.findall(r"(?m)^\[*(\w+)", text)) == keys


def test_options_override_the_file_and_paths_are_relative_to_it(load_text, tmp_path):
    text = 'site = "a"\nperiod = "2m"\nlag = 3\nmodels = "m"\n[broker]\nusername = "me"'
    config = load_text(text, site="b", lag=0, period=None, broker="mqtt://elsewhere")
    assert (config.site, config.period, config.lag, config.models) == ("b", 120, 0, tmp_path / "m")
    assert config.broker == BrokerConfig("mqtt://elsewhere", username="me")


def test_broker_accepts_a_bare_url(load_text):
    assert load_text('broker = "mqtt://host:1"').broker.port == 1


def test_data_clock_has_its_own_default_state_directory(monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    assert (
        Config(clock="data").get_state_directory()
        != Config().get_state_directory()
        != Config(site="b").get_state_directory()
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('peroid = "30s"', "unknown key 'peroid'; did you mean 'period'"),
        ('[broker]\nusernam = "a"', "did you mean 'broker.username'"),
        ('[broker]\npassword = "hunter2"', "did you mean 'broker.password_file'"),
        ('[broker]\nsite = "a"', "site belongs above the first"),
        ("max_series = 1", r"max_series belongs under \[limits\]"),
        ('period = "soon"', "period: .*soon"),
        ("period = 0", "period: "),
        ("lag = -1", "`lag`"),
        ('clock = "sun"', "`clock`"),
        ("models = 1", "`models`"),
        ("[limits]\noutbox_mb = nan", "`limits.outbox_mb`"),
        ('site = "a/#"', "site must be"),
        ('site = ".."', "site must be"),
        ('[page]\nlisten = "80"', "HOST:PORT"),
        ('[homeassistant]\nprefix = "#"', "`homeassistant.prefix`"),
        ('sources = ["tasmoto"]', "did you mean 'tasmota'"),
        ('[broker]\nca_file = "ca"', "need a mqtts:// URL"),
        ("site = ", "config.toml: Invalid value"),
    ],
)
def test_invalid_config_error_names_the_key(load_text, text, expected_message):
    with pytest.raises(InputError, match=expected_message) as error:
        load_text(text)
    assert "hunter2" not in str(error.value)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(re.findall(r"(?m)^[#\[]?(\w+)", EXAMPLE.read_text())),
    st.sampled_from(["", "broker.", "page.", "limits.", "homeassistant."]),
    st.sampled_from(
        ['""', '"x"', '"\\u0000"', "1", "-1", "inf", "true", "[]", "[1]", "{}", "{a=1}", "1979-05-27"]
    ),
)
def test_any_value_loads_or_raises_input_error(tmp_path_factory, key, table, value):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text(f"{table}{key} = {value}")
    try:
        outcome = load_config(path)
    except InputError as error:
        outcome = str(error)
    assert isinstance(outcome, Config) or outcome.startswith(str(path))
