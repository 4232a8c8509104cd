import os
import shutil
import subprocess
import time

import pytest

from sinknode.traces.reader import read_trace
from support.polling import wait_until


@pytest.mark.skipif(not shutil.which("mosquitto_sub"), reason="needs the Mosquitto clients")
@pytest.mark.parametrize("log_format", ["%I %t %p", "%U %t %p", "%j", "%J"])
def test_real_log_is_read(start_mosquitto, connect_client, cleanup, tmp_path, log_format):
    broker, path = start_mosquitto(), tmp_path / "sub.log"
    client, start_time = connect_client(broker), time.time()
    command = [
        "mosquitto_sub",
        "-h",
        "127.0.0.1",
        "-p",
        str(broker.port),
        "-t",
        "#",
        "-C",
        "1",
        "-F",
        log_format,
    ]
    with path.open("wb") as file:
        subscriber = subprocess.Popen(
            command, stdout=file, env={"TZ": "Asia/Kolkata", "PATH": os.environ["PATH"]}
        )
    cleanup.callback(subscriber.kill)

    def publish_and_poll():
        client.publish("sensors/cold room", '{"temperature": 3.5}')
        return subscriber.poll() is not None

    wait_until(publish_and_poll)
    [reading] = read_trace(path)
    assert (reading.node, reading.values) == ("cold room", {"temperature": 3.5})
    assert start_time - 1 <= reading.time <= time.time()
