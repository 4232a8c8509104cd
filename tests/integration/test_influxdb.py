"""Line protocol output, written to a real InfluxDB and read back."""

import json
import os
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from sinknode.outputs.line_protocol import encode_line_protocol
from sinknode.records import LateReading, Reading
from support.agent import DATA_CLOCK_OPTIONS
from support.outputs import MISSING, NAN, START, make_good, make_message, make_replaced, make_slot
from support.polling import find_free_port, wait_until

NAMES = [
    "a b",
    "a,b=c",
    'say "x"',
    "'",
    "#1",
    "Küche °C",
    "time",
    "50%",
    "end\\",
    "a\\,b",
    "\\\\",
    "end%5C",
    "007",
]


class InfluxClient:
    def __init__(self, port):
        self._url = f"http://127.0.0.1:{port}"

    def write(self, database, payloads):
        self.query(database, f"CREATE DATABASE {database}")
        self._post("write", {"db": database}, b"".join(payloads))

    def query(self, database, statement):
        [result] = json.loads(self._post("query", {"db": database, "q": statement, "epoch": "ms"}))["results"]
        assert "error" not in result
        return [
            {key: value for key, value in zip(series["columns"], row, strict=True) if value is not None}
            for series in result.get("series", [])
            for row in series["values"]
        ]

    def is_ready(self):
        with suppress(OSError):
            return self._post("query", {"q": "SHOW DATABASES"})

    def _post(self, path, parameters, body=b""):
        with urllib.request.urlopen(
            f"{self._url}/{path}?{urllib.parse.urlencode(parameters)}", body, 60
        ) as response:
            return response.read()


@pytest.fixture(scope="module")
def influxdb(tmp_path_factory):
    if not shutil.which("influxd"):
        pytest.skip("InfluxDB is not installed")
    directory, port = tmp_path_factory.mktemp("influxdb"), find_free_port()
    settings = {f"INFLUXDB_{key}_DIR": str(directory / key) for key in ("META", "DATA", "DATA_WAL")} | {
        "INFLUXDB_HTTP_BIND_ADDRESS": f"127.0.0.1:{port}",
        "INFLUXDB_BIND_ADDRESS": "127.0.0.1:0",
        # Upstream and Debian's build name this setting differently.
        "INFLUXDB_REPORTING_DISABLED": "true",
        "INFLUXDB_REPORTING_ENABLED": "false",
    }
    command = ["influxd", "-config", os.devnull]
    with ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.DEVNULL)
        )
        stack.callback(process.kill)
        client = InfluxClient(port)
        wait_until(client.is_ready, interval=0.2)
        yield client


def decode_tag(value):
    return re.sub("%(5C|25)", lambda match: chr(int(match[1], 16)), value)


def test_values_round_trip_with_special_characters_in_names(influxdb):
    numbers = [0.1 + 0.2, 1e-7, -1e22, 5]
    cells = {(node, quantity): make_good(numbers[len(node) % 4]) for node in NAMES for quantity in NAMES}
    influxdb.write("names", encode_line_protocol("barn", make_slot(0, cells)))
    rows = influxdb.query("names", "SELECT * FROM sinknode")
    assert {(decode_tag(row["node"]), decode_tag(row["quantity"])): row["value"] for row in rows} == {
        key: cell[0] for key, cell in cells.items()
    }


def test_fields_follow_the_quality_and_redelivery_adds_no_point(influxdb):
    outputs = [
        make_slot(0, {"a": make_replaced(4, 85)}),
        make_slot(1, {"a": MISSING}),
        LateReading(Reading(START + 0.25, "a", {"temperature": 3.0, "humidity": NAN})),
    ]
    influxdb.write(
        "fields", [payload for output in outputs * 2 for payload in encode_line_protocol("barn", output)]
    )
    tags = {"site": "barn", "node": "a", "quantity": "temperature"}
    assert influxdb.query("fields", "SELECT * FROM sinknode, sinknode_late") == [
        tags | {"time": START * 1000, "value": 4, "raw": 85, "margin": 0.25, "quality": "replaced"},
        tags | {"time": START * 1000 + 30_000, "quality": "missing"},
        tags | {"time": START * 1000 + 250, "value": 3},
    ]


def test_documented_queries_return_values_and_incident_texts(influxdb):
    outputs = [
        make_message("fault", "open", [name], id=str(index), text=name) for index, name in enumerate(NAMES)
    ]
    outputs.append(make_slot(0, {"a": make_good(4)}))
    influxdb.write(
        "grafana", [payload for output in outputs for payload in encode_line_protocol("barn", output)]
    )
    manual = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text()
    manual = manual.replace("$timeFilter", f"time >= {START:.0f}s AND time < {START + 60:.0f}s")
    panel, annotations = re.findall("^SELECT .*", manual.replace("$__interval", "1m"), re.MULTILINE)
    assert [row["mean"] for row in influxdb.query("grafana", panel)] == [4]
    assert sorted(row["text"] for row in influxdb.query("grafana", annotations)) == sorted(NAMES)


def test_agent_publishes_line_protocol_if_enabled(influxdb, broker, connect_client, start_agent):
    client = connect_client(broker, "sinknode/+/influx")
    start_agent(broker, *DATA_CLOCK_OPTIONS, config="influxdb.enabled = true")
    for index in range(12):
        client.publish("sensors/cold room", {"time": START + 30 * index, "temperature": index})
    wait_until(lambda: len(client.get_payloads("#")) >= 5)
    influxdb.write("agent", client.get_payloads("#")[:5])
    rows = influxdb.query("agent", "SELECT raw FROM sinknode WHERE node = 'cold room'")
    assert [row["raw"] for row in rows] == list(range(5))
