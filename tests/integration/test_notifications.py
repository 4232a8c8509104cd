"""Alerts from a real broker, through the agent's process, to a fake ntfy server."""

from contextlib import closing

import pytest

from support.agent import DATA_CLOCK_OPTIONS
from support.notify_servers import SECRET, NtfyServer
from support.outputs import START
from support.polling import wait_until


@pytest.mark.parametrize("mode", ["refuse", "hang"])
def test_alert_survives_server_outage_and_crash(broker, connect_client, start_agent, cleanup, mode):
    ntfy = cleanup.enter_context(closing(NtfyServer()))
    ntfy.mode = mode
    client = connect_client(broker, "sinknode/+/clean/hall")
    agent = start_agent(broker, *DATA_CLOCK_OPTIONS, config=f'[[notify]]\nurl = "{ntfy.url}"')

    def publish_slots(slots, nodes):
        for slot in slots:
            for node in nodes:
                client.publish(
                    f"sensors/{node}", {"time": START + 30 * slot, "temperature": 4 + slot % 3 / 10}
                )

    publish_slots(range(20), ["hall", "freezer"])
    publish_slots(range(20, 60), ["hall"])
    wait_until(lambda: ntfy.request_count)
    publish_slots(range(60, 80), ["hall"])
    wait_until(lambda: len(client.get_payloads("#")) > 70)
    agent.wait_for_log("will retry")
    agent.kill()
    assert SECRET not in agent.read_log()
    assert not any(SECRET.encode() in path.read_bytes() for path in agent.state_dir.iterdir())

    ntfy.mode = "accept"
    agent.start()
    [(title, body)] = wait_until(lambda: ntfy.received)
    assert title.endswith(", freezer")
    assert "freezer" in body
