import json
import os
import pty
import re
import subprocess
import termios
import urllib.request

import numpy as np
import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.times import format_iso_time
from support.agent import SINKNODE_COMMAND
from support.polling import wait_until
from support.synthetic_lab import generate_lab_site


def test_demo_alerts_on_freezer_failures_and_serves_page_until_key_press(cleanup):
    controller, terminal = pty.openpty()
    cleanup.callback(os.close, controller)
    output = cleanup.enter_context(os.fdopen(controller, closefd=False))
    command = [*SINKNODE_COMMAND, "demo", "--speed", "max"]
    demo = cleanup.enter_context(subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal))
    cleanup.callback(demo.terminate)
    os.close(terminal)
    text = ""
    while "Next, try" not in text:
        text += re.sub(r"\x1b\[\d+m", "", output.readline())

    stream, score = text.split("Score against the truth")
    assert "simulated" in stream.splitlines()[0]
    assert "ALERT    no readings from" in stream
    for cause in ("door left open", "dead compressor"):
        node = re.search(rf"alert after .* {cause} at (\S+)", score)[1]
        assert f"ALERT    {node}:" in stream
    assert "Other or repeated alerts: 0" in score

    # Waiting for a key puts the terminal in raw mode.
    wait_until(lambda: not termios.tcgetattr(controller)[3] & termios.ICANON)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(re.search(r"Status page +(\S+)", stream)[1] + "api/overview") as response:
        assert json.load(response)["site"] == "demo"
    os.write(controller, b" ")
    assert demo.wait(60) == 0


def test_demo_replays_recorded_trace_and_exits_without_terminal(tmp_path):
    site = generate_lab_site(np.random.default_rng(3), 1000, 3)
    rows = [
        f"{format_iso_time(reading.time)},{reading.node},{reading.values['humidity']}"
        for reading in site.iter_readings()
    ]
    corrupt_row = f"{format_iso_time(site.start)},65407,1"
    (tmp_path / "site.csv").write_text("\n".join(["time,node,dampness", *rows, corrupt_row]))
    result = CliRunner().invoke(main, ["demo", "--speed", "max", "--trace", str(tmp_path / "site.csv")])
    assert result.exit_code == 0, result.output
    assert "Recorded readings from site.csv.\n3 motes report dampness every 30 s" in result.output
    assert "Lost dampness readings filled" in result.output


@pytest.mark.parametrize(
    ("options", "expected"), [(["--period", "5s"], "--trace"), (["--listen", "x"], "HOST:PORT")]
)
def test_invalid_option_is_rejected(options, expected):
    result = CliRunner().invoke(main, ["demo", *options])
    assert result.exit_code != 0
    assert expected in result.output.splitlines()[-1]
