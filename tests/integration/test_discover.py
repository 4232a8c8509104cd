import signal
import subprocess
from functools import partial

from click.testing import CliRunner

from sinknode.cli import main
from sinknode.config import load_config
from support.agent import SINKNODE_COMMAND
from support.polling import wait_until


def test_printed_config_runs(broker, connect_client, start_agent, tmp_path):
    mqtt_client = connect_client(broker, "sinknode/+/clean/#")
    mqtt_client.publish("shed/sensor/soil/state", "11.25", retain=True)
    mqtt_client.publish("my farm/north/data", {"level": 3}, retain=True)
    mqtt_client.publish("my farm/south/data", {"level": 4}, retain=True)
    mqtt_client.publish("junk", b"\xff\x00", retain=True)
    result = CliRunner().invoke(main, ["discover", "--broker", broker.url, "--for", "3s"])
    assert result.exit_code == 0, result.output
    rows = [line.split("  ") for line in result.stderr.splitlines()]
    assert ["esphome", "json", "shed", "retained only", "soil"] in [
        [c.strip() for c in row if c] for row in rows
    ]

    (tmp_path / "found.toml").write_text(result.stdout)
    assert load_config(tmp_path / "found.toml").broker.url == broker.url
    start_agent(broker, "--period", "0.5s", config=result.stdout)

    def publish_and_check():
        mqtt_client.publish("shed/sensor/soil/state", "11.5")
        mqtt_client.publish("my farm/north/data", {"level": 5})
        clean = [(item["node"], item["values"]) for item in mqtt_client.get_json_payloads("#")]
        return ("shed", {"soil": 11.5}) in clean and ("north", {"level": 5}) in clean

    wait_until(publish_and_check)


def test_sigint_ends_capture_and_reports_no_messages(broker):
    command = [*SINKNODE_COMMAND, "discover", "--broker", broker.url, "--for", "5m"]
    # A background test run ignores SIGINT, and child processes inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint) as process:
        assert "Listening" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "no message was received" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
