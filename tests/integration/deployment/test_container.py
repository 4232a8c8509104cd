"""The configs of the compose example, run without containers."""

import shutil
import subprocess
from pathlib import Path

import pytest

from sinknode.config import load_config

ROOT = Path(__file__).parents[3]


@pytest.mark.skipif(not shutil.which("mosquitto_passwd"), reason="Mosquitto is not installed")
def test_agent_config_logs_in_to_broker_config(tmp_path, start_mosquitto, start_agent):
    agent_config = ROOT / "container/sinknode.toml"
    username = load_config(agent_config).broker.username
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "passwords", username, "secret"], check=True)
    (tmp_path / "conf.d").mkdir()
    shutil.copy(ROOT / "systemd/mosquitto-gateway.conf", tmp_path / "conf.d")
    text = (ROOT / "container/mosquitto.conf").read_text().replace("listener 1883\n", "")
    text = text.replace("/mosquitto/data", str(tmp_path)).replace("/mosquitto/config", str(tmp_path))
    broker = start_mosquitto("allow_anonymous false", *text.splitlines())
    agent = start_agent(broker, config=agent_config.read_text(), env={"SINKNODE_PASSWORD": "secret"})
    assert f"u'{username}'" in broker.read_log(), agent.read_log()
