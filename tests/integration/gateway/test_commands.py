"""`sinknode node` and `sinknode dump`, with a running agent."""

import pytest
from click.testing import CliRunner

from sinknode.cli import main, node
from sinknode.storage.database import open_store
from sinknode.storage.journal import Journal, ReadingsReceived
from sinknode.times import format_iso_time
from sinknode.traces.reader import TraceFormat, read_trace
from support.agent import DATA_CLOCK_OPTIONS
from support.polling import wait_until
from support.site import (
    compute_expected_outputs,
    generate_readings,
    has_received_last_outputs,
    publish_readings,
)

READINGS = list(generate_readings(155))
INITIAL_COUNT = len(list(generate_readings(140)))


def invoke_cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture
def start_site(start_mosquitto, connect_client, start_agent):
    """Return a function that starts an agent and a listener, and waits for the outputs of `readings`."""

    def start(readings):
        broker, expected = start_mosquitto(), compute_expected_outputs(readings)
        listener = connect_client(broker, "sinknode/#")
        agent = start_agent(broker, *DATA_CLOCK_OPTIONS)
        publish_readings(listener, readings)
        wait_until(lambda: has_received_last_outputs(listener, expected))
        return agent, listener

    return start


def test_node_commands_take_effect_and_survive_sigkill(start_site, monkeypatch):
    monkeypatch.setattr(node, "RESPONSE_TIMEOUT_SECONDS", 60)
    # After these readings the warm-up has ended and node n0 is silent.
    agent, listener = start_site(READINGS[:INITIAL_COUNT])
    state = ("--state-dir", agent.state_dir)
    unknown = invoke_cli("node", "reset", "n9", *state)
    assert (unknown.exit_code, unknown.output) == (1, "Error: no node is named 'n9'\n")
    assert invoke_cli("node", "forget", "n0", *state).output == "Done.\n"
    assert invoke_cli("node", "reset", "n1", *state).output == "Done.\n"
    agent.kill()
    monkeypatch.setattr(node, "RESPONSE_TIMEOUT_SECONDS", 0)
    assert invoke_cli("node", "mute", "n2", "--for", "1h", *state).output.startswith("Queued")
    assert invoke_cli("node", "unmute", "n1", *state).output.startswith("Queued")
    agent.start().wait_for_log("unmute node 'n1'")

    publish_readings(listener, READINGS[INITIAL_COUNT:])
    since = format_iso_time(READINGS[INITIAL_COUNT].time)

    def get_qualities(name):
        recent = [
            payload
            for payload in listener.get_json_payloads(f"sinknode/default/clean/{name}")
            if payload["time"] > since
        ]
        return {quality for payload in recent for quality in payload["quality"].values()}

    wait_until(lambda: "good" in get_qualities("n4"))
    assert not get_qualities("n0")
    for name in ("n1", "n2"):
        assert "unchecked" in get_qualities(name)
    assert "good" not in get_qualities("n2")
    assert "unchecked" not in get_qualities("n3")
    silences = [
        payload
        for payload in listener.get_json_payloads("sinknode/default/events")
        if payload["kind"] == "silent"
    ]
    assert silences[-1]["state"] == "closed"


def test_dump_returns_the_readings_of_the_requested_days(start_site, tmp_path):
    readings = list(generate_readings(30))
    agent, _ = start_site(readings)
    output_path = tmp_path / "dump.csv"

    def read_dump(*options):
        assert (
            invoke_cli("dump", "--state-dir", agent.state_dir, "--out", output_path, *options).exit_code == 0
        )
        return {
            (reading.time, reading.node, *item)
            for reading in read_trace(output_path, TraceFormat())
            for item in reading.values.items()
        }

    sent = {(reading.time, reading.node, *item) for reading in readings for item in reading.values.items()}
    while_running = read_dump()
    assert len(while_running) > 0.9 * len(sent)
    assert while_running <= sent
    agent.stop()
    complete = read_dump()
    with open_store(agent.state_dir) as store:
        Journal(store).append([ReadingsReceived(READINGS[-1:])], uptime=2 * 86400)
    newest = {(READINGS[-1].time, READINGS[-1].node, *item) for item in READINGS[-1].values.items()}
    assert read_dump("--days", "1") == newest
    assert read_dump("--days", "3") == complete | newest


def test_dump_rejects_directory_without_store_and_creates_nothing(tmp_path):
    result = invoke_cli("dump", "--state-dir", tmp_path)
    assert result.exit_code == 1
    assert "--state-dir" in result.output
    assert not list(tmp_path.iterdir())
